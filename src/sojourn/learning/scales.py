"""The scales on which parameters are fitted: logs of rates, logits of probabilities, and effects as they are."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sojourn.document.item import Faults
from sojourn.errors import InputError, Place
from sojourn.learning.priors import Prior
from sojourn.model.checks import check_values
from sojourn.model.expressions import ONE, Apply, Array, Expression, Parameter, Values
from sojourn.model.nodes import Model

OF_PRIOR = {"gamma": "log", "lognormal": "log", "beta": "logit", "normal": "plain"}


def _bare(expression: Expression) -> Iterator[str]:
    """The parameters that stand outside any exponent."""
    if isinstance(expression, Parameter):
        yield expression.name
    elif isinstance(expression, Apply) and expression.operator != "exp":
        for operand in expression.operands[: 1 if expression.operator == "**" else None]:
            yield from _bare(operand)


def _remainder(expression: Expression) -> tuple[str, ...]:
    """The parameters of `1 - p - q`."""
    if not isinstance(expression, Apply) or expression.operator != "+" or expression.operands[0] != ONE:
        return ()
    terms = [
        t.operands[0] if isinstance(t, Apply) and t.operator == "negative" else ONE for t in expression.operands[1:]
    ]
    names = tuple(term.name for term in terms if isinstance(term, Parameter))
    return names if len(names) == len(terms) else ()


class Scales:
    """Maps any vector of reals to values of the free parameters, where a step of 1 is a moderate change."""

    def __init__(
        self, model: Model, start: Values, names: Sequence[str], priors: Mapping[str, Prior], spans: Mapping[str, float]
    ) -> None:
        """`spans` are the largest magnitudes of the covariates."""
        self.names, self.fixed = list(names), start
        expressions = [expression for node in model.nodes.values() for expression in node.expressions]
        parts = [part for expression in expressions for part in expression.walk()]
        bare = {name for expression in expressions for name in _bare(expression)}
        in_tables = {n for node in model.nodes.values() for r in node.table for v in r.values for n in _bare(v)}
        remainders = sorted({_remainder(part) for part in parts} - {()}, key=lambda names: (-len(names), names))

        def allows(name: str, value: float) -> bool:
            check_values(model, start.replacing({**spans, name: value}), faults := Faults(), [name])
            return not faults.found

        self.kinds: dict[str, str] = {}
        for name in names:
            value = start[name]
            if name in in_tables and not any(allows(name, value + step) for step in (-0.01, 0.01)):
                raise InputError.at(
                    Place(),
                    f"{name} cannot change, since the probabilities of its table would not sum to 1; write the last "
                    f"as what the others leave, such as 1 - {name}",
                )
            if name in priors:
                self.kinds[name] = OF_PRIOR[priors[name].family]
            elif name not in bare or value < 0 or (value == 0 and allows(name, -1e-9)):
                self.kinds[name] = "plain"
            elif value <= 1 and any(name in group for group in remainders):
                self.kinds[name] = "logit"
            else:
                self.kinds[name] = "plain" if value and allows(name, -1e-3 * value) else "log"

        self.log = np.array([self.kinds[name] == "log" for name in names], bool)
        self.groups: list[tuple[list[int], float]] = []
        """Probabilities that share a total, with that total."""
        waiting = [name for name in names if self.kinds[name] == "logit"]
        for group in (*remainders, *((name,) for name in waiting)):
            if members := [name for name in waiting if name in group]:
                others = math.fsum(start[name] for name in group if name not in names)
                self.groups.append(([self.names.index(name) for name in members], 1 - others))
                waiting = [name for name in waiting if name not in members]

        def unit(name: str) -> float:
            products = (
                p for p in parts if isinstance(p, Apply) and p.operator == "*" and Parameter(name) in p.operands
            )
            reach = max((math.prod(spans[c] for c in p.parameters if c in spans) for p in products), default=1.0)
            return (abs(start[name]) if name in bare else 0.0) or 1 / (reach or 1.0)

        self.units = np.array([unit(name) if self.kinds[name] == "plain" else 1.0 for name in names])

    @property
    def start(self) -> Array:
        """A start on a bound, or beyond it, is moved inside."""
        values = np.array([self.fixed[name] for name in self.names])
        point = values / self.units
        inside = values[self.log & (values > 0)]
        point[self.log] = np.log(np.where(values > 0, values, np.median(inside) if inside.size else 1.0)[self.log])
        for members, total in self.groups:
            shares = np.append(values[members], total - values[members].sum())
            shares = np.where(shares > 1e-12, shares, 0.05)
            point[members] = np.log(shares[:-1] / shares[-1])
        return point

    def values(self, point: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.where(self.log, np.exp(point), point * self.units)
        for members, total in self.groups:
            odds = np.exp(np.append(point[members], 0.0) - point[members].max(initial=0.0))
            values[members] = total * odds[:-1] / odds.sum()
        return values

    def parameters(self, values: Array) -> Values:
        return self.fixed.replacing(dict(zip(self.names, values.tolist(), strict=True)))

    def jacobian(self, point: Array) -> Array:
        values = self.values(point)
        jacobian = np.diag(np.where(self.log, values, self.units))
        for members, total in self.groups:
            own = values[members]
            jacobian[np.ix_(members, members)] = np.diag(own) - np.outer(own, own) / total
        return jacobian

    def interval(self, name: str, value: float, reach: float) -> tuple[float, float]:
        """Symmetric on the parameter's scale, where `reach` is half its width as the slope at the value gives it."""
        if (kind := self.kinds[name]) == "plain":
            return value - reach, value + reach
        with np.errstate(over="ignore"):
            factors = np.exp(np.array([-reach, reach]) / (value if kind == "log" else value * (1 - value)))
        with np.errstate(divide="ignore"):
            low, high = value * factors if kind == "log" else 1 / (1 + (1 - value) / value / factors)
        return float(low), float(high)
