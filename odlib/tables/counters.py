"""Recognising the columns that count rows or time. As features they would make tomorrow an outlier for being later."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.tables.cells import Levels
from odlib.tables.names import snake_case
from odlib.tables.time_text import DAY

MANY_VALUES = 20  # distinct values, before uniqueness or evenness means anything
_LEAST_ROWS = 50  # before a column can be seen to follow the time
_LONGEST_SPAN = 10 * 365 * DAY  # times that span more are the likes of birth dates, not when the rows happened

# Names only break ties: each of these is asked about values that could be a count or a measurement alike.
_REFERENCE_NAME = re.compile(r"(^|_)(id|key)$")
_NUMBERED_NAME = re.compile(r"(^|_)(no|nr)$")
_KEY_NAME = re.compile(r"(^|_)(no|nr|index|idx|number|seq|serial)$")
_INDEX_NAME = re.compile(r"^(__index_level_\d+__|Unnamed: 0(\.\d+)?|index)$")  # as pandas writes a frame's
_CALENDAR_NAME = re.compile(r"(^|_)(year|yr|quarter|qtr|month|mon|mth|week|wk|day)$|^(q|yyyy|mm|dd)$")
_BATCH_NAME = re.compile(r"^(batch|load|run)(_(id|no|nr|name))?$")
_PERIOD = r"^20\d\d([-/]?[QW]\d\d?|[-/](0[1-9]|1[0-2]))$"  # 2027-01, 2027-W03, 2027Q1
_MONTH = r"(?i)^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?$"
_EVENT = "(tx|txn|trans|transaction|event|record)"
_UNIT = "(no|nr|num|number|index|idx|counter|s|sec|seconds|days)"
_ELAPSED_NAME = re.compile(
    rf"^({_EVENT}_)?(time|timestamp|ts|dt|date|epoch|step|tick|day|week|month)(_{_UNIT})?$"
    rf"|^{_EVENT}_(days|seconds)$|_at$|^elapsed_days$|^days_elapsed$"
)
_DURATION_NAME = re.compile(r"(^|_)(time|dt|step|tick|elapsed|seconds)(_|$)")  # those of the above that may be measured
# How many weekdays, months, days of the month, weeks and days of the year there are.
_CYCLE_LENGTHS = {7, 12, 31, 52, 53, 365, 366}


def is_key(name: str, whole_numbers: np.ndarray, table_rows: int) -> bool:
    """Whether these numbers repeat far less than measurements would. They are a sample of the table's."""
    if _INDEX_NAME.search(name):
        return True
    if len(whole_numbers) < MANY_VALUES:
        return False
    ordered = np.sort(whole_numbers)
    gaps = np.diff(ordered)
    repeats = np.count_nonzero(gaps == 0)
    if repeats > len(ordered) / 10:
        return False
    if has_reference_name(name) or (_KEY_NAME.search(snake_case(name)) and not _bunches(ordered)):
        return True
    if np.abs(ordered[[0, -1]]).max() >= 2**53:  # floats cannot tell such numbers apart, but a hash is uniform
        return bool(np.abs(ordered[[0, -1]]).max() <= 2**64 and _unevenness(ordered) < 0.1)

    step = np.gcd.reduce(gaps.astype(np.int64))  # keys may go up in tens
    possible_values = np.ptp(ordered) / step + 1
    if not repeats and possible_values <= 2 * table_rows and _unevenness(ordered) < 0.2:
        return True
    # Independent draws from the middle 80% of the range would give at least this many equal pairs.
    low, high = np.quantile(ordered, [0.1, 0.9])
    repeats_by_chance = (0.8 * len(ordered)) ** 2 / (2 * ((high - low) / step + 1))
    return bool(repeats_by_chance > 8 and repeats < repeats_by_chance / 20)


def is_reference(name: str, whole_numbers: np.ndarray) -> bool:
    """Whether these numbers name something, such as a customer. They repeat, but a higher one is only newer."""
    if _NUMBERED_NAME.search(snake_case(name)):
        return len(np.unique(whole_numbers)) >= MANY_VALUES
    return has_reference_name(name)


def has_reference_name(name: str) -> bool:
    return bool(_REFERENCE_NAME.search(snake_case(name)))


