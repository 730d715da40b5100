"""All of a query's derivatives, beside the query alone."""

from harness.rows import beside_smaller
from harness.workloads import TEN_YEARS, record, workload


def rows(seeds):
    for seed in seeds:
        plant = workload("plant", 16, seed)
        yield beside_value(
            f"plant 16 at ten years, seed {seed}", asking(plant, probability="SYS == down", at=TEN_YEARS), slowdown=4
        )
        yield beside_value(
            f"plant 16 in the long run, seed {seed}", asking(plant, probability="SYS == down", at="inf"), slowdown=4
        )
    seed = seeds[0]
    yield beside_value("plant 16, mean time", asking(workload("plant", 16, seed), time_until="SYS == down"))
    yield beside_value("wear 9", workload("wear", 9, seed))
    yield beside_value("ring 16", workload("ring", 16, seed))
    yield beside_value("ring 8 under 500 readings", record(8, 500, seed))
    for size, points in (4, 200), (8, 20), (12, 50):
        times = {"from": TEN_YEARS / points, "to": TEN_YEARS, "points": points}
        curve = asking(workload("plant", size, seed), probability="SYS == down", at=times)
        yield beside_value(f"plant {size} at {points} times", curve)


def asking(study, **query):
    return study | {"queries": {"main": query}}


def beside_value(what, study, slowdown=None):
    queries = {name: query | {"sensitivity": "all"} for name, query in study["queries"].items()}
    return beside_smaller(
        f"{what}, all derivatives", study | {"queries": queries}, "query alone", study, slowdown=slowdown
    )
