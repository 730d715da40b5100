"""What the pictures hold."""

import math
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import sojourn
from sojourn.plots.report import MAX_PANELS, save_figure

TIMES = np.linspace(0, 4, 41)


def unit(failure=0.5, evidence=None):
    node = sojourn.delayed(["up", "down"], sojourn.rate("up", "down", failure), sojourn.rate("down", "up", 1))
    return sojourn.Network({"A": node}).given(evidence)


def drawn(answer):
    ax = Figure(layout="constrained").subplots()
    assert answer.plot(ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def times_after_gaps(ax):
    times = ax.lines[0].get_xdata()
    return times[np.flatnonzero(np.isnan(times)) + 1].tolist()


def test_a_curve_is_sorted_and_has_its_long_run_beside_it():
    answer = unit().probability("A == down", at=[3, math.inf, 1, 2, 1])
    curve, limit = drawn(answer).lines
    assert curve.get_xydata().tolist() == [[1, answer.value[2]], [2, answer.value[3]], [3, answer.value[0]]]
    assert limit.get_ydata() == pytest.approx([1 / 3, 1 / 3])


@pytest.mark.parametrize(
    ("evidence", "given", "gaps"),
    [
        (sojourn.Evidence().at(2, A="up"), "past", [2]),
        (sojourn.Evidence().at(1.95, A="up"), "past", [2]),
        (sojourn.Evidence().at(2, A="up"), "all", []),
        (sojourn.Evidence().observe("A", at=2, to="down"), "all", [2]),
        (sojourn.Evidence().during(1, 2, A="up").at(2, A="down"), "all", [2]),
        (sojourn.Evidence().act([0, 1, 4, 9], do={"A": "up"}), "all", [1, 4]),
    ],
)
def test_a_leap_is_a_gap_and_not_a_slope(evidence, given, gaps):
    assert times_after_gaps(drawn(unit(evidence=evidence).probability("A == up", at=TIMES, given=given))) == gaps


def test_each_kind_of_evidence_has_a_mark_of_its_own():
    study = sojourn.example("logbook")
    evidence = study.evidence.at(18, Noise="loud").act(20, do={"Bearing": "good"})
    ax = drawn(study.network.given(evidence).probability("Bearing == good", at=[0, 20]))
    marks = ax.get_legend_handles_labels()[0][1:]
    assert len({(m.get_marker(), m.get_linestyle(), m.get_markerfacecolor()) for m in marks}) == 9


def test_evidence_beyond_the_curve_does_not_stretch_the_axes():
    ax = drawn(unit(evidence=sojourn.Evidence().during(3, 50, A="up").at(99, A="up")).mean("1e-3", at=TIMES))
    assert ax.get_xlim()[1] < 5
    assert ax.get_ylim()[1] < 0.1
    assert legend(ax)[1:] == ["A is up during [3, 50]"]


def test_rare_values_and_spread_times_get_log_axes():
    assert drawn(unit(1e-9).distribution("A", at=TIMES)).get_yscale() == "log"
    assert drawn(unit(1e-9).distribution("A", at=1)).get_xscale() == "log"
    assert drawn(unit().distribution("A", at=np.geomspace(1e-3, 1e3, 20))).get_xscale() == "symlog"
    ordinary = drawn(unit(1e-9).probability("A == down", at=TIMES))
    assert (ordinary.get_xscale(), ordinary.get_yscale()) == ("linear", "linear")


def test_only_a_visible_error_gets_a_band():
    answer = unit().probability("A == up", at=TIMES)
    assert not drawn(answer).collections
    assert len(drawn(replace(answer, error=answer.value / 20)).collections) == 1


def test_bars_give_their_numbers_even_where_infinite():
    ax = drawn(unit().time_until("A == down", quantiles=[0.5, 1]))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["50%", "100%"]
    assert [text.get_text() for text in ax.texts] == ["1.38629", "inf"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([2 * math.log(2), 0])


def test_a_single_value_is_written_out():
    assert drawn(unit().time_until("A == down")).texts[0].get_text().startswith("2 ± ")


def test_a_large_distribution_says_what_it_leaves_out():
    belief = sojourn.example("drug").belief()
    nodes = ["Stomach", "Barometer", "Pain", "Drowsy"]
    assert drawn(belief.distribution(nodes, at=1)).get_xlabel() == "the largest 30 of 36"
    assert drawn(belief.distribution(nodes, at=[2, 3])).get_legend().get_title().get_text() == "the largest 10 of 36"


def test_names_stay_text_and_settings_stay_as_they_were(tmp_path):
    states = [r"$\nonsense$", "_hidden", "<b>&\x01"]
    network = sojourn.Network({"$A$": sojourn.delayed(states, sojourn.rate(*states[:2], 1))}, time_unit="$^$")
    belief = network.given(sojourn.Evidence().at(1, {"$A$": states[0]}))
    answers = {"$_$": belief.distribution("$A$", at=TIMES), "bars": belief.distribution("$A$", at=2)}
    with mpl.rc_context({"svg.fonttype": "none"}):
        before = mpl.rcParams.copy()
        save_figure(answers, tmp_path / "names.svg")
        assert dict.items(mpl.rcParams) == dict.items(before)
    texts = [text.strip() for text in ElementTree.parse(tmp_path / "names.svg").getroot().itertext()]
    assert [texts.count(name) for name in (states[0], "_hidden", r"<b>&\x01")] == [2, 2, 2]
    assert {"$_$: P($A$)", "$A$", "time ($^$)"} <= set(texts)


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")])
def test_the_name_chooses_the_format(tmp_path, name, start):
    save_figure({"up": unit().probability("A == up", at=1)}, tmp_path / name)
    assert [path.read_bytes()[: len(start)] for path in tmp_path.iterdir()] == [start]


@pytest.mark.parametrize(("name", "count", "cause"), [("a.gif", 1, "end it with"), ("a.png", MAX_PANELS + 1, "split")])
def test_a_refused_picture_leaves_the_old_file(tmp_path, name, count, cause):
    (tmp_path / name).write_text("old")
    with pytest.raises(sojourn.InputError, match=cause):
        save_figure(dict.fromkeys(map(str, range(count)), unit().probability("A == up", at=1)), tmp_path / name)
    assert (tmp_path / name).read_text() == "old"
