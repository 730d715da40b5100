"""A study and its answers as one web page that needs nothing else, and runs nothing."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from html import escape
from importlib import metadata, resources
from typing import Any

import sojourn
from sojourn import editing

MAX_ROWS = 500
LIBRARIES = ("numpy", "scipy", "numba")
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
ERRORS = (
    "Each answer comes with its error: an estimated bound on the absolute error from a deterministic engine, and a "
    "standard error from one that samples."
)
UNSAID = ("node", "at", "during", "jumps", "covariate")
VERBS = {"is": "is", "is_not": "is not", "likelihood": "has likelihood", "do": "put", "set": "set"}


def report_page(study: sojourn.Study, title: str = "", **options: Any) -> str:
    """Answers the study's queries with the options of `Study.run`. `title` serves if the study has no name."""
    answers, network = study.run(**options), study.network
    title = escape(network.name or title)
    unit = f" Times are in {escape(network.time_unit)}." if network.time_unit else ""
    sections = {
        "Answers": _answers(answers),
        "Model": study._repr_html_() + _table(["parameter", "value"], network.to_dict().get("parameters", {}).items()),
        "Evidence": _evidence(**study.evidence.to_dict()),
        "Method": _method(study, answers, options),
    }
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>",
            f"<style>\n{resources.files('sojourn.editor').joinpath('report.css').read_text('utf-8')}</style>",
            f"<header><h1>{title}</h1><p>Computed on {date.today()}.{unit}</p></header>",
            *(f'<p class="note">Note on {escape(note)}</p>' for note in network.notes),
            *(f"<section><h2>{name}</h2>\n{body}\n</section>" for name, body in sections.items()),
            "</html>\n",
        ]
    )


def _answers(answers: Mapping[str, sojourn.Answer]) -> str:
    single = {name: answer for name, answer in answers.items() if not answer.axes}
    rows = ([name, answer.title, *answer.table()[1]] for name, answer in single.items())
    articles = (
        f"<article><h3>{escape(name)}</h3>{answer._repr_html_()}</article>"
        for name, answer in answers.items()
        if answer.axes or answer.gradient or answer.notes
    )
    summary = _table(["query", "asks for", "value", "error"], rows, most=len(single))
    return summary + "\n".join(articles) or "<p>The study has no queries.</p>"


def _evidence(evidence: list[dict[str, Any]], actions: list[dict[str, Any]]) -> str:
    def when(entry: dict[str, Any]) -> str:
        return f"at {_words(entry['at'])}" if "at" in entry else "from {} to {}".format(*entry["during"])

    def claim(entry: dict[str, Any]) -> str:
        said = {key: value for key, value in entry.items() if key not in UNSAID}
        jumps = {"some": "jumps at least once", "none": "never jumps"}.get(entry.get("jumps", ""), "jumps")
        words = (f"{VERBS.get(key, key)} {_words(value, ' or ')}" for key, value in said.items())
        return " ".join([jumps, *words] if said.keys().isdisjoint(VERBS) else words)

    seen = _table(["when", "node", "observation"], ([when(entry), entry["node"], claim(entry)] for entry in evidence))
    done = _table(["when", "action"], ([when(action), claim(action)] for action in actions))
    return (seen or "<p>Nothing was observed.</p>") + done


def _method(study: sojourn.Study, answers: Mapping[str, sojourn.Answer], options: dict[str, Any]) -> str:
    plans = study.explain(**options)
    rows = ([name, answer.engine, "\n".join(map(str, plans[name].jobs[:3]))] for name, answer in answers.items())
    versions = [f"Sojourn {sojourn.__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in LIBRARIES]
    chosen = {key: str(value) for key, value in options.items() if value is not None}
    text = editing.rewritten("format: 1\n", {"format": "1", **study.to_dict(), **chosen})
    return (
        f"<p>{ERRORS}</p>{_table(['query', 'engine', 'what was solved'], rows)}<p>{escape(', '.join(versions))}.</p>"
        f"<details><summary>The study file, for sojourn run</summary><pre>{escape(text)}</pre></details>"
    )


def _words(value: Any, joint: str = ", ") -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {entry}" for key, entry in value.items())
    return joint.join(value) if isinstance(value, list) else value


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]], most: int = MAX_ROWS) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    if not (rows := list(rows)):
        return ""
    rest = f"<p>The study file below has the other {len(rows) - most:,}.</p>" if len(rows) > most else ""
    return f"<table>{line('th', heads)}{''.join(line('td', row) for row in rows[:most])}</table>{rest}"
