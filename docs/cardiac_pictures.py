"""Draws the pictures of fault-trees.md."""

from pathlib import Path

from matplotlib.figure import Figure

import sojourn
from sojourn.api.examples import example_path

HERE = Path(__file__).parent


def draw_tree(tree, path):
    """Events in a row, and each gate above the middle of its children."""
    places, ax = {}, Figure(figsize=(13, 4)).add_axes((0, 0, 1, 1))

    def place(name, depth):
        if name in tree.gates:
            columns = [place(child, depth + 1) for child in tree.gates[name].children]
            places.setdefault(name, (sum(columns) / len(columns), -depth))
        return places.setdefault(name, (sum(other in tree.events for other in places), -3))[0]

    place("Support", 2)
    places["Blackout"] = 1.3, -1
    place(tree.top, 0)
    for name, position in places.items():
        gate = tree.gates.get(name)
        box = {"boxstyle": "square,pad=0.4" if gate else "round,pad=0.5", "fc": "#dbe8f5" if gate else "#fdf0d5"}
        ax.text(*position, f"{name}\n{gate.kind.upper()}" if gate else name, ha="center", va="center", bbox=box)
        for child in gate.children if gate else ():
            ax.plot(*zip(position, places[child], strict=True), "-" if gate.has_output else "--", color="0.4", lw=1)
    ax.margins(0.05, 0.12)
    ax.set_axis_off()
    ax.figure.savefig(path, dpi=90)


cardiac = sojourn.FaultTree.load(example_path("cardiac"))
draw_tree(cardiac._tree, HERE / "cardiac-tree.png")
cardiac.report(5).save_figure(HERE / "cardiac-report.png")
seen = sojourn.Evidence().at(4, Device="up", MainMotor="up").observe("Device", at=5, from_="up", to="down")
cardiac.diagnose(seen, mission_time=8).save_figure(HERE / "cardiac-diagnosis.png")