def counts_time(name: str, numbers: np.ndarray, times: Sequence[np.ndarray]) -> bool:
    """Whether a number column tells when its row happened. `times` are the table's timestamp columns."""
    distinct = np.unique(numbers[np.isfinite(numbers)])
    words = snake_case(name)
    if any(_copies_the_calendar(numbers, distinct, seconds) for seconds in times):
        return True
    if _are_numbered_periods(distinct):
        return True
    if len(distinct) < 2:
        return bool(distinct.any()) and _must_move_on(words)
    if _BATCH_NAME.search(words) and _is_complete(distinct) and words != "load":  # which may be a weight
        return True
    if distinct.tolist() == [0, 1] and not _ELAPSED_NAME.search(words):  # a flag has no later value
        return False
    if _CALENDAR_NAME.search(words) and _is_whole_cycle(distinct):
        return False
    for seconds in times:
        if _rises_with(numbers, seconds) or _counts_days(numbers, seconds):
            return True
        if _CALENDAR_NAME.search(words) and _follow_each_other(numbers, seconds):  # such as months 11, 12 and 1
            return True
    if not _ELAPSED_NAME.search(words):
        return False
    if _DURATION_NAME.search(words) and not _could_be_ticks(numbers, distinct):
        return False
    # Rows arrive at a roughly steady pace, whereas durations and other measurements bunch.
    are_periods = _CALENDAR_NAME.search(words) and _go_up_in_steps(distinct)
    are_few_periods = (are_periods or _is_complete(distinct)) and not _jump_in_size(numbers)
    enough = len(distinct) >= MANY_VALUES or are_few_periods
    lumpiness = 1 / len(distinct)
    return bool(enough) and _unevenness(np.sort(numbers[np.isfinite(numbers)])) < 0.2 + lumpiness


def counts_down(numbers: np.ndarray, times: Sequence[np.ndarray]) -> bool:
    """Whether a number column falls as steadily as a count rises, as the days left in a year do."""
    is_flag = len(np.unique(numbers[np.isfinite(numbers)])) <= 2
    return not is_flag and any(_rises_with(-numbers, seconds) for seconds in times)


def names_periods(name: str, levels: Levels, times: Sequence[np.ndarray]) -> bool:
    """Whether a category's levels are periods or batches, each of which is over once the next begins."""
    text = levels.text().drop_null()
    if pc.all(pc.match_substring_regex(text, _PERIOD)).as_py():
        return True
    distinct = len(pc.unique(text))
    if distinct < 12 and times and pc.all(pc.match_substring_regex(pc.unique(text), _MONTH)).as_py():
        return True
    if distinct == 1:
        return _must_move_on(snake_case(name))
    codes = np.where(levels.codes < 0, np.nan, levels.codes)
    # Of two levels, such as "off" and then "on", no third need follow.
    enough = distinct > 2 or _CALENDAR_NAME.search(snake_case(name))
    return bool(enough) and any(_follow_each_other(codes, seconds) for seconds in times)


def _must_move_on(words: str) -> bool:
    """Whether a column that has one value in the whole history is named for the period that the history lies in."""
    return any(pattern.search(words) for pattern in (_CALENDAR_NAME, _ELAPSED_NAME, _BATCH_NAME))


def _is_complete(distinct: np.ndarray) -> bool:
    return bool((np.diff(distinct) == 1).all())


def _is_whole_cycle(distinct: np.ndarray) -> bool:
    return distinct[0] in (0, 1) and len(distinct) in _CYCLE_LENGTHS and _is_complete(distinct)


def _go_up_in_steps(distinct: np.ndarray) -> bool:
    """Whether most values are about one step from the next, as periods are and arbitrary codes are not."""
    gaps = np.diff(distinct)
    return bool(np.median(gaps) <= 2 * gaps.min())


def _jump_in_size(numbers: np.ndarray) -> bool:
    """Whether most values have over twice or under half the rows of the next, as arbitrary codes may have."""
    _, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    steps = np.abs(np.diff(np.log2(counts[1:-1])))  # the first period and the last may be incomplete
    return len(steps) >= 4 and bool(np.median(steps) > 1)


def _are_numbered_periods(distinct: np.ndarray) -> bool:
    """Whether these are months or weeks in a row, written as 202612 and 202701 are."""
    if not len(distinct) or distinct[0] < 200_001 or not 201_001 <= distinct[-1] <= 209_953:
        return False
    year, period = np.divmod(distinct, 100)
    begins_next_year = (np.diff(year) == 1) & (period[1:] == 1)
    in_a_row = (np.diff(distinct) == 1) | begins_next_year
    return bool(np.isin(period, np.arange(1, 54)).all() and in_a_row.all())


def _could_be_ticks(numbers: np.ndarray, distinct: np.ndarray) -> bool:
    """Whether the numbers are whole, start from zero, or go up by one fixed step a row."""
    starts_from_zero = abs(distinct[0]) < distinct[-1] / 100
    if starts_from_zero or (distinct == np.floor(distinct)).all():
        return True
    steps = np.diff(np.sort(numbers[np.isfinite(numbers)]))
    usual_step = np.median(steps)
    return bool(usual_step > 0 and np.isclose(steps, usual_step, rtol=0.01).mean() > 0.9)


