"""Telling a real fall in quality from a night's bad luck."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from odlib.performance.measuring import Performance

_KEPT_SHARE = 0.75  # of the expected figure. Above it, no fall is worth a message
_STANDARD_ERRORS = 3.0
_FEWEST_ROWS = 10
_POOLED_NIGHTS = 7  # at most, where one night has too few outliers to tell
_EARLIER_NIGHTS, _FEWEST_EARLIER = 28, 7


@dataclass(frozen=True)
class Fall:
    date: datetime.date
    measure: str
    value: float
    expected: float
    nights: int  # that were pooled
    was_promised: bool

    def __str__(self) -> str:
        when = f"on {self.date}" if self.nights == 1 else f"over the {self.nights} labelled nights up to {self.date}"
        basis = "that training promised" if self.was_promised else "on earlier nights"
        return (
            f"{self.measure.capitalize()} has fallen to {self.value:.2f} {when}, against {self.expected:.2f} {basis}."
        )


@dataclass(frozen=True)
class _Figure:
    date: datetime.date
    value: float
    rows: int  # that it is a mean over
    promised: float | None


def find_falls(nights: Mapping[datetime.date, Performance]) -> dict[datetime.date, Fall | None]:
    """For each night that can be judged, oldest first: its fall, if it had one.

    Nights are judged by their average precision or, where only alerts have labels, by their precision.
    """
    rankings = []
    precisions = []
    for date, night in sorted(nights.items()):
        if night.average_precision is not None:
            rankings.append(_Figure(date, night.average_precision, night.outliers, night.promised_average_precision))
        elif night.precision is not None and night.withheld:
            # The promise was for the trained threshold, which a night may have changed.
            precisions.append(_Figure(date, night.precision, night.flagged_labelled, None))
    falls = {}
    for measure, figures in ("average precision", rankings), ("precision", precisions):
        for count, figure in enumerate(figures, start=1):
            falls[figure.date] = _fall(measure, figures[:count])
    return dict(sorted(falls.items()))


def new_fall(before: Mapping[datetime.date, Fall | None], now: Mapping[datetime.date, Fall | None]) -> Fall | None:
    """The latest fall, unless it is part of a run of falls that was known before. A lasting fall is told once."""
    dates = list(now)
    while dates and not now[dates[-1]]:
        dates.pop()
    for date in reversed(dates):
        if not now[date]:
            break
        if before.get(date):
            return None
    return now[dates[-1]] if dates else None


def _fall(measure: str, figures: Sequence[_Figure]) -> Fall | None:
    """Of the last figure. It is a mean over rows, so its error is about a share's (Boyd, Eng and Page, 2013)."""
    last = figures[-1]
    for nights in range(1, min(_POOLED_NIGHTS, len(figures)) + 1):
        pooled = figures[-nights:]
        earlier = figures[:-nights][-_EARLIER_NIGHTS:]
        usual = _mean(earlier) if len(earlier) >= _FEWEST_EARLIER else 0.0
        expected = max(last.promised or 0.0, usual)
        rows = sum(figure.rows for figure in pooled)
        value = _mean(pooled)
        between = (expected + value) / 2  # an expected figure near 1 is itself luck, and its error is not 0
        error = math.sqrt(between * (1 - between) / rows)
        is_large = max(value, last.value) < _KEPT_SHARE * expected
        if is_large and rows >= _FEWEST_ROWS and expected - value > _STANDARD_ERRORS * error:
            return Fall(last.date, measure, value, expected, nights, was_promised=expected > usual)
    return None


def _mean(figures: Sequence[_Figure]) -> float:
    return sum(figure.value * figure.rows for figure in figures) / sum(figure.rows for figure in figures)
