"""Rows as Markdown, and the page that holds the current figures."""

import os
import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
HEADER = "| What | Sojourn | Beside | Ratio | Peak memory | Target | |\n|---|---|---|---|---|---|---|"


def line(row):
    peer = row.peer
    cells = [
        row.what,
        _outcome(row.ours),
        f"{row.peer_name}: {_outcome(peer)}" if peer else "",
        _ratio(row.ratio) if row.ratio else "",
        " against ".join(_size(side.peak_bytes) for side in (row.ours, peer) if side and side.peak_bytes),
        _target(row.target),
        row.verdict,
    ]
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def _outcome(measurement):
    return measurement.failure[:120] or _duration(measurement.seconds)


def _digits(number):
    return f"{float(f'{number:.3g}'):g}"


def _duration(seconds):
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{_digits(seconds * scale)} {unit}"


def _size(count):
    return f"{_digits(count / 1e9)} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _ratio(ratio):
    return f"{_digits(ratio)}x faster" if ratio >= 1 else f"{_digits(1 / ratio)}x as long"


def _target(target):
    bounds = [
        target.ratio and _ratio(target.ratio),
        target.slowdown and f"at most {_ratio(1 / target.slowdown)}",
        target.seconds and f"under {_duration(target.seconds)}",
        target.peak_bytes and f"under {_size(target.peak_bytes)}",
        target.memory_share and f"{target.memory_share:.0%} of the memory",
    ]
    return ", ".join(filter(None, bounds))


def setting(load):
    """The hardware and the versions."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    versions = [f"Python {platform.python_version()}"]
    for package in ("numpy", "scipy", "numba", "stormpy"):
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    machine = f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    return f"{machine}, {platform.system()}, load {load:.1f} at the start; {', '.join(versions)}."


def record(topic, title, body, page=PAGE):
    """Replace the topic's figures on the page, or add a section for them."""
    opening, closing = f"<!-- {topic} -->", f"<!-- /{topic} -->"
    text = page.read_text(encoding="utf-8")
    if opening not in text:
        text += f"\n## {title}\n\n{opening}\n{closing}\n"
    before, after = text.split(opening)[0], text.split(closing)[1]
    page.write_text(f"{before}{opening}\n{body}\n{closing}{after}", encoding="utf-8")