def _bunches(numbers: np.ndarray) -> bool:
    """Whether the numbers crowd around a usual value and thin out from there, as measurements do."""
    low, lower_quartile, upper_quartile, high = np.quantile(numbers, [0.01, 0.25, 0.75, 0.99])
    return bool(upper_quartile - lower_quartile < 0.35 * (high - low))  # 0.5 if uniform, 0.3 if normal


def _unevenness(ordered: np.ndarray) -> float:
    """The furthest that sorted numbers stray from a straight line, as a share of their range."""
    scaled = ordered / np.abs(ordered).max()  # so that no difference overflows
    line = np.linspace(scaled[0], scaled[-1], len(scaled))
    return float(np.abs(scaled - line).max() / np.ptp(scaled))


def _in_time_order(values: np.ndarray, seconds: np.ndarray) -> np.ndarray | None:
    """The values sorted by time and then by size. None if they or the times vary too little to show a relation."""
    present = np.isfinite(values) & np.isfinite(seconds)
    values = values[present]
    seconds = seconds[present]
    if len(values) < _LEAST_ROWS or _commonest_share(values) > 0.8 or _commonest_share(seconds) > 0.6:
        return None
    first, last = np.quantile(seconds, [0.05, 0.95])
    return None if last - first > _LONGEST_SPAN else values[np.lexsort((values, seconds))]


def _commonest_share(values: np.ndarray) -> float:
    return pc.mode(pa.array(values))[0]["count"].as_py() / len(values)


def _copies_the_calendar(numbers: np.ndarray, distinct: np.ndarray, seconds: np.ndarray) -> bool:
    """Whether the numbers are the year of these times, or their month or quarter with some yet to come."""
    if len(distinct) > 12 or (len(distinct) == 1 and distinct[0] <= 12):  # a constant 1 in January proves nothing
        return False
    present = np.isfinite(numbers) & np.isfinite(seconds)
    if present.sum() < _LEAST_ROWS:
        return False
    months_since_1970 = seconds[present].astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    year = 1970 + months_since_1970 // 12
    month = 1 + months_since_1970 % 12
    parts = [year, 100 * year + month]
    if len(distinct) < 12:
        parts.append(month)
    if len(distinct) < 4:
        parts.append((month + 2) // 3)
    agreeing = [numbers[present] == part for part in parts]
    # Every value must agree: a count that is nearly always 1 agrees with January in nearly every row.
    return any(same.mean() > 0.95 and np.isin(distinct, numbers[present][same]).all() for same in agreeing)


def _counts_days(numbers: np.ndarray, seconds: np.ndarray) -> bool:
    """Whether whole numbers go up by one a day, give or take a few days, as the day of a settlement does."""
    present = np.isfinite(numbers) & np.isfinite(seconds)
    numbers = numbers[present]
    days = seconds[present] // DAY
    if len(numbers) < _LEAST_ROWS or (numbers != np.floor(numbers)).any():
        return False
    span = np.ptp(np.quantile(days, [0.05, 0.95]))
    jitter = np.ptp(np.quantile(numbers - days, [0.05, 0.95]))
    return bool(jitter < span / 3 and span * DAY < _LONGEST_SPAN)


def _rises_with(numbers: np.ndarray, seconds: np.ndarray) -> bool:
    """Whether sorting the rows by time sorts the numbers too, but for a few rows and a little jitter."""
    in_time_order = _in_time_order(numbers, seconds)
    if in_time_order is None:
        return False
    ordered = np.sort(in_time_order)
    slack = 1 + len(ordered) // 200  # any more, and a measurement with a trend would pass
    places = np.arange(len(ordered))
    lowest = ordered[np.maximum(places - slack, 0)]
    highest = ordered[np.minimum(places + slack, len(ordered) - 1)]
    return bool(np.mean((in_time_order >= lowest) & (in_time_order <= highest)) > 0.95)


def _follow_each_other(codes: np.ndarray, seconds: np.ndarray) -> bool:
    """Whether each value has a stretch of time to itself, and far more rows than a card or a customer would."""
    in_time_order = _in_time_order(codes, seconds)
    if in_time_order is None:
        return False
    distinct = len(np.unique(in_time_order))
    stretches = 1 + np.count_nonzero(np.diff(in_time_order))
    return stretches == distinct and len(in_time_order) >= _LEAST_ROWS * distinct
