"""How unlike the normal training rows a row is, whatever the method and whatever outliers it was shown."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from odlib.features.base import Examples
from odlib.kernels.byte_distances import ByteDistances
from odlib.kernels.centres import Centres
from odlib.kernels.curves import Curves
from odlib.kernels.excursions import ColumnScales
from odlib.kernels.tiles import Tiles, apply
from odlib.options import MethodOptions
from odlib.stats.sampling import in_proportion
from odlib.stats.scaling import column_scales, without_wild_rows

UNPRECEDENTED = 6.0  # the novelty of a row far beyond all normal ones
_BOUNDLESS = np.float32(1e15)  # the deviation of a feature that is ignored
_CENTRES = 96
_WIDE = 8  # features, from which rows lie so far from their centres that rounding the ranks does not show
_ROWS_PER_CENTRE = 40
_FOLDS = 4
_FIT_CELLS, _TAIL_CELLS = 1_000_000, 4_000_000
_QUANTILES = np.array([0, 0.005, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.995, 1])
_WILD, _ABSURD = 30.0, 1000.0  # standard deviations: the least and the most that a row needs to be unprecedented
# Of the normal rows above a level, the part that each measure may put there.
_DISTANCE_BLAME, _LENGTH_BLAME, _SPIKE_BLAME = 0.8, 0.1, 0.1


@dataclass(frozen=True)
class Novelty:
    """Minus log10 of the share of normal rows that are as strange: 2 is one row in 100, and 3 one in 1,000.

    The strangest of three measures counts: the distance to the nearest centre of the normal rows, with each value
    replaced by its rank; the length of the row's z-scores; and the spike, by which one z-score stands above the
    others. Past the training rows the scale rises to UNPRECEDENTED, and then by 1 for each factor of 10.
    """

    ranks: Curves
    centres: Centres
    scales: ColumnScales
    levels: Curves  # from each measure to novelty
    in_bytes: bool  # whether distances are measured between rounded ranks, which is quicker

    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions, ignored: np.ndarray | bool = False) -> Novelty:
        """`ignored` marks the features that it must not read."""
        rng = np.random.default_rng(options.seed)
        width = examples.x.shape[1]
        rows = examples.x[normal_sample(examples, rng, max(_TAIL_CELLS // width, 4000))]
        rows = without_wild_rows(np.where(ignored, np.float32(0), rows))
        few = rows[: np.clip(_FIT_CELLS // width, 2000, 16_000)]
        ranks = Curves.through(map(rank_curve, np.sort(few.T)))
        centres = _weighed_centres(apply(ranks, few), int(np.clip(len(few) // _ROWS_PER_CENTRE, 1, _CENTRES)), rng)
        in_bytes = width >= _WIDE
        distances = apply(_distance(ranks, centres, in_bytes), rows)[:, 0]
        if len(centres.points) > 1:
            distances[: len(few)] = _held_out_distances(few, ranks, len(centres.points), in_bytes, rng)

        # A row widens the deviations that it is part of, so each half is measured by the other.
        first_half = rows[: (len(rows) + 1) // 2]
        second_half = rows[len(rows) // 2 :]
        of_second = apply(column_scales(first_half).excursions, second_half)
        of_first = apply(column_scales(second_half).excursions, first_half)
        lengths, spikes = np.concatenate([of_second, of_first]).T

        # A table whose own rows spike past _WILD has tails so heavy that new rows will go much further.
        spike_limit = np.clip(_top(spikes) ** 2 / _WILD, _WILD, _ABSURD)
        levels = Curves.through(
            [
                _level_curve(distances, _past(distances, 0.5), _DISTANCE_BLAME),
                _level_curve(lengths, min(_past(lengths, 3), _ABSURD), _LENGTH_BLAME),
                _level_curve(spikes, spike_limit, _SPIKE_BLAME),
            ]
        )
        scales = column_scales(rows)
        deviations, reaches = (np.where(ignored, _BOUNDLESS, each) for each in (scales.deviations, scales.reaches))
        return cls(ranks, centres, replace(scales, deviations=deviations, reaches=reaches), levels, in_bytes)

    def __call__(self, x: Tiles) -> np.ndarray:
        """The novelty of each row of the tiles, padding included."""
        return self.levels.highest(self._distance(x), self.scales.excursions(x)).ravel()

    def of_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Of a (rows, features) matrix, a chunk at a time."""
        return apply(lambda x: self(x).reshape(len(x), 1, -1), matrix)[:, 0]

    @cached_property
    def _distance(self) -> Callable[[Tiles], Tiles]:
        return _distance(self.ranks, self.centres, self.in_bytes)


