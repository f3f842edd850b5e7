"""How unlike the normal training rows a row is, whatever the method and whatever outliers it was shown."""

from dataclasses import dataclass

import numpy as np

from odlib.detectors.shards import in_proportion
from odlib.kernels.centres import Centres
from odlib.kernels.curves import Curves
from odlib.kernels.lanes import fma, kernel, load, maximum, minimum, splat, sqrt, store
from odlib.kernels.tiles import Tiles, empty_tiles
from odlib.options import MethodOptions
from odlib.parts import Examples, apply

UNPRECEDENTED = 6.0  # the novelty of a row far beyond all normal ones
_CENTRES = 96
_ROWS_PER_CENTRE = 40  # with fewer, the training rows would look much more familiar than new ones
_FIT_CELLS, _TAIL_CELLS = 1_000_000, 4_000_000
_QUANTILES = np.array([0, 0.005, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.995, 1])
_WILD = 25.0  # standard deviations
_SHARED = 0.8  # heavy tails tend to show in several columns at once, and a broken value in one
_BLAME = (0.8, 0.1, 0.1)  # of the normal rows above a level, the part that each measure may put there


@dataclass(frozen=True)
class Novelty:
    """Minus log10 of the share of normal rows that are as strange: 2 is one row in 100, and 3 one in 1,000.

    The strangest of three measures counts: the distance to the nearest centre of the normal rows, with each value
    replaced by its rank; the length of the row's z-scores; and the spike, by which one z-score stands above the
    others. Past the training rows the scale rises to UNPRECEDENTED, and then by 1 for each factor of 10.
    """

    ranks: Curves
    centres: Centres
    means: np.ndarray
    deviations: np.ndarray
    levels: Curves  # from each measure to novelty

    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions) -> "Novelty":
        rng = np.random.default_rng(options.seed)
        rows = normal_rows(examples, rng, max(_TAIL_CELLS // examples.x.shape[1], 4000))
        few = rows[: np.clip(_FIT_CELLS // rows.shape[1], 2000, 16_000)]
        ranks = Curves.through(map(rank_curve, np.sort(few.T)))
        centres = Centres.fit(apply(ranks, few), int(np.clip(len(few) // _ROWS_PER_CENTRE, 1, _CENTRES)), rng)
        distances = apply(lambda x: centres.nearest(ranks(x)), rows)[:, 0]
        # A row widens the deviations that it is part of, so each half is measured by the other.
        one, other = rows[: (len(rows) + 1) // 2], rows[len(rows) // 2 :]
        lengths, spikes = np.concatenate([_excursions_among(one, other), _excursions_among(other, one)]).T
        rare = max(1 - max(1e-4, 1 / len(rows)), 0.9)
        limits = _past(distances, rare, 0.5), _past(lengths, rare, 3), max(_WILD, np.quantile(spikes, rare))
        levels = Curves.through(map(_level_curve, (distances, lengths, spikes), limits, _BLAME))
        return cls(ranks, centres, *_moments(rows), levels)

    def __call__(self, x: Tiles) -> np.ndarray:
        """The novelty of each row of the tiles, padding included."""
        measures = empty_tiles(len(x), 3)
        measures[:, 0] = self.centres.nearest(self.ranks(x))[:, 0]
        measures[:, 1:] = _excursions(x, self.means, self.deviations)
        return self.levels(measures).max(axis=1).ravel()


def normal_rows(examples: Examples, rng: np.random.Generator, most: int) -> np.ndarray:
    """A shuffled sample of the normal rows, each class at its share of the table."""
    normal = np.flatnonzero(examples.counts_as_normal)
    return examples.x[rng.permutation(normal[in_proportion(examples.weights[normal], rng)])[:most]]


def rank_curve(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots and their mid-ranks, from -0.5 to 0.5."""
    last = len(ordered) - 1
    knots = ordered[np.round(_QUANTILES * last).astype(int)]
    # The rank jumps at a long tie, so the values on both sides of one are knots too.
    tied = knots[1:][np.diff(knots) == 0]
    beside = np.concatenate([np.searchsorted(ordered, tied) - 1, np.searchsorted(ordered, tied, "right")])
    knots = np.union1d(knots, ordered[beside.clip(0, last)])
    return knots, (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / (2 * last + 2) - 0.5


def _past(measure: np.ndarray, rare: float, margin: float) -> float:
    """A value that normal rows should all but never reach: their tail's length again, and a margin."""
    low, high = np.quantile(measure, [0.9, rare])
    return 2 * high - low + margin


def _level_curve(measure: np.ndarray, limit: float, blame: float) -> tuple[np.ndarray, np.ndarray]:
    """Knots from a measure to novelty: by the normal rows as far as they reach, then UNPRECEDENTED at the limit."""
    ordered = np.sort(measure)
    shares = 10 ** -np.arange(0, np.log10(max(len(ordered) / 3, 1.1)), 0.25)
    knots = ordered[((1 - shares) * (len(ordered) - 1)).astype(int)]
    knots = knots[knots < limit / 1.1]
    levels = np.log10(blame / (1 - np.searchsorted(ordered, knots) / len(ordered))).clip(0)
    # Where the rows give out, the level rises slowly at first.
    last_knot, last_level, way = knots.max(initial=0), levels.max(initial=0), np.array([0.25, 0.5, 0.75])
    decades = np.arange(0, 14, 0.5)
    return (
        np.r_[knots, 0, last_knot + way * (limit - last_knot), limit * 10**decades],
        np.r_[levels, 0, last_level + way**1.5 * (UNPRECEDENTED - last_level), UNPRECEDENTED + decades],
    )


def _moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and standard deviations. No deviation is below the unit that the encoding gave its column."""
    means = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = rows - means
    return means, np.maximum(np.sqrt(np.einsum("rc,rc->c", centred, centred) / len(rows)), np.float32(1))


def _excursions_among(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    means, deviations = _moments(others)
    return apply(lambda x: _excursions(x, means, deviations), rows)


def _excursions(x: Tiles, means: np.ndarray, deviations: np.ndarray) -> Tiles:
    """Two columns: the length of each row's z-scores, and the largest of them less most of the second largest."""
    out = empty_tiles(len(x), 2)
    _measure_excursions(x, means, 1 / deviations, out)
    return out


@kernel
def _measure_excursions(x: Tiles, means: np.ndarray, factors: np.ndarray, out: Tiles) -> None:
    columns = len(means)
    for tile in range(len(x)):
        total, first, second = splat(0.0), splat(0.0), splat(0.0)
        for column in range(columns):
            z = abs(load(x, tile * columns + column) - means[column]) * factors[column]
            total, first, second = fma(z, z, total), maximum(first, z), maximum(second, minimum(first, z))
        store(out, 2 * tile, sqrt(total))
        store(out, 2 * tile + 1, fma(second, -_SHARED, first))
