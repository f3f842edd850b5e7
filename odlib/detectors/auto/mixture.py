"""The default detector for a table without labels, some of whose rows are outliers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.auto.views import EntityFloor, fit_blend, rank_space, rows_to_fit, squash_curves, value_space
from odlib.detectors.base import Detection, HeldOut, detect
from odlib.features.base import Examples
from odlib.kernels.centres import Centres
from odlib.kernels.curves import Curves
from odlib.kernels.dense import Dense
from odlib.kernels.gaussians import Gaussians
from odlib.kernels.tiles import Tiles, apply, empty_tiles
from odlib.options import MethodOptions
from odlib.stats.pca import principal_components
from odlib.stats.scaling import column_scales, without_wild_rows

_WEIGHTS = np.array([1.0, 1.0, 1.0])  # the mixture of values, that of ranks, and the columns' rarity
VALUE_COMPONENTS, _RANK_COMPONENTS = 16, 4
_ROWS_PER_COMPONENT = 60
_MOST_AXES = 48
_RIDGE = 0.02  # of the mean variance within components
_CORE = 0.85  # the share of the rows that the mixtures learn from
_CENTRES, _ROWS_PER_CENTRE, _PLACING_SHARE, _NEIGHBOURHOODS = 128, 16, 0.9, (0.03, 0.15)  # for finding that core
_TRIMMING_WEIGHTS = np.array([0.75, 1.25, 1.5])
_TAILS = np.array([0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.07, 0.15, 0.25, 0.37, 0.5])
_WINDOW = 0.4  # standard deviations to each side


@dataclass(frozen=True)
class Mixture:
    """How far a row is from the nearest of a few clouds, each of which knows how its columns go together."""

    space: Curves
    axes: Dense | None  # the leading principal components, for a wide table
    gaussians: Gaussians

    @classmethod
    def fit(cls, space: Curves, rows: np.ndarray, most_components: int, rng: np.random.Generator) -> Mixture:
        points = apply(space, rows)
        axes = principal_components(points, _MOST_AXES) if points.shape[1] > _MOST_AXES else None
        points = apply(axes, points) if axes else points
        centres = Centres.fit(points, int(np.clip(len(points) // _ROWS_PER_COMPONENT, 1, most_components)), rng)
        nearest = apply(centres.nearest, points)[:, 1]
        clouds = [points[nearest == number].astype(np.float64) for number in np.unique(nearest)]
        means = np.array([cloud.mean(axis=0) for cloud in clouds])
        scatters = np.array([(cloud - mean).T @ (cloud - mean) for cloud, mean in zip(clouds, means, strict=True)])
        sizes = np.array([len(cloud) for cloud in clouds])

        # A small cloud borrows the shape that all share, with the weight of one row for each column.
        columns = points.shape[1]
        shared = scatters.sum(axis=0) / len(points)
        covariances = (scatters + columns * shared) / (sizes + columns)[:, None, None]
        covariances += np.eye(columns) * max(_RIDGE * np.trace(shared) / columns, 1e-4)
        return cls(space, axes, Gaussians.from_moments(means, covariances, sizes / len(points)))

    def __call__(self, x: Tiles) -> Tiles:
        points = self.space(x)
        return self.gaussians(self.axes(points) if self.axes else points)


@dataclass(frozen=True)
class TrimmedMixtures:
    """The oddest rows are set aside first, so that outliers neither widen a cloud nor get one of their own.

    The mixture of values sees a row that is far out, or that breaks a relation between columns. That of ranks sees the
    same in columns with heavy tails. Rarity sees odd values among many idle columns.
    """

    needs_labels: ClassVar[bool] = False

    values: Mixture
    ranks: Mixture
    rarity: Curves
    blend: Dense
    entity_floor: EntityFloor | None = None

    @classmethod
    def jobs(cls, examples: Examples, extractor: Any, options: MethodOptions) -> Sequence[Callable[[Examples], Any]]:
        return [partial(_fitted, seed=options.seed)]

    @classmethod
    def merge(
        cls, results: Sequence[Any], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple[TrimmedMixtures, HeldOut]:
        (detector,) = results
        return detector, HeldOut(np.arange(len(examples.x)), detect(detector, extractor, examples.x))

    @property
    def highest_class(self) -> int:
        return -1

    def views(self, x: Tiles) -> Tiles:
        views = empty_tiles(len(x), 3)
        views[:, :1] = self.values(x)
        views[:, 1:2] = self.ranks(x)
        self.rarity(x).sum(axis=1, out=views[:, 2])
        return views

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        score = self.blend(self.views(x))
        return Detection((self.entity_floor(x, score) if self.entity_floor else score).ravel())


def _fitted(examples: Examples, seed: int) -> TrimmedMixtures:
    rng = np.random.default_rng(seed)
    rows = without_wild_rows(examples.x[rows_to_fit(examples, rng)])
    scales = column_scales(rows)
    sorted_columns = np.sort(rows.T).astype(np.float64)
    rarity = Curves.through(map(_rarity_curve, sorted_columns, scales.deviations, strict=True))
    distinct = _distinct(rows)
    core = _core(distinct, squash_curves(scales.medians, scales.deviations, bend=2), rarity, rng)

    unscaled = TrimmedMixtures(
        values=Mixture.fit(value_space(core), core, VALUE_COMPONENTS, rng),
        ranks=Mixture.fit(rank_space(distinct), core, _RANK_COMPONENTS, rng),
        rarity=rarity,
        blend=Dense.from_arrays(_WEIGHTS[None], np.zeros(1)),
    )
    views = apply(unscaled.views, rows)
    blend = fit_blend(views, _WEIGHTS)
    return replace(unscaled, blend=blend, entity_floor=EntityFloor.fit(examples.z_scores, apply(blend, views)[:, 0]))


def _distinct(rows: np.ndarray) -> np.ndarray:
    """Copies would shrink the clouds around them. How common a value is shows in its rarity."""
    hashes = np.einsum("rc,c->r", rows.astype(np.float64), np.random.default_rng(0).random(rows.shape[1]))
    return rows[np.sort(np.unique(hashes, return_index=True)[1])]


def _core(rows: np.ndarray, squash: Curves, rarity: Curves, rng: np.random.Generator) -> np.ndarray:
    """The ordinary rows. Unlike a mixture, the distance to a share of the table sees outliers that come in groups."""
    points = apply(squash, rows)
    centres = Centres.fit(points, int(np.clip(len(rows) // _ROWS_PER_CENTRE, 1, _CENTRES)), rng, _PLACING_SHARE)
    distances = apply(partial(centres.distance_to_shares, shares=_NEIGHBOURHOODS), points)
    views = np.column_stack([distances, apply(rarity, rows).sum(axis=1)])
    oddness = apply(fit_blend(views, _TRIMMING_WEIGHTS), views)[:, 0]
    return rows[oddness <= np.quantile(oddness, _CORE, method="higher")]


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
