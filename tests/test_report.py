"""sojourn report, and what a notebook shows."""

import base64
import html
import re
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import sojourn
from sojourn import editing
from sojourn.cli.main import main
from sojourn.editor.report import report_page


def pictures(page):
    return [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)"', page)]


@pytest.fixture
def valve(tmp_path):
    (path := tmp_path / "valve.yaml").write_text(sojourn.example_text("valve"))
    return path


def test_a_report_stands_alone_and_can_be_repeated(valve):
    assert CliRunner().invoke(main, ["report", str(valve), "--tolerance", "1e-6"]).exit_code == 0
    page, answers = valve.with_suffix(".html").read_text(), sojourn.Study.load(valve).run()
    assert f"{answers['cost'].value:.9g}"[:7] in page and f"Sojourn {sojourn.__version__}" in page
    assert "put V2: free, Supply: clean" in page
    assert len(pictures(page)) == 1 + sum(bool(answer.axes) for answer in answers.values())
    assert not re.search(r"<script|<link|href=|url\(|src=\"(?!data:)", page) and str(valve.parent) not in page
    repeated = editing.parse(html.unescape(re.findall(r"<pre>(.*?)</pre>", page, re.DOTALL)[-1]))
    assert float(repeated["tolerance"]) == 1e-6
    assert sojourn.Study(repeated).run()["cost"].value == pytest.approx(answers["cost"].value)


def test_a_report_never_replaces_its_study(valve):
    assert CliRunner().invoke(main, ["report", str(valve), "-o", str(valve)]).exit_code == 2
    assert valve.read_text() == sojourn.example_text("valve")


def test_a_report_words_every_kind_of_evidence():
    page = report_page(sojourn.Study(sojourn.example("logbook").to_dict() | {"queries": {}}))
    for words in ("jumps from quiet to loud", "at least once to seized", "never jumps", "is not seized", "good: 0.2"):
        assert words in page


def test_a_notebook_shows_pictures_and_tables():
    study = sojourn.example("spare")
    (drawing,) = pictures(study.network._repr_html_())
    assert {"A", "B", "SYS"} <= set(drawing.itertext())
    number, curve = (study.belief().probability("A == up", at=at)._repr_html_() for at in (5e5, [0, 1e5, 5e5]))
    assert "0.521173891" in number and not pictures(number)
    assert "0.521173891" in curve and len(pictures(curve)) == 1


@pytest.mark.parametrize(
    ("layout", "wide"), [({"A": [0, 0], "B": [3000, 0], "SYS": [0, 99]}, True), ({"A": "?"}, False)]
)
def test_a_study_is_drawn_as_its_author_laid_it_out(layout, wide):
    (drawing,) = pictures(
        sojourn.Study(sojourn.example("spare").to_dict() | {"layout": {"positions": layout}})._repr_html_()
    )
    assert (float(drawing.get("width")) > 3000) == wide
