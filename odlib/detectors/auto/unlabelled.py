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
from odlib.kernels.curves import Curves
from odlib.kernels.dense import Dense
from odlib.kernels.excursions import ColumnScales
from odlib.kernels.tiles import Tiles, apply, empty_tiles
from odlib.options import MethodOptions

_SHARES = (0.03, 0.15)  # neighbourhoods for lone outliers, and for those that come in groups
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
    """

    needs_labels: ClassVar[bool] = False

    squash: Curves
    centres: Centres
    rarity: Curves
    components: Dense
    forest: IsolationForest
    blend: Dense

    @classmethod
    def jobs(cls, examples: Examples, extractor: Any, options: MethodOptions) -> Sequence[Callable[[Examples], Any]]:
        return [partial(_fitted, seed=options.seed, trees=options.trees or _TREES)]

    @classmethod
    def merge(
        cls, results: Sequence[Any], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple["UnlabelledDetector", HeldOut]:
        (detector,) = results
        return detector, HeldOut(np.arange(len(examples.x)), detect(detector, extractor, examples.x))

    def views(self, x: Tiles) -> Tiles:
        squashed, views = self.squash(x), empty_tiles(len(x), len(_WEIGHTS))
        views[:, :2] = self.centres.distance_to_shares(squashed, _SHARES)
        self.rarity(x).sum(axis=1, out=views[:, 2])
        views[:, 3] = self.forest.score(self.components(squashed)).reshape(views[:, 3].shape)
        return views

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        return Detection(self.blend(self.views(x)).ravel())


def _fitted(examples: Examples, seed: int, trees: int) -> UnlabelledDetector:
    rng = np.random.default_rng(seed)
    rows = examples.x[normal_sample(examples, rng, int(np.clip(_FIT_CELLS // examples.x.shape[1], 4000, 32_000)))]
    columns = np.sort(rows.T).astype(np.float64)
    scales = ColumnScales.fit(rows)
    squash = Curves.through(map(_squash_curve, scales.medians, scales.deviations))
    squashed = apply(squash, rows)
    centres = Centres.fit(squashed, int(np.clip(len(rows) // _ROWS_PER_CENTRE, 1, _CENTRES)), rng, _CORE)
    components = _principal(centres)
    forest = IsolationForest.grow(apply(components, squashed), seed, trees)
    rarity = Curves.through(map(_rarity_curve, columns, scales.deviations))
    unscaled = UnlabelledDetector(
        squash, centres, rarity, components, forest, Dense.from_arrays(_WEIGHTS[None], np.zeros(1))
    )
    views = apply(unscaled.views, rows).astype(np.float64)
    low, middle, high = np.quantile(views, [0.1, 0.5, 0.9], axis=0)
    # The floors are for tables in which most rows are equal.
    weights = _WEIGHTS / _WEIGHTS.sum() / np.maximum(np.maximum(high - low, views.std(axis=0)), 0.01)
    return replace(unscaled, blend=Dense.from_arrays(weights[None], np.array([-weights @ middle])))


def _squash_curve(median: float, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Standardise, and bend the tails so that one column cannot drown the others."""
    z = np.r_[-_STEPS, 0, _STEPS]
    return median + z * deviation, 2 * np.arcsinh(z / 2)


def _rarity_curve(ordered: np.ndarray, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Minus the log of the share of rows near a value, and half as much for the share in the tail beyond it."""
    count = len(ordered)
    knots = ordered[np.round(np.r_[_TAILS, 1 - _TAILS] * (count - 1)).astype(int)]
    knots = np.r_[knots, ordered[0] - deviation, ordered[-1] + deviation]
    z, at = (2 * np.arcsinh((values - ordered[count // 2]) / deviation / 2) for values in (ordered, knots))
    near = np.searchsorted(z, at + _WINDOW) - np.searchsorted(z, at - _WINDOW)
    beyond = np.minimum(np.searchsorted(ordered, knots, "right"), count - np.searchsorted(ordered, knots))
    return knots, -np.log((near + 1) / (count + 1)) - 0.5 * np.log(np.minimum(2 * (beyond + 1) / (count + 1), 1))


def _principal(centres: Centres) -> Dense:
    """The leading principal components of the centres."""
    mean = np.average(centres.points, axis=0, weights=centres.shares)
    axes = np.linalg.svd((centres.points - mean) * np.sqrt(centres.shares)[:, None], full_matrices=False)[2]
    return Dense.from_arrays(axes[:_COMPONENTS], -axes[:_COMPONENTS] @ mean)
