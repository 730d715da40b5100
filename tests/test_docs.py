"""The manual's examples run and print what it says. CONTRIBUTING.md gives the convention."""

import doctest
import json
import re
import runpy
import shlex
from contextlib import nullcontext
from pathlib import Path

import jsonschema
import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest
import yaml
from click.testing import CliRunner

import sojourn
from sojourn.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SCHEMA = ROOT / "docs" / "study.schema.json"
BLOCK = re.compile(r"^( *)```(\w+)([^\n]*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

mpl.use("agg")


def run_command(line, status, shown=None):
    words = shlex.split(line, comments=True)
    if words[:1] == ["sojourn"]:
        result = CliRunner().invoke(main, words[1:], prog_name="sojourn", catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert not shown or doctest.OutputChecker().check_output(shown, result.output, LOOSELY), result.output


def run_block(language, options, code, names):
    status = int(options.get("exit", 0))
    if path := options.get("file", language == "yaml" and "unnamed-study.yaml"):
        Path(path).write_text(code, encoding="utf-8")
    if language == "yaml":
        with pytest.raises(sojourn.InputError) if "invalid" in options else nullcontext():
            sojourn.Study.load(path).run()
    elif language == "python":
        exec(code, names)
    elif language == "pycon":
        example, report = doctest.DocTestParser().get_doctest(code, names, "block", None, 0), []
        result = doctest.DocTestRunner(verbose=False, optionflags=LOOSELY).run(example, None, report.append, False)
        assert not result.failed, "".join(report)
        names.update(example.globs)
    elif language == "sh":
        for line in code.replace("\\\n", "").splitlines():
            run_command(line, status)
    elif language == "console":
        for entry in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
            line, _, shown = entry.partition("\n")
            run_command(line, status, shown)


def run_page(text):
    names = {}
    for block in BLOCK.finditer(text):
        indent, language, words, code = block.groups()
        options = {key: value for key, _, value in (word.partition("=") for word in words.split())}
        try:
            run_block(language, options, re.sub(f"(?m)^{indent}", "", code), names)
        except BaseException as error:
            line = text.count("\n", 0, block.start()) + 1
            error.add_note(f"in the block at line {line}")
            raise
        finally:
            plt.close("all")


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, empty_folder):
    run_page(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "block",
    ["yaml\nnodes: 3", "python\nassert 0", "pycon\n>>> 1\n2", "sh\nsojourn run none", "console\n$ sojourn example\nx"],
)
def test_a_wrong_example_is_caught(block, empty_folder):
    with pytest.raises((AssertionError, sojourn.InputError)):
        run_page(f"```{block}\n```")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), anchor


def test_the_reference_is_current_and_says_something_of_everything():
    page = runpy.run_path(str(ROOT / "docs" / "reference.py"))["page"]()
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == page, "run: python docs/reference.py"
    assert [line for line in page.splitlines() if line.endswith("|  |")] == []


def test_the_published_schema_is_the_commands():
    assert json.loads(SCHEMA.read_text()) == json.loads(CliRunner().invoke(main, ["schema"]).output)


@pytest.mark.parametrize("name", sojourn.example_names())
def test_the_schema_accepts_an_example_but_not_a_misspelt_key(name):
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))
    text = sojourn.example_text(name)
    validator.validate(yaml.load(text, yaml.BaseLoader))
    assert not validator.is_valid(yaml.load(text.replace("states:", "stats:"), yaml.BaseLoader))
