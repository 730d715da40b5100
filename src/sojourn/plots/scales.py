"""When an axis should be logarithmic."""

import numpy as np

from sojourn.model.expressions import Array

DWARFED = 1e-3
"""A number below this share of the largest cannot be told from 0 on a linear axis."""


def calls_for_log(values: Array) -> bool:
    """Whether some column is mostly too small to see beside the largest value."""
    columns = [column[np.isfinite(column) & (column != 0)] for column in values.T]
    columns = [column for column in columns if column.size]
    if not columns or min(column.min() for column in columns) < 0:
        return False
    typical = min(np.quantile(column, 0.6, method="lower") for column in columns)
    return bool(typical < DWARFED * max(column.max() for column in columns))


def is_visible(errors: Array, values: Array, log: bool) -> bool:
    """Whether any of the errors would be wider than a line."""
    finite = np.isfinite(values)
    errors, values = errors[finite], values[finite]
    return bool(np.any(errors > 2 * DWARFED * (values if log else np.abs(values).max(initial=0))))