def _distance(ranks: Curves, centres: Centres, in_bytes: bool) -> Callable[[Tiles], Tiles]:
    """One column: the distance from a row's ranks to the nearest centre."""
    return ByteDistances.from_centres(ranks, centres) if in_bytes else partial(_exact_distance, ranks, centres)


def _exact_distance(ranks: Curves, centres: Centres, x: Tiles) -> Tiles:
    return centres.nearest(ranks(x))[:, :1].copy()


def normal_sample(examples: Examples, rng: np.random.Generator, most: int) -> np.ndarray:
    """The positions of a shuffled sample of the normal rows, each class at its share of the table."""
    normal = np.flatnonzero(examples.counts_as_normal)
    return rng.permutation(normal[in_proportion(examples.weights[normal], rng)])[:most]


def rank_curve(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots and their mid-ranks, from -0.5 to 0.5."""
    last = len(ordered) - 1
    knots = ordered[np.round(_QUANTILES * last).astype(int)]
    # The rank jumps at a long tie, so the values on both sides of one are knots too.
    tied = knots[1:][np.diff(knots) == 0]
    beside = np.concatenate([np.searchsorted(ordered, tied) - 1, np.searchsorted(ordered, tied, "right")])
    knots = np.union1d(knots, ordered[beside.clip(0, last)])
    mid_ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    return knots, mid_ranks / len(ordered) - 0.5


def _held_out_distances(
    rows: np.ndarray, ranks: Curves, count: int, in_bytes: bool, rng: np.random.Generator
) -> np.ndarray:
    """Each row's distance to centres that were fitted without it. It would draw one of them towards itself."""
    points = apply(ranks, rows)
    distances = np.empty(len(rows), np.float32)
    for fold in range(_FOLDS):
        is_held = np.arange(len(rows)) % _FOLDS == fold
        centres = _weighed_centres(points[~is_held], count, rng)
        distances[is_held] = apply(_distance(ranks, centres, in_bytes), rows[is_held])[:, 0]
    return distances


def _weighed_centres(points: np.ndarray, count: int, rng: np.random.Generator) -> Centres:
    """As in a PNN, a centre of few rows vouches for less than one of many."""
    centres = Centres.fit(points, count, rng)
    distances = apply(centres.nearest, points)[:, 0]
    return replace(centres, handicap=float(np.mean(np.square(distances, dtype=np.float64))))


def _top(measure: np.ndarray) -> float:
    """The value that one row in 10,000 exceeds, or else the second highest."""
    return float(np.quantile(measure, 1 - 1e-4, method="lower"))


def _past(measure: np.ndarray, margin: float) -> float:
    """A value that normal rows should all but never reach: their tail's length again, and a margin."""
    return 2 * _top(measure) - float(np.quantile(measure, 0.9, method="lower")) + margin


def _level_curve(measure: np.ndarray, limit: float, blame: float) -> tuple[np.ndarray, np.ndarray]:
    """Knots from a measure to novelty: by the normal rows as far as they reach, then UNPRECEDENTED at the limit."""
    ordered = np.sort(measure)
    shares = 10 ** -np.arange(0, np.log10(max(len(ordered) / 3, 1.1)), 0.25)
    knots = ordered[((1 - shares) * (len(ordered) - 1)).astype(int)]
    knots = knots[knots < limit / 1.1]
    levels = np.log10(blame / (1 - np.searchsorted(ordered, knots) / len(ordered))).clip(0)
    # Where the rows give out, the level rises slowly at first.
    last_knot = knots.max(initial=0)
    last_level = levels.max(initial=0)
    way = np.array([0.3, 0.6, 0.8, 0.9])  # to the limit
    decades = np.arange(0, 14, 0.5)
    return (
        np.r_[knots, 0, last_knot + way * (limit - last_knot), limit * 10**decades],
        np.r_[levels, 0, last_level + way**3 * (UNPRECEDENTED - last_level), UNPRECEDENTED + decades],
    )
