"""Prior distributions of parameters."""

import math
import re
from typing import NamedTuple

from sojourn.document.item import NUMBER
from sojourn.errors import InputError, Place

FORMS = "gamma(shape, rate), beta(a, b), normal(mean, sd) or lognormal(mean of the log, sd of the log)"


class Prior(NamedTuple):
    family: str
    first: float
    second: float

    @classmethod
    def of(cls, name: str, text: str) -> "Prior":
        number = rf"\s*({NUMBER.pattern})\s*"
        if match := re.fullmatch(rf"(gamma|beta|normal|lognormal)\s*\({number},{number}\)", str(text).strip().lower()):
            prior = cls(match[1], float(match[2]), float(match[3]))
            if prior.second > 0 and (prior.first > 0 or prior.family.endswith("normal")):
                return prior
        raise InputError.at(
            Place(), f"the prior of {name} is '{text}'; write {FORMS}, with positive shapes and spreads"
        )

    def log_density(self, value: float) -> tuple[float, float]:
        """Of the log, the logit or the value itself, up to a constant; and its derivative by the value.

        On that scale the mode of a gamma or beta distribution is its mean.
        """
        family, a, b = self
        if family == "gamma":
            return a * math.log(value) - b * value, a / value - b
        if family == "beta":
            return a * math.log(value) + b * math.log1p(-value), a / value - b / (1 - value)
        distance = ((value if family == "normal" else math.log(value)) - a) / b
        return -(distance**2) / 2, -distance / b / (1.0 if family == "normal" else value)
