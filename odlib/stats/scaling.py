"""The centre and spread of a column whose history may hold placeholders such as -9999, and plain garbage."""

from dataclasses import dataclass

import numpy as np

from odlib.kernels.excursions import ColumnScales

_GAP = 5  # times the span of the values inside it: what lies beyond so wide a gap is wild
_ABSURD_GAP = 1000  # the same beside a constant, in times its size
_ENCODED_GAP = 12  # units of the encoding. The features of rare levels leave smaller gaps, and are not wild
_MOST_STRAYS = 0.05  # of the rows; more, of many values, are a second population
_PLACEHOLDERS = 3  # values on each side that may fill more rows than that
_DIRTY_ROWS = 5  # wild values that show a fault in their column
_RARE_SHARE = 0.005
_TAIL = 1000  # the core leaves out one row in so many at each end
_GAUSSIAN_REACH = 3.3  # the deviations that one Gaussian value in 1,000 exceeds
_BROKEN = 30  # reaches; a value beyond this widens the tail deviation no further
_STEP = 6  # the most deviations that a column's usual step away from its median may be


@dataclass(frozen=True)
class RobustScale:
    """No field depends on wild values. All three spreads are about 1 for a standard Gaussian, and 0 for a constant."""

    tame: np.ndarray  # the values that are not wild, in rising order
    median: float
    low: float  # the ends of the core
    high: float
    deviation: float  # with the tails drawn in to the core
    reach: float  # from the distance that one row in 1,000 exceeds
    tail_deviation: float  # with the tails

    @classmethod
    def fit(cls, values: np.ndarray, least_gap: float = 0.0) -> RobustScale:
        """From at least one value, none of them NaN. No value beyond a gap under `least_gap` is wild."""
        tame = _tame(np.sort(values).astype(np.float64), least_gap)
        median = tame[len(tame) // 2]
        if tame[0] == tame[-1]:
            return cls(tame, median, median, median, 0.0, 0.0, 0.0)
        tail = max(len(tame) // _TAIL, int(len(tame) > 20))
        if tame[tail] == tame[-1 - tail]:  # the tails are all that varies
            tail = 0
        low = tame[tail]
        high = tame[-1 - tail]
        unit = max(-low, high)  # squares must not overflow
        deviation = (tame.clip(low, high) / unit).std()

        with np.errstate(over="ignore"):
            distances = np.abs(tame / unit - median / unit)
        far = max(len(tame) - 1 - max(len(tame) // _TAIL, 1), 0)
        reach = np.partition(distances, far)[far] / _GAUSSIAN_REACH
        distances = distances.clip(max=_BROKEN * max(reach, deviation))
        # In a column that is nearly always the same, any other value would stand hundreds of deviations out.
        usual_step = distances.sum() / max(np.count_nonzero(distances), 1)
        tail_deviation = max(np.sqrt(np.square(distances).mean()), usual_step / _STEP)
        return cls(tame, median, low, high, deviation * unit, reach * unit, tail_deviation * unit)


def column_scales(rows: np.ndarray) -> ColumnScales:
    """Of encoded rows. No spread is below the unit of the encoding."""
    scales = [RobustScale.fit(column, _ENCODED_GAP) for column in np.ascontiguousarray(rows.T)]
    medians = np.array([scale.median for scale in scales], np.float32)
    deviations = np.array([max(scale.tail_deviation, 1) for scale in scales], np.float32)
    reaches = np.array([scale.reach for scale in scales], np.float32)
    return ColumnScales(medians, deviations, np.maximum(reaches, deviations))


def without_wild_rows(rows: np.ndarray) -> np.ndarray:
    """The encoded rows that hold no garbage.

    Where many columns each have a wild value or two, such values are ordinary for the table, and their rows stay.
    """
    in_dirty_column = np.zeros(len(rows), bool)
    in_other_column = np.zeros(len(rows), bool)
    for column in np.ascontiguousarray(rows.T):
        tame = _tame(np.sort(column), _ENCODED_GAP)
        is_wild = (column < tame[0]) | (column > tame[-1])
        if is_wild.sum() >= _DIRTY_ROWS:
            in_dirty_column |= is_wild
        else:
            in_other_column |= is_wild
    is_rare = in_other_column.sum() < max(_DIRTY_ROWS, _RARE_SHARE * len(rows))
    dropped = in_dirty_column | (in_other_column & is_rare)
    return rows[~dropped] if 0 < dropped.mean() < 0.5 else rows


def _tame(ordered: np.ndarray, least_gap: float) -> np.ndarray:
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    distinct = ordered[firsts] / 2  # halved, so that differences cannot overflow
    counts = np.diff(firsts, append=len(ordered))
    above = _wild_rows_above(distinct, counts, least_gap / 2)
    below = _wild_rows_above(-distinct[::-1], counts[::-1], least_gap / 2)
    return ordered[below : len(ordered) - above]


def _wild_rows_above(distinct: np.ndarray, counts: np.ndarray, least_gap: float) -> int:
    """How many of the highest rows lie beyond a wide gap."""
    rows_up_to = counts.cumsum()
    rows = rows_up_to[-1]
    gaps = np.diff(distinct)
    # From the lower quartile of the values inside each gap, since the lowest may be wild too.
    spans = distinct[:-1] - distinct[np.arange(len(gaps)) // 4]
    is_absurd = gaps / _ABSURD_GAP > np.maximum(np.abs(distinct[:-1]), 0.5)
    is_wide = np.where(spans > 0, gaps / _GAP > spans, is_absurd) & (gaps > least_gap)
    for gap in np.flatnonzero(is_wide):
        beyond = rows - rows_up_to[gap]
        strays = np.sort(counts[gap + 1 :])[:-_PLACEHOLDERS].sum()
        # A mostly constant column shows its scale only in the few rows that differ, however far they go.
        varying = rows_up_to[gap] - counts[: gap + 1].max()
        if strays <= _MOST_STRAYS * rows and varying >= 2 * beyond:
            return int(beyond)
        if not strays and beyond < rows / 2 and (is_absurd[gap] or varying >= beyond):
            return int(beyond)
    return 0
