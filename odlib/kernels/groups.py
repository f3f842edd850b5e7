"""Loops over rows that are grouped by entity, and within each group in the order of their times.

`bounds` holds each group's first row, and then the number of rows. `firsts` holds, for each row, its group's first.
"""

import numpy as np

from odlib.kernels.hashing import NO_KEY
from odlib.kernels.lanes import inlined, kernel

_FEW = 32  # rows, up to which an insertion sort is the quicker


@kernel
def find_keys(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each key's position in `known`, or -1. Those are hashes in rising order, so each lies near where it should."""
    found = np.full(len(keys), -1, np.int32)
    if not len(known):
        return found
    low, high = known[0], known[-1]
    shift = 0
    while (high - low) >> shift > 4 * len(known):
        shift += 1
    nearest = np.zeros(((high - low) >> shift) + 1, np.int32)
    for place in range(len(known) - 1, -1, -1):
        nearest[(known[place] - low) >> shift] = place
    for row, key in enumerate(keys):
        if low <= key <= high:
            slot = (key - low) >> shift
            place = nearest[slot]
            while known[place] < key and (known[place] - low) >> shift == slot:
                place += 1
            found[row] = place if known[place] == key else -1
    return found


@inlined
def _sort_stably(rows: np.ndarray, values: np.ndarray) -> None:
    """Order some row numbers by their rows' values."""
    if len(rows) > _FEW:
        rows[:] = rows[np.argsort(values[rows], kind="mergesort")]
        return
    for last in range(1, len(rows)):
        row, place = rows[last], last
        while place and values[rows[place - 1]] > values[row]:
            rows[place] = rows[place - 1]
            place -= 1
        rows[place] = row


@kernel
def order_by_group(groups: np.ndarray, count: int, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows by group and time, and the bounds. Ties keep their order, and rows of the group -1 are left out."""
    bounds = np.zeros(count + 1, np.int32)
    for group in groups:
        bounds[group + 1] += 1
    bounds[0] = 0
    for group in range(count):
        bounds[group + 1] += bounds[group]
    order = np.empty(bounds[-1], np.intp)
    free = bounds[:-1].copy()
    latest = np.full(count, -np.inf)
    is_unsorted = np.zeros(count, np.bool_)
    for row, group in enumerate(groups):
        if group >= 0:
            order[free[group]] = row
            free[group] += 1
            is_unsorted[group] |= times[row] < latest[group]
            latest[group] = times[row]
    for group in np.flatnonzero(is_unsorted):
        _sort_stably(order[bounds[group] : bounds[group + 1]], times)
    return order, bounds


@kernel
def find_copies(firsts: np.ndarray, times: np.ndarray, identities: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """For each row, the row of a later source that it is a copy of, or -1. Ties are in the order of their sources.

    Equal rows within a source are separate events. So of n equal rows in one source and m in another, max(n, m) stay.
    """
    originals = np.full(len(times), -1, np.int32)
    rows = np.arange(len(times))
    kept = np.empty(len(times), np.int32)
    stop = 0
    while stop < len(times):
        start = stop
        while stop < len(times) and firsts[stop] == firsts[start] and times[stop] == times[start]:
            stop += 1
        if sources[start] == sources[stop - 1]:
            continue
        _sort_stably(rows[start:stop], identities)
        kept_count = seen_in_source = 0
        for place in range(stop - 1, start - 1, -1):
            row, later = rows[place], rows[min(place + 1, stop - 1)]
            if identities[row] != identities[later]:
                kept_count = seen_in_source = 0
            elif sources[row] != sources[later]:
                seen_in_source = 0
            if seen_in_source < kept_count:
                originals[row] = kept[seen_in_source]
            else:
                kept[kept_count] = row
                kept_count += 1
            seen_in_source += 1
    return originals


@kernel
def first_rows_since(firsts: np.ndarray, times: np.ndarray, rows: np.ndarray, age: float, or_at: bool) -> np.ndarray:
    """For each of these rising rows, the first of its group that is less than `age` older, `or_at` just that much."""
    found = np.empty(len(rows), np.intp)
    place = firsts[rows[0]] + np.searchsorted(times[firsts[rows[0]] : rows[0]], times[rows[0]] - age)
    for n, row in enumerate(rows):
        moment = times[row] - age
        place = max(place, firsts[row])
        while place < row and (times[place] < moment or (times[place] == moment and not or_at)):
            place += 1
        found[n] = place
    return found


@kernel
def same_level_rows(bounds: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the previous and the next row of its group that have its level.

    Where there is none they are -1 and the number of rows, and for an empty level the other way round.
    """
    previous = np.full(len(levels), -1, np.int32)
    following = np.full(len(levels), len(levels), np.int32)
    latest = np.full(4 * np.diff(bounds).max(), -1, np.int32)  # a hash table, in which earlier groups' rows are stale
    for group in range(len(bounds) - 1):
        first, stop = bounds[group], bounds[group + 1]
        mask = 1
        while mask + 1 < 2 * (stop - first):
            mask = 2 * mask + 1
        for row in range(first, stop):
            if levels[row] == NO_KEY:
                previous[row], following[row] = len(levels), -1
                continue
            slot = levels[row] & mask
            while latest[slot] >= first and levels[latest[slot]] != levels[row]:
                slot = (slot + 1) & mask
            if latest[slot] >= first:
                previous[row] = latest[slot]
                following[latest[slot]] = row
            latest[slot] = row
    return previous, following


@kernel
def count_levels(previous: np.ndarray, following: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The distinct levels in each stretch of rows. Neither the starts nor the stops ever fall."""
    counts = np.empty(len(starts), np.int32)
    start = stop = count = 0
    for n in range(len(starts)):
        if starts[n] >= stop:
            start = stop = starts[n]
            count = 0
        while stop < stops[n]:
            count += previous[stop] < start
            stop += 1
        while start < starts[n]:
            count -= following[start] >= stop
            start += 1
        counts[n] = count
    return counts


@kernel
def highest_values(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Of each stretch of rows, or NaN if it has no value. Neither the starts nor the stops ever fall."""
    found = np.full(len(starts), np.nan)
    candidates = np.empty(len(values), np.int32)  # from `first` to `end`: rows that no later one has passed
    first = end = stop = 0
    for n in range(len(starts)):
        for row in range(max(stop, starts[n]), stops[n]):
            if values[row] == values[row]:
                while end > first and values[candidates[end - 1]] <= values[row]:
                    end -= 1
                candidates[end] = row
                end += 1
        stop = stops[n]
        while first < end and candidates[first] < starts[n]:
            first += 1
        if first < end:
            found[n] = values[candidates[first]]
    return found


@kernel
def before_ties(previous: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each row's `previous`, followed back past the rows that have the same time."""
    earlier = previous.copy()
    for row, other in enumerate(previous):
        if 0 <= other < row and times[other] == times[row]:
            earlier[row] = earlier[other]
    return earlier


@kernel
def medians_and_spreads(bounds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(3, groups): how many values are not NaN, their median, and their median distance from it."""
    found = np.zeros((3, len(bounds) - 1), np.float32)
    for group in range(len(bounds) - 1):
        own = values[bounds[group] : bounds[group + 1]]
        own = own[~np.isnan(own)]
        if len(own):
            median = np.median(own)
            found[0, group], found[1, group], found[2, group] = len(own), median, np.median(np.abs(own - median))
    return found
