"""Expectations that training draws from its rows: how often a column has a value, its range, and its levels.

They only ever warn, and are loose enough to stay quiet on an ordinary night. They are there for a broken feed, such as
cents for dollars or a new code for "no value". Drift reports the smaller changes.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from odlib.tables.schema import Schema
from odlib.validation.generated_rules import BETWEEN, IN_SET, NOT_NULL, count_failures
from odlib.validation.row_sample import RowSample
from odlib.validation.rules import Rule

_FEWEST_VALUES = 100  # to learn anything from
_TAIL = 0.005  # the share of values at each end that does not count towards a range
_MARGIN = 3  # a range is widened on each side by so many times its own width
_COUNTER_MARGIN = 100  # the same above a column that may be a counter
_LEAST_TREND = 0.4  # in deviations. A column that creeps by less stays within the margin.
_MOST_LEVELS = 50
_COMMON_LEVEL = 25  # rows: chance hardly ever keeps so many out of a third of the table
_MOST_MISSING = 0.7  # a column that is emptier than this gets no rule on its nulls
# A night may fail a rule in twice the share of rows that training did, and in this share more.
_ALLOWANCE = {NOT_NULL: 0.05, BETWEEN: 0.01, IN_SET: 0.01}


def learn_rules(sample: RowSample | None, schema: Schema) -> tuple[dict[str, Any], ...]:
    if sample is None or sample.rows < _FEWEST_VALUES:
        return ()
    candidates = [Rule({"type": name, "kwargs": arguments}) for name, arguments in _candidates(sample, schema)]
    learned = []
    for rule, counts in zip(candidates, count_failures(candidates, sample, schema), strict=True):
        failing = counts.failed / counts.considered
        passing = max(1 - 2 * failing - _ALLOWANCE[rule.type], (1 - failing) / 2)
        mostly = math.floor(round(100 * passing, 6)) / 100
        learned.append({"type": rule.type, "kwargs": rule.arguments | {"mostly": mostly}, "severity": "warning"})
    return tuple(learned)


def _candidates(sample: RowSample, schema: Schema) -> Iterator[tuple[str, dict[str, Any]]]:
    numbers = sample.numbers_by_name(schema)
    texts = sample.texts_by_name(schema)
    times = [numbers[column.name] for column in schema.features if column.kind == "timestamp"]
    # The orders in which the rows may have arisen: as they stand in the table, and by each of its first few times.
    orders = [np.arange(sample.rows), *(np.argsort(time, kind="stable") for time in times[:5])]
    for column in schema.features:
        name = column.name
        present = np.isfinite(numbers[name])
        if column.optional and present.mean() >= 1 - _MOST_MISSING:
            yield NOT_NULL, {"column": name}
        if present.sum() < _FEWEST_VALUES:
            continue
        rows_in_order = [order[present[order]] for order in orders]
        if column.kind == "number":
            bounds = _bounds([numbers[name][rows] for rows in rows_in_order])
            if bounds:
                yield BETWEEN, {"column": name, **bounds}
        elif column.kind == "category":
            levels = _levels([texts[name][rows] for rows in rows_in_order], name in sample.stored_as_text)
            if levels:
                yield IN_SET, {"column": name, "value_set": levels}


def _bounds(orderings: list[np.ndarray]) -> dict[str, float]:
    """From a column's values in each order. A column that moves on, as a counter does, gets no range."""
    values = orderings[0]
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest").tolist()
    trends = {_trend(ordered) for ordered in orderings}
    never_negative = low >= 0 and -1 not in trends
    width = high - low
    if trends != {0} or not 1e-150 < width < 1e150:
        return {"min_value": 0.0} if never_negative else {}

    # Shuffled rows hide a counter's trend. It still has whole values, and no tail that thins out towards its top.
    near_top = np.mean(values >= high - width / 4)
    may_be_counter = near_top >= 0.1 and np.array_equal(values, values.round())
    lowest = low - _MARGIN * width
    highest = high + (_COUNTER_MARGIN if may_be_counter else _MARGIN) * width
    places = -math.floor(math.log10(width))  # rounding there moves a bound by half the width at most
    lowest = 0.0 if may_be_counter and never_negative else round(lowest, places)
    return {"min_value": max(lowest, 0.0) if never_negative else lowest, "max_value": round(highest, places)}


def _trend(ordered: np.ndarray) -> int:
    """1 if the later half of the values lies clearly above the earlier, -1 if clearly below, and else 0."""
    sides = np.sign(ordered - np.median(ordered))
    earlier, later = np.array_split(sides, 2)
    change = later.mean() - earlier.mean()
    standard_error = 2 * sides.std() / math.sqrt(len(sides))
    least_change = max(4 * standard_error, _LEAST_TREND * sides.std())
    return int(np.sign(change)) if abs(change) > least_change else 0


def _levels(orderings: list[np.ndarray], stored_as_text: bool) -> list[Any]:
    """From a column's cells in each order. Keys, and levels that come and go as months do, get no list."""
    codes, levels = pd.factorize(orderings[0])
    seen_once = np.count_nonzero(np.bincount(codes) == 1)
    # Good and Turing's estimate: later rows have a new level as often as these have one of their own.
    if not 2 <= len(levels) <= _MOST_LEVELS or seen_once / len(codes) > _ALLOWANCE[IN_SET] / 4:
        return []
    if any(map(_levels_come_and_go, orderings)):
        return []
    if stored_as_text:
        return sorted(levels)
    numbers = pd.to_numeric(levels, errors="coerce")
    if np.isfinite(numbers).all():
        return np.unique(numbers).tolist()
    # Each format has its own way to write a boolean.
    return [] if any(level.lower() in ("true", "false") for level in levels) else sorted(levels)


def _levels_come_and_go(ordered: np.ndarray) -> bool:
    """Whether a common level is absent from the first or the last third of the rows."""
    codes, levels = pd.factorize(ordered)
    common = np.bincount(codes) >= min(_COMMON_LEVEL, len(codes) // len(levels))
    first, _, last = (np.bincount(third, minlength=len(levels)) for third in np.array_split(codes, 3))
    return bool(np.any(common & ((first == 0) | (last == 0))))
