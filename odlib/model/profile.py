"""What training saw in each column and in the score, as counts that a night's rows can be counted like."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.features.categories import CategoryEncoder
from odlib.features.encoding import Encoding
from odlib.kernels.checks import check_array, check_that
from odlib.kernels.lanes import kernel
from odlib.model.decision import Predictions
from odlib.stats.sampling import in_proportion
from odlib.stats.scaling import RobustScale
from odlib.tables.cells import Levels
from odlib.tables.schema import Rows, Schema

_CUTS = np.array([0.01, *np.arange(1, 10) / 10, 0.99])
_HUGE = 1e150  # its square is still finite
_OWN_BINS, _COMMON_ROWS = 20, 20
_CELLS, _MOST_ROWS = 2_000_000, 50_000
UNSEEN_KEPT = 10
SCORE_BINS = 48


@dataclass(frozen=True)
class NumericProfile:
    """Numbers, counted in training's deciles and tails, and summed within training's range."""

    edges: np.ndarray  # a value on an edge falls in the bin below it
    low: float
    high: float
    mean: float
    deviation: float  # 0 for a constant
    counts: np.ndarray  # for each bin; then the sum of the steps from the mean, and of their squares
    steps: int = 256  # to a deviation: sums of whole steps are exact, and so the same in any order

    @classmethod
    def fit(cls, values: np.ndarray) -> NumericProfile:
        ordered = np.sort(values[~np.isnan(values)].astype(np.float64).clip(-_HUGE, _HUGE))
        if not len(ordered):
            return cls(np.empty(0), 0.0, 0.0, 0.0, 0.0, np.zeros(3, np.int64))
        scale = RobustScale.fit(ordered)
        margin = max(scale.deviation / 8, 1e-6 * abs(scale.high))
        edges = np.unique([scale.low - margin, *_cuts_between_values(ordered), scale.high + margin])
        low = float(scale.low - scale.deviation)
        high = float(scale.high + scale.deviation)
        mean = float(ordered.clip(scale.low, scale.high).mean())
        uncounted = cls(edges, low, high, mean, float(scale.deviation), np.empty(0))
        return replace(uncounted, counts=uncounted.count(ordered))

    def check(self) -> None:
        check_array(self.edges, np.float64, None)
        check_array(self.counts, np.int64, len(self.edges) + 3)
        check_that(self.bins(self.counts).min() >= 0 and 0 < self.steps <= 2**16, "a profile's count is out of range")

    def count(self, values: np.ndarray) -> np.ndarray:
        scale = self.steps / self.deviation if self.deviation else 0.0
        return _count(values.astype(np.float64), self.edges, self.low, self.high, self.mean, scale)

    def bins(self, counts: np.ndarray) -> np.ndarray:
        return counts[:-2]

    def moments(self, counts: np.ndarray) -> tuple[float, float]:
        """The mean and the variance, in training's deviations from training's mean."""
        mean, square = counts[-2:] / max(self.bins(counts).sum(), 1) / [self.steps, self.steps**2]
        return mean, square - mean**2


@dataclass(frozen=True)
class CategoricalProfile:
    """Levels: a bin for each common one, a few bins that the rare ones share, and a last one for unseen levels."""

    common: int  # how many of the encoder's levels have their own bin
    counts: np.ndarray
    shared_bins: int = 8

    @classmethod
    def fit(cls, encoder: CategoryEncoder, values: Levels, chosen: np.ndarray) -> CategoricalProfile:
        codes = encoder.codes(values)
        sizes = np.bincount(codes, minlength=len(encoder.levels) + 2)
        # Good and Turing's estimate: tomorrow's rows have a new level as often as today's have one of their own.
        codes = np.where(sizes[codes] == 1, np.maximum(codes, len(encoder.levels)), codes)[chosen]
        enough = sizes[:-2] >= (2 if len(encoder.levels) <= _OWN_BINS else _COMMON_ROWS)
        empty = cls(int(enough[:_OWN_BINS].sum()), np.empty(0))
        return replace(empty, counts=empty._gather(encoder, codes, np.ones(len(codes))))

    def check(self) -> None:
        check_that(self.common >= 0 and self.shared_bins > 0, "a profile has a setting out of range")
        check_array(self.counts, np.int64, self.common + self.shared_bins + 1)
        check_that(self.counts.min() >= 0, "a profile's count is out of range")

    def count(self, encoder: CategoryEncoder, values: Levels) -> tuple[np.ndarray, pa.Array]:
        """The counts, and the unseen levels."""
        sizes = np.bincount(values.codes + 1, minlength=len(values.names) + 1)[1:]
        codes = encoder.codes(Levels(np.arange(len(sizes)), values.names))
        return self._gather(encoder, codes, sizes), values.names.filter((codes == len(encoder.levels)) & (sizes > 0))

    def bins(self, counts: np.ndarray) -> np.ndarray:
        return counts

    def _gather(self, encoder: CategoryEncoder, codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The rows in each bin, given the rows that have each code."""
        unseen_code = len(encoder.levels)
        unseen_bin = self.common + self.shared_bins
        shared_bins = self.common + codes % self.shared_bins
        bins = np.select([codes < self.common, codes < unseen_code], [codes, shared_bins], unseen_bin)
        is_empty = codes > unseen_code
        return np.bincount(bins, sizes * ~is_empty, unseen_bin + 1).astype(np.int64)


