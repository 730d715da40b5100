"""Run the benchmarks. Every other module in this folder is a topic: a docstring, and `rows(seeds)`."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from harness import report
from harness.measuring import measure
from harness.rows import beside_storm

TOPICS = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem != "run")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="NAME", help=f"of {', '.join(TOPICS)}; by default all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="for the generated models")
    parser.add_argument("--study", nargs="+", type=Path, default=[], metavar="FILE", help="time these, beside Storm")
    parser.add_argument("--write", action="store_true", help="put the topics' tables in docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := set(options.topics) - set(TOPICS):
        parser.error(f"no topic {', '.join(sorted(unknown))}; choose from {', '.join(TOPICS)}")
    return options


def shown(title, rows):
    """Print each row as it is measured."""
    print(f"\n{title}\n\n{report.HEADER}", flush=True)
    for row in rows:
        print(report.line(row), flush=True)
        yield row


def loaded(path):
    import sojourn

    return 0.0, sojourn.Study.load(path).to_dict()


def study_rows(paths):
    for path in paths:
        if (study := measure(loaded, path)).failure:
            sys.exit(study.failure)
        yield beside_storm(path.name, study.answer)


def main():
    options = arguments()
    every_row = list(shown("Studies", study_rows(options.study))) if options.study else []
    for name in options.topics or ([] if options.study else TOPICS):
        topic, setting = importlib.import_module(name), report.setting(os.getloadavg()[0])
        title = topic.__doc__.splitlines()[0].rstrip(".")
        every_row += (rows := list(shown(title, topic.rows(options.seeds))))
        print(f"\n{setting}")
        if options.write:
            command = f"`python benchmarks/run.py {name} --seeds {' '.join(map(str, options.seeds))}`"
            table = "\n".join([report.HEADER, *map(report.line, rows)])
            report.record(name, title, f"{command} on {setting}\n\n{table}")
    return int(any(row.is_faulty for row in every_row))


if __name__ == "__main__":
    sys.exit(main())
