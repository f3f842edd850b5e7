"""Recognising the times in a column, and how much of the calendar they cover."""

import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.tables import cells
from odlib.tables.names import snake_case
from odlib.tables.time_text import DAY, EXCEL_DAYS, UNIX_TIME, excel_seconds, in_this_century

_YEAR = 365 * DAY
_TRIED = 2000  # cells on which a format is tried
_INSTANT_NAME = re.compile(r"(^|(?<!_to)_)(date|datetime|epoch|unix|created|updated)($|_)|timestamp|(^|_)(ts|at|dt)$")
_TIME_NAME = re.compile(r"time($|_)|date$|(^|_)day$")  # also a duration's: cpu_time, lifetime
_DATE_NAME = re.compile(r"(?<!_to)(^|_)(date|datetime|timestamp|at)$|^date_|(ed|paid|sent|due)_on$")
_QUANTITY_NAME = re.compile(r"(^|_)(bytes|bits|size|amount|cents|count|total|balance|price|volume|hz)$")
_DATED = r"^(\d\d?[-/ ]\w+[-/ ](\d\d){1,2}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\pL{3,9}\.? \d\d?,? \d{4})($|[ T,])"
_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ]\w+[-/. ])(\d\d)(?!\d)")


def cycles(seconds: np.ndarray) -> tuple[bool, bool]:
    """Whether training saw enough of the day to learn from the hour, and of the week to learn from the weekday.

    With less, a later hour or day would be new, and so an outlier. Times of day, which lie within the first day, come
    from any number of days: an hour that they lack is an unusual one.
    """
    seconds = seconds[np.isfinite(seconds)]
    if not len(seconds):
        return False, False
    low, high = np.quantile(seconds, [0.001, 0.999])
    are_times_of_day = low >= 0 and high < DAY
    covers_a_day = are_times_of_day or high - low >= 0.95 * DAY
    hour_varies = np.ptp(seconds % DAY) > 0
    covers_a_week = high // DAY - low // DAY >= 6
    return bool(covers_a_day and hour_varies), bool(covers_a_week)


def evenly_spaced_cells(array: pa.Array, count: int = _TRIED) -> pa.Array:
    """At most `count` cells from all over a column's range, the same whatever the order of its rows."""
    if len(array) <= count:
        return array
    return array.sort().take(np.linspace(0, len(array) - 1, count).astype(int))


def numeric_format(name: str, numbers: np.ndarray, chosen: bool, was_time: bool) -> str | None:
    """The format of times that are written as numbers, such as 20270102 or Unix times. None for other numbers."""
    tried = evenly_spaced_cells(pa.array(numbers))
    if not len(tried):
        return None
    named_instant = chosen or bool(_INSTANT_NAME.search(snake_case(name)))
    may_be_time = named_instant or was_time or bool(_TIME_NAME.search(snake_case(name)))
    median = np.median(numbers)
    for date_format, digits in ("%Y%m%d", 8), ("%Y%m%d%H%M%S", 14):
        if 10 ** (digits - 1) <= median < 10**digits:
            valid = in_this_century(cells.read_timestamps(tried, date_format)[0])
            # Hardly any other numbers of this size are all dates, once there are a few.
            if valid.mean() > 0.9 and (may_be_time or len(pc.unique(tried.filter(valid))) >= 3):
                return date_format

    if chosen or was_time or _DATE_NAME.search(snake_case(name)):  # many amounts are as large as these
        seconds = excel_seconds(numbers)
        valid = in_this_century(seconds)
        if valid.mean() > 0.9 and (chosen or was_time or np.ptp(seconds[valid]) < 10 * _YEAR):
            return EXCEL_DAYS

    seconds = cells.read_timestamps(tried, UNIX_TIME)[0]
    valid = in_this_century(seconds)
    if valid.mean() <= 0.9 or (_QUANTITY_NAME.search(snake_case(name)) and not chosen):
        return None
    if named_instant:
        return UNIX_TIME
    # Any count of bytes near 1.8e9 is a valid time too. But a table's times fill a few years at most, and evenly.
    low, lower_quartile, upper_quartile, high = np.quantile(seconds[valid], [0.01, 0.25, 0.75, 0.99])
    span = high - low
    is_even = upper_quartile - lower_quartile > 0.4 * span  # 0.5 if uniform, 0.3 if normal
    if may_be_time:
        return UNIX_TIME if span < _YEAR or (is_even and span < 10 * _YEAR) else None
    return UNIX_TIME if is_even and DAY / 2 < span < 3 * _YEAR else None


def written_format(name: str, text: pa.Array, preferred: str | None = None) -> str | None:
    """The format of dates that are not ISO 8601, by pandas' guess. `preferred` wins unless another reads more."""
    is_dated = pc.match_substring_regex(text, _DATED)
    if is_dated.true_count <= len(text) / 2:
        return preferred
    distinct = pc.unique(text.filter(is_dated))
    formats = {preferred}
    for cell in evenly_spaced_cells(distinct, 20).to_pylist():
        formats |= {_guess(cell, day_first=True), _guess(cell, day_first=False)}
    readings = {form: cells.read_timestamps(distinct, form)[0] for form in formats if form}
    if not readings:
        return None
    unread = {form: int(np.isnan(seconds).sum()) for form, seconds in readings.items()}
    best = sorted(form for form in readings if unread[form] == min(unread.values()))
    if preferred in best:
        return preferred
    if dotted := [form for form in best if form.startswith("%d.")]:  # those who write dots put the day first
        return dotted[0]
    for other in best[1:]:
        if not np.array_equal(readings[other], readings[best[0]], equal_nan=True):
            raise OdlibError(
                f"In the column {name!r}, dates such as {pc.min(distinct).as_py()!r} can be read in two ways. "
                f"Give --date-format {best[0]!r} or --date-format {other!r}."
            )
    return best[0]


def _guess(cell: str, day_first: bool) -> str | None:
    """pandas guesses only with years of four digits."""
    from pandas.tseries.api import guess_datetime_format

    with_century, was_short = _SHORT_YEAR.subn(r"\g<1>20\2", cell)
    with warnings.catch_warnings(action="ignore"):
        form = guess_datetime_format(with_century, day_first)
    return form.replace("%Y", "%y") if form and was_short else form
