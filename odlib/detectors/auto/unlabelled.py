"""The default detector for a table without labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.base import Detection, HeldOut, detect
from odlib.detectors.iforest import IsolationForest
from odlib.detectors.novelty import normal_sample
from odlib.features.base import Examples
from odlib.kernels.centres import Centres
from odlib.kernels.checks import check_that
from odlib.kernels.curves import Curves
from odlib.kernels.dense import Dense
from odlib.kernels.tiles import Tiles, apply, empty_tiles
from odlib.options import MethodOptions
from odlib.stats.pca import principal_components
from odlib.stats.scaling import column_scales, without_wild_rows

_WEIGHTS = np.array([0.75, 1.25, 1.5, 0.4])  # the two distances, the columns' rarity, the forest
_CENTRES = 128
_ROWS_PER_CENTRE = 16
_CORE = 0.9  # the share of the rows that places the centres; the rest may be outliers
_TREES = 32
_COMPONENTS = 2
_FIT_CELLS = 1_000_000
_STEPS = np.array([1, 2, 4, 8, 20, 100, 1e4])  # in standard deviations
_TAILS = np.array([0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.07, 0.15, 0.25, 0.37, 0.5])
_WINDOW = 0.4  # standard deviations to each side


@dataclass(frozen=True)
class UnlabelledDetector:
    """The weighted sum of views that fail on different tables, each scaled by its spread on the training rows.

    Distances see rows that combine ordinary values in an odd way. Rarity sees odd values among many idle columns. An
    isolation forest on the leading principal components sees groups that lie apart from the rest.

    With entities, one value far from its entity's usual one is enough, however ordinary the rest of the row is.
    """

    needs_labels: ClassVar[bool] = False

    squash: Curves
    centres: Centres
    rarity: Curves
    components: Dense
    forest: IsolationForest
    blend: Dense
    shares: tuple[float, float] = (0.03, 0.15)  # neighbourhoods for lone outliers, and for those that come in groups
    z_scores: Curves | None = None
    z_factor: float = 0.5  # three deviations then score about as the oddest row in a hundred does

    @classmethod
    def jobs(cls, examples: Examples, extractor: Any, options: MethodOptions) -> Sequence[Callable[[Examples], Any]]:
        return [partial(_fitted, seed=options.seed, trees=options.trees or _TREES)]

    @classmethod
    def merge(
        cls, results: Sequence[Any], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple["UnlabelledDetector", HeldOut]:
        (detector,) = results
        return detector, HeldOut(np.arange(len(examples.x)), detect(detector, extractor, examples.x))

    @property
    def highest_class(self) -> int:
        return -1

    def check(self) -> None:
        check_that(len(self.shares) == 2 and all(0 < share < 1 for share in self.shares), "a share is out of range")

    def views(self, x: Tiles) -> Tiles:
        """Four columns: the two distances, the columns' rarity and the forest's score."""
        squashed = self.squash(x)
        views = empty_tiles(len(x), 4)
        views[:, :2] = self.centres.distance_to_shares(squashed, self.shares)
        self.rarity(x).sum(axis=1, out=views[:, 2])
        views[:, 3] = self.forest.score(self.components(squashed)).reshape(views[:, 3].shape)
        return views

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        score = self.blend(self.views(x)).ravel()
        if self.z_scores is not None:
            # Near 0 deviations the floor lies below all scores, so that it ties no rows.
            deviations = self.z_scores(x).max(axis=1).ravel()
            score = np.maximum(score, np.minimum(self.z_factor * deviations, deviations - 1))
        return Detection(score)


def _fitted(examples: Examples, seed: int, trees: int) -> UnlabelledDetector:
    rng = np.random.default_rng(seed)
    most_rows = int(np.clip(_FIT_CELLS // examples.x.shape[1], 4000, 32_000))
    rows = without_wild_rows(examples.x[normal_sample(examples, rng, most_rows)])
    scales = column_scales(rows)
    squash = Curves.through(map(_squash_curve, scales.medians, scales.deviations))
    squashed = apply(squash, rows)
    centres = Centres.fit(squashed, int(np.clip(len(rows) // _ROWS_PER_CENTRE, 1, _CENTRES)), rng, _CORE)
    components = principal_components(centres.points, _COMPONENTS, centres.shares)
    forest = IsolationForest.grow(apply(components, squashed), seed, trees)
    sorted_columns = np.sort(rows.T).astype(np.float64)
    rarity = Curves.through(map(_rarity_curve, sorted_columns, scales.deviations))
    plain_sum = Dense.from_arrays(_WEIGHTS[None], np.zeros(1))
    unscaled = UnlabelledDetector(squash, centres, rarity, components, forest, plain_sum)

    views = apply(unscaled.views, rows).astype(np.float64)
    low, middle, high = np.quantile(views, [0.1, 0.5, 0.9], axis=0)
    spreads = np.maximum(high - low, views.std(axis=0)).clip(0.01)  # the floors are for tables of mostly equal rows
    weights = _WEIGHTS / _WEIGHTS.sum() / spreads
    blend = Dense.from_arrays(weights[None], np.array([-weights @ middle]))
    return replace(unscaled, blend=blend, z_scores=examples.z_scores)


def _squash_curve(median: float, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Standardise, and bend the tails so that one column cannot drown the others."""
    z = np.r_[-_STEPS, 0, _STEPS]
    return median + z * deviation, 2 * np.arcsinh(z / 2)


def _rarity_curve(ordered: np.ndarray, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Minus the log of the share of rows near a value, and half as much for the share in the tail beyond it."""
    count = len(ordered)
    knots = ordered[np.round(np.r_[_TAILS, 1 - _TAILS] * (count - 1)).astype(int)]
    knots = np.r_[knots, ordered[0] - deviation, ordered[-1] + deviation]

    def squashed(values: np.ndarray) -> np.ndarray:
        return 2 * np.arcsinh((values - ordered[count // 2]) / deviation / 2)

    rows_at = squashed(ordered)
    knots_at = squashed(knots)
    near = np.searchsorted(rows_at, knots_at + _WINDOW) - np.searchsorted(rows_at, knots_at - _WINDOW)
    beyond = np.minimum(np.searchsorted(ordered, knots, "right"), count - np.searchsorted(ordered, knots))
    near_share = (near + 1) / (count + 1)
    tail_share = np.minimum(2 * (beyond + 1) / (count + 1), 1)
    return knots, -np.log(near_share) - 0.5 * np.log(tail_share)
