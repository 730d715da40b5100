"""Why inference is NP-hard even from a known start: a network that decides a formula in conjunctive normal form.

Run it as ``python -m sojourn.examples.satisfiability FORMULA.cnf``.
"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import sojourn
from sojourn import case, delayed, immediate, rate
from sojourn.errors import Place
from sojourn.files import PathLike, read_bytes

Clauses = Sequence[Sequence[int]]
"""Each clause lists its variables by number, negated ones with a minus."""

MAX_VARIABLES = 500
"""Beyond this, the chance of one assignment is too small to tell from 0."""


def read_dimacs(path: PathLike) -> list[list[int]]:
    clauses: list[list[int]] = [[]]
    for number, line in enumerate(read_bytes(path).decode("utf-8-sig", "replace").splitlines(), 1):
        if line.strip() == "%":  # Some collections end their files so.
            break
        for word in [] if line.strip().lower().startswith(("c", "p")) else line.split():
            try:
                literal = int(word)
            except ValueError:
                message = f"expected the number of a variable, or 0 to end the clause, not {word[:20]!r}"
                raise sojourn.InputError.at(Place(str(path), number), message) from None
            if literal:
                clauses[-1].append(literal)
            else:
                clauses.append([])
    return clauses if clauses[-1] else clauses[:-1]


def network(clauses: Clauses, positive: bool = False) -> sojourn.Network:
    """Each variable picks a value at random, and D can turn true only while every clause holds.

    With `positive`, every rate is positive: the variables flip for ever, and D turns true anyway, but very seldom.
    """
    variables = sorted({abs(literal) for clause in clauses for literal in clause})
    if len(variables) > MAX_VARIABLES:
        raise sojourn.InputError.at(Place(), f"the formula has more than {MAX_VARIABLES} variables, which is the limit")
    if positive:
        variable = delayed(["F", "T"], rate("F", "T", 1), rate("T", "F", 1))
    else:
        variable = delayed(["S", "F", "T"], rate("S", "F", 1), rate("S", "T", 1))
    nodes: dict[str, Any] = {f"U{number}": variable for number in variables}
    for index, clause in enumerate(clauses, 1):
        holds = " or ".join(f"U{abs(literal)} == {'T' if literal > 0 else 'F'}" for literal in clause)
        nodes[f"C{index}"] = immediate(["F", "T"], case("T", when=holds or "0 > 1"), case("F"))
    rules = [rate("F", "T", 1, when=" and ".join(f"C{i} == T" for i in range(1, len(clauses) + 1)) or None)]
    if positive and clauses:
        rules += [rate("F", "T", 2.0 ** -len(variables) / 8), rate("T", "F", 1)]
    return sojourn.Network({**nodes, "D": delayed(["F", "T"], rules)}, name="Satisfiability")


def is_satisfiable(clauses: Clauses, positive: bool = False) -> bool:
    """In the long run, P(D == T) is the share of the assignments that satisfy the formula.

    With `positive` it is at least half of that share, and otherwise below an eighth of one assignment's.
    """
    one_assignment = 2.0 ** -len({abs(literal) for clause in clauses for literal in clause})
    belief = network(clauses, positive).given(engine="exact")
    return float(belief.probability("D == T", at=math.inf)) > one_assignment / 4


@click.command()
@click.argument("formula", type=Path)
@click.option("--positive", is_flag=True, help="Use the network whose rates are all positive.")
@click.option("--save", type=Path, metavar="FILE", help="Also write the network.")
def main(formula: Path, positive: bool, save: Path | None) -> None:
    """Decide a DIMACS CNF formula by inference."""
    try:
        clauses = read_dimacs(formula)
        if save:
            network(clauses, positive).save(save)
        click.echo("satisfiable" if is_satisfiable(clauses, positive) else "unsatisfiable")
    except sojourn.SojournError as error:
        click.echo(str(error), err=True)
        sys.exit(2 if isinstance(error, sojourn.InputError) else 1)


if __name__ == "__main__":
    main()
