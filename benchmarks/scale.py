"""Stiff and very large models."""

from harness.rows import alone, beside_smaller, beside_storm
from harness.shapes import costs, in_turn, noisy_or, sensors, uncertain
from harness.workloads import TEN_YEARS, Draws, record, workload


def rows(seeds):
    for seed in seeds:
        for family, size, ratio in ("plant", 12, 100), ("wear", 7, 40), ("plant", 14, 200):
            yield beside_storm(f"{family} {size}, seed {seed}", workload(family, size, seed), ratio=ratio)
        yield beside_storm(
            f"plant 16, long run, seed {seed}", plant(seed, probability="SYS == down", at="inf"), ratio=3
        )
        yield beside_storm(f"plant 16, mean time, seed {seed}", plant(seed, time_until="SYS == down"), ratio=3)
    seed = seeds[0]
    century, decade = (plant(seed, probability="SYS == down", at=time) for time in (10 * TEN_YEARS, TEN_YEARS))
    yield beside_smaller("plant 16 over 100 years", century, "10 years", decade, slowdown=1.5)
    long, short = record(8, 5000, seed), record(8, 500, seed)
    yield beside_smaller("ring 8 under 5,000 readings", long, "500 readings", short, slowdown=10)
    for what, shape, size in (
        ("nodes that fail in turn", in_turn, 1000),
        ("inputs of a noisy-or", noisy_or, 300),
        ("sensors of one unit", sensors, 1000),
        ("units with costs and a common cause", costs, 300),
        ("uncertain observations", uncertain, 100),
    ):
        large, small = shape(size, Draws(seed)), shape(size // 10, Draws(seed))
        yield beside_smaller(f"{size:,} {what}", large, f"{size // 10}", small, slowdown=30)
    yield alone("plant 20", workload("plant", 20, seed), seconds=10)
    yield alone("wear 11", workload("wear", 11, seed), seconds=10)
    yield alone("ring 26", workload("ring", 26, seed), seconds=120, peak_bytes=4e9)


def plant(seed, **query):
    return workload("plant", 16, seed) | {"queries": {"main": query}}
