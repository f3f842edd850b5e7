"""Where a time falls in the week, which begins on Monday."""

from typing import Any

import numpy as np

from odlib.kernels.lanes import kernel

HOURS = 168
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday


def weekday(days: Any) -> Any:
    """Of a day since 1970, or an array of them."""
    return (days + _FIRST_WEEKDAY) % 7


def hours_of_week(seconds: np.ndarray) -> np.ndarray:
    """Hours since Monday's midnight, or HOURS for a row with no time."""
    return _hours_of_week(np.ascontiguousarray(seconds, np.float64))


@kernel
def _hours_of_week(seconds: np.ndarray) -> np.ndarray:
    hours = np.empty(len(seconds), np.int32)
    for row, second in enumerate(seconds):
        hours[row] = (int(np.floor(second / 3600)) + 24 * _FIRST_WEEKDAY) % HOURS if np.isfinite(second) else HOURS
    return hours
