"""The time between two timestamp columns, such as from booking to arrival."""

from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import cast

import numpy as np

from odlib.tables.schema import Rows, Schema

_ALL_PAIRS = 3  # columns. Of more, only neighbours in time are paired
_MOST_INTERVALS = 8
_LEAST_ROWS = 20


@dataclass(frozen=True)
class Interval:
    start: str
    end: str

    @property
    def name(self) -> str:
        return f"time from {self.start} to {self.end}"

    def __call__(self, rows: Rows) -> np.ndarray:
        """In seconds."""
        return cast(np.ndarray, rows.values[self.end]) - cast(np.ndarray, rows.values[self.start])


def find_intervals(rows: Rows, schema: Schema) -> tuple[Interval, ...]:
    """Dates pair with dates, and times of day with times of day."""
    found = []
    for is_time_of_day in False, True:
        columns = [
            each for each in schema.features if each.kind == "timestamp" and each.is_time_of_day == is_time_of_day
        ]
        medians = {}
        for column in columns:
            times = cast(np.ndarray, rows.values[column.name])
            if not np.isnan(times).all():
                medians[column.name] = np.nanmedian(times)
        in_order = sorted(medians, key=lambda name: (medians[name], name))
        pairs = combinations(in_order, 2) if len(in_order) <= _ALL_PAIRS else pairwise(in_order)
        found += [Interval(*pair) for pair in pairs]
    usable = (each for each in found if np.isfinite(each(rows)).sum() >= _LEAST_ROWS and not schema.column(each.name))
    return tuple(usable)[:_MOST_INTERVALS]
