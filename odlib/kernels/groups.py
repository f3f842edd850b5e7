"""Loops over rows that are grouped by entity, and within each group in the order of their times.

`bounds` holds each group's first row, and then the number of rows. `firsts` holds, for each row, its group's first.

Groups are mostly short, so the processor cannot foresee where a loop over one ends. The busiest loops therefore choose
by arithmetic. They index with unsigned numbers, which Numba need not check for counting from the end.
"""

import numpy as np
from numpy import uintp

from odlib.kernels.hashing import NO_KEY
from odlib.kernels.lanes import kernel

_FEW = 32  # rows, up to which a plain loop is the quicker


@kernel
def find_keys(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each key's position in `known`, or -1. Those are hashes in rising order, so each lies near where it should."""
    found = np.full(len(keys), -1, np.int32)
    if not len(known):
        return found
    low, high = known[0], known[-1]
    shift = 0
    while (high - low) >> shift > 8 * len(known):
        shift += 1
    # For each slot of hashes, the first known key in it or after it.
    nearest = np.zeros(((high - low) >> shift) + 2, np.uint32)
    for place in range(len(known)):
        nearest[uintp((known[place] - low) >> shift) + uintp(1)] = place + 1
    highest = np.uint32(0)
    for slot in range(len(nearest)):
        nearest[slot] = highest = max(highest, nearest[slot])

    for row in range(len(keys)):
        key = min(max(keys[row], low), high)
        at = uintp(nearest[uintp((key - low) >> shift)])
        at += uintp(known[at] < key)
        while known[at] < key:
            at += uintp(1)
        found[row] = (np.intp(at) + 1) * (known[at] == keys[row]) - 1
    return found


@kernel
def _sort_stably(rows: np.ndarray, values: np.ndarray) -> None:
    """Order some row numbers by their rows' values. NumPy's merge sort would take seconds to compile."""
    for first in range(0, len(rows), _FEW):
        for last in range(first + 1, min(first + _FEW, len(rows))):
            row, place = rows[last], last
            while place > first and values[rows[place - 1]] > values[row]:
                rows[place] = rows[place - 1]
                place -= 1
            rows[place] = row
    size = _FEW
    while size < len(rows):
        for middle in range(size, len(rows), 2 * size):
            left, right, stop = rows[middle - size : middle].copy(), middle, min(middle + size, len(rows))
            place = middle - size
            for row in left:
                while right < stop and values[rows[right]] < values[row]:
                    rows[place] = rows[right]
                    place += 1
                    right += 1
                rows[place] = row
                place += 1
        size *= 2


@kernel
def order_by_group(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows by group, and the bounds. Rows keep their order within a group. Those of the group -1 are left out."""
    rows = np.empty(len(groups), np.uint32)
    kept = 0
    for row in range(len(groups)):
        rows[uintp(kept)] = row
        kept += groups[row] >= 0
    bounds = np.zeros(count + 1, np.int32)
    for n in range(kept):
        bounds[uintp(groups[rows[n]] + 1)] += 1
    for group in range(count):
        bounds[group + 1] += bounds[group]
    order = np.empty(kept, np.intp)
    free = bounds.astype(np.uint32)
    for n in range(kept):
        own = uintp(groups[rows[n]])
        order[free[own]] = rows[n]
        free[own] += 1
    return order, bounds


@kernel
def order_by_time(order: np.ndarray, bounds: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort each group's share of `order` in place. Ties stay as they are. Gives the times in order, and `firsts`."""
    ordered = np.empty(len(order))
    firsts = np.empty(len(order), np.int32)
    for group in range(len(bounds) - 1):
        first, stop = uintp(bounds[group]), uintp(bounds[group + 1])
        latest = -np.inf
        is_unsorted = False
        for place in range(first, stop):
            time = times[uintp(order[place])]
            is_unsorted |= time < latest
            ordered[place] = latest = time
            firsts[place] = first
        if is_unsorted:
            _sort_stably(order[first:stop], times)
            for place in range(first, stop):
                ordered[place] = times[order[place]]
    return ordered, firsts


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
def first_rows_since(firsts: np.ndarray, times: np.ndarray, rows: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """For each of these rising rows, the first of its group that is not before a moment in the row's past."""
    found = np.empty(len(rows), np.intp)
    near = uintp(firsts[rows[0]] + np.searchsorted(times[firsts[rows[0]] : rows[0]], moments[0]))
    for n in range(len(rows)):
        row, moment = uintp(rows[n]), moments[n]
        near = max(near, uintp(firsts[row]))
        while times[min(near + uintp(31), row)] < moment:
            near += uintp(32)
        passed = uintp(0)
        for other in range(near, min(near + uintp(32), uintp(len(times)))):  # as a rule 32, which vectors take at once
            passed += uintp((times[other] < moment) & (other < row))
        found[n] = near + passed
    return found


@kernel
def ages_of(times: np.ndarray, events: np.ndarray, exists: np.ndarray, now: np.ndarray) -> np.ndarray:
    """How long before `now` each of these events was, or NaN where none `exists`."""
    ages = np.empty(len(events))
    for n in range(len(events)):
        age = now[n] - times[uintp(events[n] * exists[n])]
        ages[n] = age if exists[n] else np.nan
    return ages


@kernel
def running_totals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the whole numbers before each, and last of them all: how many are not NaN, their sum, and that of squares."""
    counts = np.empty(len(values) + 1, np.int32)
    sums = np.empty(len(values) + 1, np.int64)
    squares = np.empty(len(values) + 1, np.int64)
    counts[0] = sums[0] = squares[0] = count = total = total_square = 0
    for row in range(len(values)):
        is_known = values[row] == values[row]
        value = int(values[row]) if is_known else 0
        count += is_known
        total += value
        total_square += value * value
        counts[row + 1], sums[row + 1], squares[row + 1] = count, total, total_square
    return counts, sums, squares


@kernel
def differences(totals: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """From `running_totals`, the total of each stretch of rows."""
    found = np.empty(len(starts), totals.dtype)
    for n in range(len(starts)):
        found[n] = totals[uintp(stops[n])] - totals[uintp(starts[n])]
    return found


@kernel
def rows_with(labels: np.ndarray, label: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have this label, and then a 0. Also how many of them come before each row."""
    rows = np.empty(len(labels) + 1, np.int32)
    before = np.empty(len(labels), np.int32)
    count = 0
    for row in range(len(labels)):
        rows[uintp(count)] = row
        before[row] = count
        count += labels[row] == label
    rows[count] = 0
    return rows[: count + 1], before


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
        if stops[n] - starts[n] <= _FEW:
            highest = -np.inf
            for at in range(uintp(starts[n]), uintp(stops[n])):
                highest = values[at] if values[at] > highest else highest
            found[n] = highest if highest > -np.inf else np.nan
            continue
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