@dataclass(frozen=True)
class ProfileCounts:
    """A night's rows, counted as the profile's were. Counts add up, in any order."""

    cells: np.ndarray  # each column's counts in turn, and last the score's
    unseen: dict[str, tuple[str, ...]]  # by column, the first unseen levels in alphabetical order

    def __add__(self, other: ProfileCounts) -> ProfileCounts:
        unseen = dict(self.unseen)
        for name, levels in other.unseen.items():
            both = {*levels, *unseen.get(name, ())}
            unseen[name] = tuple(sorted(both)[:UNSEEN_KEPT])
        return ProfileCounts(self.cells + other.cells, unseen)


@dataclass(frozen=True)
class Profile:
    columns: tuple[
        NumericProfile | CategoricalProfile | None, ...
    ]  # None for a timestamp: each night's are later than training's
    score: NumericProfile  # of training rows, by the finished model
    held_out: np.ndarray  # the same counts of the held-out scores
    span: tuple[float, float]  # the scores that a picture should show

    @classmethod
    def fit(
        cls,
        columns: tuple[NumericProfile | CategoricalProfile | None, ...],
        own: np.ndarray,
        held_out: Predictions,
        weights: np.ndarray,
    ) -> Profile:
        """`own` are the scores of a sample true to the table, and `weights` make the held-out rows stand for it."""
        score = NumericProfile.fit(own)
        usual = held_out.score[in_proportion(weights, 0, _MOST_ROWS)]
        high = held_out.score[held_out.is_outlier] if held_out.is_outlier.any() else usual
        span = float(np.quantile(usual, 0.01)), float(np.quantile(high, 0.95))
        return cls(columns, score, score.count(usual), span)

    def check(self) -> None:
        replace(self.score, counts=self.held_out).check()
        check_that(len(self.span) == 2, "the span of the scores lacks an end")

    def score_nearest(self, counts: np.ndarray) -> NumericProfile:
        """The scores to compare a night's with: the nearest to them that lie between training's two sets.

        Neither set is quite like those of new rows. The model knows its training rows, and the held-out ones were
        scored by parts of it.
        """
        score = self.score

        def rows_in(counts: np.ndarray) -> int:
            return max(score.bins(counts).sum(), 1)

        def per_row(counts: np.ndarray) -> np.ndarray:
            """The share of rows up to each bin, and the two moments."""
            return np.append(score.bins(counts).cumsum(), counts[-2:]) / rows_in(counts)

        own = per_row(score.counts)
        held_out = per_row(self.held_out)
        nearest = per_row(counts).clip(np.minimum(own, held_out), np.maximum(own, held_out))
        nearest *= min(rows_in(score.counts), rows_in(self.held_out))
        bins = np.diff(nearest[:-2].round(), prepend=0)
        return replace(score, counts=np.append(bins, nearest[-2:]))

    def score_edges(self, threshold: float) -> np.ndarray:
        """Equal bins for a picture of scores, with the threshold on an edge. The outer two take all beyond them."""
        low = min(self.span[0], threshold)
        high = max(self.span[1], threshold)
        step = (high - low or 1.0) / (SCORE_BINS - 10)
        return threshold + step * (np.arange(SCORE_BINS + 1) - np.ceil((threshold - low) / step) - 3)

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum([len(each.counts) if each else 0 for each in (*self.columns, self.score)])

    @property
    def zero_counts(self) -> ProfileCounts:
        return ProfileCounts(np.zeros(self._ends[-1], np.int64), {})

    def count(
        self, names: Sequence[str], encoding: Encoding, rows: Rows, score: np.ndarray, drawn: np.ndarray | slice
    ) -> ProfileCounts:
        """Levels are counted in all the rows, and numbers in the drawn ones."""
        cells = []
        unseen = {}
        for name, column in zip(names, self.columns, strict=True):
            values = rows.values[name]
            encoder = encoding.by_name.get(name)
            if (
                isinstance(column, CategoricalProfile)
                and isinstance(encoder, CategoryEncoder)
                and isinstance(values, Levels)
            ):
                counts, levels = column.count(encoder, values)
                cells.append(counts)
                if len(levels):
                    unseen[name] = tuple(pc.unique(levels).sort()[:UNSEEN_KEPT].to_pylist())
            elif isinstance(column, NumericProfile):
                cells.append(column.count(np.asarray(values[drawn])))
        return ProfileCounts(np.concatenate([*cells, self.score.count(score[drawn])]), unseen)

    def split(self, counts: ProfileCounts) -> list[np.ndarray]:
        """Each column's counts, and last the score's."""
        return np.split(counts.cells, self._ends[:-1])


