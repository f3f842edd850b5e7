"""The default detector for a table of normal rows only: PNNs on shards of them, and an autoencoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.auto.folds import member_count
from odlib.detectors.auto.mixture import VALUE_COMPONENTS, Mixture
from odlib.detectors.auto.views import EntityFloor, fit_blend, rank_space, rows_to_fit, value_space
from odlib.detectors.base import Detection, HeldOut, detect
from odlib.features.base import Examples
from odlib.kernels.centres import Centres
from odlib.kernels.checks import check_that
from odlib.kernels.curves import Curves
from odlib.kernels.dense import Dense, through
from odlib.kernels.density import Patterns
from odlib.kernels.gaussians import distances
from odlib.kernels.tiles import Tiles, apply, empty_tiles
from odlib.options import MethodOptions
from odlib.stats.scaling import without_wild_rows

_WEIGHTS = np.array([2.0, 0.7, 1.2, 1.2])  # the PNN of values, that of ranks, the autoencoder, and the mixture
_VALUE_PATTERNS, _RANK_PATTERNS = 512, 256
_ROWS_PER_PATTERN = 2
_SIGMA = 0.2  # of the usual distance to the nearest pattern
_HELD_OUT = 0.2


@dataclass(frozen=True)
class Density:
    """A PNN of one class, which gives the distance at which a single pattern would have the row's density."""

    space: Curves
    patterns: Patterns

    @classmethod
    def join(cls, space: Curves, shards: Sequence[np.ndarray], rows: np.ndarray, sigma: float | None) -> Density:
        """Patterns weigh the same, however many rows they stand for: a rare sort of normal row is normal too."""
        centres = np.concatenate(shards)
        nearest = apply(Centres.from_points(centres).nearest, apply(space, rows))[:, 0]
        sigma = sigma or max(_SIGMA * float(nearest.mean()), 1e-3)
        return cls(space, Patterns.from_arrays(centres, -np.log(len(centres)), sigma, 0, 1))

    def check(self) -> None:
        check_that(self.patterns.class_count == 1, "a density has several classes")

    def __call__(self, points: Tiles) -> Tiles:
        """Of rows in its space."""
        return self.patterns.sigmas[0] * np.sqrt(-2 * np.minimum(self.patterns.log_density(points), 0))


@dataclass(frozen=True)
class NormalDensity:
    """The PNNs see a row that is unlike any normal one. The autoencoder and the mixture see a broken relation."""

    needs_labels: ClassVar[bool] = False

    values: Density
    ranks: Density
    network: tuple[Dense, ...]  # in the space of the values
    mixture: Mixture
    blend: Dense
    entity_floor: EntityFloor | None = None

    @classmethod
    def jobs(cls, examples: Examples, extractor: Any, options: MethodOptions) -> Sequence[Callable[[Examples], Any]]:
        """Those of a trial model that leaves some rows out, and then those of the model that is kept."""
        shards = member_count(options)
        jobs: list[Callable[[Examples], Any]] = []
        for is_trial in True, False:
            jobs.append(partial(_network, seed=options.seed, is_trial=is_trial))
            jobs += [partial(_shard, seed=options.seed, is_trial=is_trial, number=n, of=shards) for n in range(shards)]
        return jobs

    @classmethod
    def merge(
        cls, results: Sequence[Any], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple[NormalDensity, HeldOut]:
        """A model is close to its own rows, so the scales and the threshold come from the trial's held-out rows."""
        half = len(results) // 2
        trial_rows = _TrainingRows.draw(examples, options.seed, is_trial=True)
        trial = _joined(results[:half], trial_rows.x, options)
        kept = _joined(results[half:], _TrainingRows.draw(examples, options.seed, is_trial=False).x, options)
        rows = np.sort(trial_rows.held_out)
        views = apply(trial.views, without_wild_rows(examples.x[rows]))
        blend = fit_blend(views, _WEIGHTS)
        floor = EntityFloor.fit(examples.z_scores, apply(blend, views)[:, 0])
        trial, kept = (replace(each, blend=blend, entity_floor=floor) for each in (trial, kept))
        return kept, HeldOut(rows, detect(trial, extractor, examples.x[rows]))

    @property
    def highest_class(self) -> int:
        return -1

    def views(self, x: Tiles) -> Tiles:
        points = self.values.space(x)
        views = empty_tiles(len(x), 4)
        views[:, :1] = self.values(points)
        views[:, 1:2] = self.ranks(self.ranks.space(x))
        views[:, 2:3] = distances(points, through(self.network, points))
        views[:, 3:] = self.mixture(x)
        return views

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        score = self.blend(self.views(x))
        return Detection((self.entity_floor(x, score) if self.entity_floor else score).ravel())


@dataclass(frozen=True)
class _TrainingRows:
    """Each job works these out alike."""

    x: np.ndarray
    held_out: np.ndarray  # positions in the examples

    @classmethod
    def draw(cls, examples: Examples, seed: int, is_trial: bool) -> _TrainingRows:
        rows = rows_to_fit(examples, np.random.default_rng(seed))
        held_out = max(round(_HELD_OUT * len(rows)), 1) if is_trial else 0
        return cls(without_wild_rows(examples.x[rows[held_out:]]), rows[:held_out])


def _network(examples: Examples, seed: int, is_trial: bool) -> tuple[Dense, ...]:
    from odlib.detectors.auto.denoising import denoising_layers

    x = _TrainingRows.draw(examples, seed, is_trial).x
    return denoising_layers(apply(value_space(x), x), np.random.default_rng(seed))


def _shard(examples: Examples, seed: int, is_trial: bool, number: int, of: int) -> list[np.ndarray]:
    """Its rows in each space, condensed to patterns. A shard is a region, so no two spend patterns on one place."""
    x = _TrainingRows.draw(examples, seed, is_trial).x
    condensed = []
    for space, all_patterns in (value_space(x), _VALUE_PATTERNS), (rank_space(x), _RANK_PATTERNS):
        points = apply(space, x)
        regions = Centres.fit(points, min(of, len(points)), np.random.default_rng(seed))
        own = points[apply(regions.nearest, points)[:, 1] == number]
        count = int(np.ceil(min(all_patterns * len(own) / len(points), len(own) / _ROWS_PER_PATTERN)))
        condensed.append(Centres.fit(own, count, np.random.default_rng([seed, number])).points if count else own)
    return condensed


def _joined(results: Sequence[Any], x: np.ndarray, options: MethodOptions) -> NormalDensity:
    network, *shards = results
    of_values, of_ranks = zip(*shards, strict=True)
    return NormalDensity(
        values=Density.join(value_space(x), of_values, x, options.sigma),
        ranks=Density.join(rank_space(x), of_ranks, x, None),
        network=network,
        mixture=Mixture.fit(value_space(x), x, VALUE_COMPONENTS, np.random.default_rng(options.seed)),
        blend=Dense.from_arrays(_WEIGHTS[None], np.zeros(1)),
    )
