"""sojourn report."""

from pathlib import Path
from typing import Any

import click

import sojourn
from sojourn.cli.options import FILE, engine_options, set_option
from sojourn.cli.output import say
from sojourn.files import write_atomically


@click.command()
@click.argument("study", type=FILE)
@click.option("-o", "--output", type=FILE, metavar="FILE", help="Where to write it. Default STUDY's name with .html.")
@set_option
@engine_options
def report(study: Path, output: Path | None, settings: dict[str, str], **options: Any) -> None:
    """Write a study and its answers as one self-contained web page."""
    from sojourn.editor.report import report_page

    loaded = sojourn.Study.load(study, set=settings)
    output = output or study.with_suffix(".html")
    if output.suffix.lower() not in (".html", ".htm") or output.resolve() == study.resolve():
        raise click.UsageError(f"a report is a web page, and would replace {output}; give a name that ends with .html")
    write_atomically(output, report_page(loaded, study.stem, **options))
    say(f"Wrote {output}")
