"""sojourn edit."""

import contextlib
import threading
import webbrowser
from pathlib import Path

import click

from sojourn.cli.options import FILE
from sojourn.cli.output import say


@click.command()
@click.argument("file", type=FILE, default=".")
@click.option("--folder", type=FILE, metavar="FOLDER", help="The only folder to read and write in. Default FILE's.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Default: the same each time for a folder.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the page, besides printing its address.")
def edit(file: Path, folder: Path | None, port: int | None, browser: bool) -> None:
    """Draw a model, mark the evidence and see the answers, in your browser.

    FILE is a study, a model in another format, a study still to be made, or a folder.
    """
    from sojourn.editor.server import Editor

    file = file.resolve()
    root = folder.resolve() if folder else file if file.is_dir() else file.parent
    if not root.is_dir():
        raise click.UsageError(f"there is no folder {root}")
    if not file.is_relative_to(root) and not file.is_dir():
        raise click.UsageError(f"{file} is outside {root}; name a folder that holds it")
    try:
        editor = Editor(root, "" if file.is_dir() else file.relative_to(root).as_posix(), port)
    except OSError as error:
        raise click.UsageError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
    say(f"Editing in {root}\nOpen {editor.address()}\nPress Ctrl-C to stop.")
    if browser:  # A browser that runs in the terminal would not return.
        threading.Thread(target=webbrowser.open, args=[editor.address(once=True)], daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        editor.serve()