def profile_columns(
    rows: Rows, weights: np.ndarray, schema: Schema, encoding: Encoding
) -> tuple[NumericProfile | CategoricalProfile | None, ...]:
    """Training keeps more than their share of the rare classes. The profile takes them as the table has them."""
    chosen = in_proportion(weights, 0, min(max(_CELLS // len(schema.features), 5000), _MOST_ROWS))

    def fit(kind: str, encoder: object, values: np.ndarray | Levels) -> NumericProfile | CategoricalProfile | None:
        if isinstance(values, Levels):
            return CategoricalProfile.fit(encoder, values, chosen) if isinstance(encoder, CategoryEncoder) else None
        return None if kind == "timestamp" else NumericProfile.fit(values[chosen])

    return tuple(fit(each.kind, encoding.by_name.get(each.name), rows.values[each.name]) for each in schema.features)


def _cuts_between_values(ordered: np.ndarray) -> np.ndarray:
    """The nearest to each of _CUTS. They lie between values, so that no rounding moves a value across."""
    rises = np.flatnonzero(np.diff(ordered)) + 1
    if not len(rises):
        return np.empty(0)
    wanted = _CUTS * len(ordered)
    after = np.searchsorted(rises, wanted).clip(max=len(rises) - 1)
    below = rises[(after - 1).clip(0)]
    above = rises[after]
    nearest = np.where(wanted - below < above - wanted, below, above)
    return (ordered[nearest - 1] + ordered[nearest]) / 2


@kernel
def _count(values: np.ndarray, edges: np.ndarray, low: float, high: float, mean: float, scale: float) -> np.ndarray:
    counts = np.zeros(len(edges) + 3, np.int64)
    for start in range(0, len(values), 2048):
        block = values[start : start + 2048]  # read once for each edge, so it has to stay in cache
        present = total = squares = 0
        for row in range(len(block)):
            value = block[row]
            step = int(np.rint((min(max(value, low), high) - mean) * scale if value == value else 0.0))
            present, total, squares = present + (value == value), total + step, squares + step * step
        counts[0] += present
        counts[-2] += total
        counts[-1] += squares
        for n in range(len(edges)):
            above, edge = 0, edges[n]
            for row in range(len(block)):
                above += block[row] > edge
            counts[n] -= above
            counts[n + 1] += above
    return counts
