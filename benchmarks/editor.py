"""The editor, timed in Chromium."""

import json
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.measuring import measure
from harness.rows import Row, Target

FRAME = 1 / 30

# Each script does one thing as a user would, and returns its milliseconds up to the frame that shows the outcome.
HELPERS = """
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const until = async (test) => { do await painted(); while (!test()); };
    const find = (selector) => document.querySelector(selector);
    const type = (label, value) => {
        find(`[aria-label="${label}"]`).value = value;
        find(`[aria-label="${label}"]`).dispatchEvent(new Event("input"));
    };
    const nudge = () => {
        const field = find('[aria-label^="Value of"]');
        type(field.ariaLabel, (field.value * 1.01).toPrecision(4));
    };
    const point = (target, kind, at) =>
        target.dispatchEvent(new PointerEvent(kind, {bubbles: true, clientX: 300 + at, clientY: 200 + at}));
    const timed = async (work) => {
        const start = performance.now();
        await work();
        return performance.now() - start;
    };
    const dragged = async (target) => {
        point(target, "pointerdown", 0);
        const time = await timed(async () => {
            for (let at = 4; at < 24; at += 1) await painted(point(window, "pointermove", at));
        });
        await painted(point(window, "pointerup", 0));
        return time / 20;
    };
"""
ACTS = {
    "answer": "timed(() => until(() => find('.status.good'), nudge()))",
    "key": "timed(() => painted(nudge()))",
    "drag": "dragged(find('.node'))",
    "pan": "dragged(find('.canvas'))",
    "slider": "timed(() => painted(type('Time slider', 10 * turn)))",
}


def rows(seeds):
    import sojourn

    spare, drug, fleet = sojourn.example("spare").to_dict(), sojourn.example("drug").to_dict(), _fleet(100)
    checks = [{"node": "AB"[i % 2], "at": str(100 * i), "is": "up"} for i in range(5000)]
    curves = {f"q{i}": {"distribution": "A", "at": {"from": 0, "to": 1e4 * (i + 1), "points": 50}} for i in range(400)}
    for what, study, tab, act, seconds in [
        ("warm spare: from an edit to all its answers on the canvas", spare, "Model", "answer", 0.2),
        ("warm spare: from an edit to all its curves", spare, "Answers", "answer", 0.2),
        ("drug network, 864 states: from an edit to all its answers", drug, "Model", "answer", None),
        ("300 nodes: a frame of dragging a node", fleet, "Model", "drag", FRAME),
        ("300 nodes: a frame of panning", fleet, "Model", "pan", FRAME),
        ("300 nodes: a step of the time slider", fleet, "Model", "slider", 0.1),
        ("300 nodes: a keystroke in a field", fleet, "Model", "key", 0.1),
        ("300 nodes: from an edit to all 300 curves", fleet, "Model", "answer", None),
        ("3,000 nodes, all in view as a sketch: a keystroke in a field", _fleet(1000), "Model", "key", 0.1),
        ("5,000 observations: a keystroke in a field", spare | {"evidence": checks}, "Model", "key", 0.1),
        ("400 queries: a keystroke in a field", spare | {"queries": curves}, "Answers", "key", 0.1),
    ]:
        yield Row(what, measure(_timed, study, tab, act), Target(seconds=seconds))


def _fleet(count):
    """Warm spares, each with rates of its own."""
    import sojourn
    from sojourn.editing import renamed

    spare = sojourn.example("spare").network.to_dict()
    nodes = {}
    for i in range(count):
        copy = spare
        for name in spare["nodes"]:
            copy = renamed(copy, "node", name, f"{name}{i}")
        copy["nodes"][f"A{i}"]["rates"][0]["rate"] = f"failure * {1 + i / count}"
        nodes |= copy["nodes"]
    return spare | {"nodes": nodes, "evidence": [{"node": "SYS0", "at": "200000", "is": "down"}]}


def _timed(study, tab, act):
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        (path := Path(folder, "study.json")).write_text(json.dumps(study))
        command = [sys.executable, "-m", "sojourn", "edit", str(path), "--no-browser", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
                page.set_viewport_size({"width": 1366, "height": 768})
                page.goto(next(line for line in server.stdout if line.startswith("Open ")).split()[1])
                for name in (tab, "Parameters"):
                    page.get_by_role("button", name=name, exact=True).click()
                times = []
                for turn in range(6):
                    if not turn or act != "key":
                        page.wait_for_selector(".status.good", timeout=120_000)
                    times.append(page.evaluate(f"(turn) => {{ {HELPERS} return {ACTS[act]}; }}", turn))
                return statistics.median(times[1:]) / 1000, None
            finally:
                server.send_signal(signal.SIGINT)
