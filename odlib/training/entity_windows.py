"""Choosing how far back a row looks, by the pace of its entities and the length of the table."""

import numpy as np

from odlib.tables.cells import Levels
from odlib.tables.time_text import DAY
from odlib.tables.week import weekday

_CALENDAR = np.array([1, 10, 60, 600, 3600, DAY, 7 * DAY, 30 * DAY, 90 * DAY, 365 * DAY], float)
_WINDOWS = 4
_USUAL_WINDOW = 30 * DAY
_FEWEST_ROWS, _USUAL_ROWS, _MOST_ROWS = 3, 100, 3000  # of one entity, in its longest window
_SPANS = 1.5  # a window may outlast the table by so much. In a longer one, later rows would see far more than it did
_CROWD = 0.05  # of the rows
_FAR = 10  # times the span of the middle four fifths


def plausible_times(times: np.ndarray) -> np.ndarray:
    """Without those that are empty, or as far from the rest as 1900-01-01 and 9999-12-31 are where they mean "none"."""
    times = times[~np.isnan(times)]
    low, high = np.quantile(times, [0.1, 0.9])
    margin = _FAR * (high - low) or np.inf
    return times[(times >= low - margin) & (times <= high + margin)]


def period(times: np.ndarray) -> tuple[float, float]:
    """The first and the last time, which wrong ones do not move."""
    start, end = np.quantile(plausible_times(times), [0.001, 0.999])
    return start, end


def choose_windows(keys: Levels, times: np.ndarray, weights: np.ndarray, span: float, has_dates: bool) -> list[float]:
    """Up to four, shortest first. `span` is the time that training has to look back on."""
    distinct = np.unique(times[~np.isnan(times)])
    tick = np.diff(distinct).min() if len(distinct) > 1 else 1.0
    start, end = period(times)
    gap = max(end - start, tick) / _rows_of_an_entity(keys, weights)
    if has_dates:
        ladder = _CALENDAR
        wanted = np.clip(_USUAL_WINDOW, _FEWEST_ROWS * gap, _MOST_ROWS * gap)
    else:
        ladder = 10.0 ** np.floor(np.log10(max(tick, gap / 1000))) * np.outer(10.0 ** np.arange(8), [1, 3]).ravel()
        wanted = _USUAL_ROWS * gap
    # A date may be an hour short, where the clocks change.
    ladder = ladder[ladder >= min(0.95 * tick, ladder[-1])]
    longest = min(wanted, _SPANS * span)
    return (ladder[ladder <= longest][-_WINDOWS:] if ladder[0] <= longest else ladder[:1]).tolist()


def _rows_of_an_entity(keys: Levels, weights: np.ndarray) -> float:
    """How many rows of the table share a typical row's key. Keys such as "guest" count only if all are like them."""
    has_key = keys.codes >= 0
    if not has_key.any():
        return 1.0
    codes = keys.codes[has_key]
    weights = weights[has_key]
    with_key = np.bincount(codes, weights)[codes]
    in_crowd = with_key > _CROWD * weights.sum()
    counted = ~in_crowd if np.average(in_crowd, weights=weights) < 0.5 else in_crowd
    return float(1 + np.average((with_key - weights)[counted], weights=weights[counted]))


def rows_by_weekday(times: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    """The median of each weekday, from Monday. It is 0 where most such days have no rows."""
    known = ~np.isnan(times)
    start, end = np.quantile(plausible_times(times), [0.001, 0.999], method="nearest") // DAY
    days = np.arange(max(start, end - 365), end + 1)
    rows, _ = np.histogram(times[known] // DAY, np.append(days, end + 1) - 0.5, weights=weights[known])
    weekdays = weekday(days)
    return tuple(float(np.median(rows[weekdays == day] if day in weekdays else rows)) for day in range(7))
