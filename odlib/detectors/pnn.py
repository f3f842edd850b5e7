"""The ensemble of probabilistic neural networks, with every pattern kept. Equation numbers are the first paper's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.base import Detection, HeldOut
from odlib.detectors.classifying import TO_CALIBRATE, TO_CHOOSE, CrossValidation, by_support, held_out_support
from odlib.features.base import Examples
from odlib.features.raw import Raw
from odlib.kernels.checks import check_array
from odlib.kernels.density import Patterns
from odlib.kernels.tiles import Tiles, apply, from_tiles, to_tiles
from odlib.options import MethodOptions
from odlib.stats.sampling import UNLABELLED, inlier_shards

NETWORKS = 5
_GRID = 2 ** np.arange(-11, 1.5, 0.5)  # sigmas to try, in units of the rows' root mean square distance from their mean
_NEAR_BEST = 0.98
_NARROWEST = 1e-9  # below this a PNN is already the nearest-neighbour rule, and its exponents would leave float32


def network(examples: Examples, rows: np.ndarray, sigma: float) -> Patterns:
    """Eq. 2 on these rows: each class's density is the mean of its patterns, over sigma."""
    y = examples.y[rows]
    return Patterns.from_arrays(examples.x[rows], -np.log(np.bincount(y)[y] * sigma), sigma, y, len(examples.outlier))


def network_rows(examples: Examples, count: int, seed: int) -> list[np.ndarray]:
    """Each network's rows: one shard of the largest normal class, and all rows of the other classes."""
    sharded = examples.y == np.argmax(examples.class_sizes * ~examples.outlier)
    whole = np.flatnonzero(~sharded & (examples.y != UNLABELLED))
    return [np.concatenate([shard, whole]) for shard in inlier_shards(np.flatnonzero(sharded), count, seed)]


def class_probabilities(log_density: np.ndarray) -> np.ndarray:
    """Eqs. 8 and 9, from the logs of Eq. 7. Of two classes the likelier always gets 0.731."""
    density = np.exp(log_density - log_density.max(axis=1, keepdims=True))
    above_least = density - density.min(axis=1, keepdims=True)
    span = above_least.max(axis=1, keepdims=True)
    raised = np.exp(above_least / np.where(span > 0, span, 1))
    return raised / raised.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class SigmaCurve:
    """The detection rate of a single PNN on held-out rows, by sigma (Fig. 7)."""

    sigmas: np.ndarray
    rates: np.ndarray

    @classmethod
    def measure(cls, examples: Examples, seed: int) -> SigmaCurve:
        sigmas = _GRID * max(np.sqrt(examples.x.var(axis=0, dtype=np.float64).sum()), _NARROWEST / _GRID[0])
        validation = CrossValidation.draw(examples, seed, TO_CHOOSE)
        labelled = np.flatnonzero(examples.y != UNLABELLED)
        densities = validation.run(partial(_log_densities, examples, sigmas), labelled)
        return cls(sigmas, np.array([validation.detection_rate(each, examples) for each in densities.swapaxes(0, 1)]))

    @property
    def _best(self) -> int:
        tied = np.flatnonzero(self.rates == self.rates.max())
        return tied[len(tied) // 2]

    @property
    def plateau(self) -> tuple[float, float]:
        """The ends of the unbroken stretch around the best sigma where the rate stays near its best."""
        near_best = self.rates >= _NEAR_BEST * self.rates.max()
        breaks_before = np.cumsum(~near_best)
        stretch = self.sigmas[near_best & (breaks_before == breaks_before[self._best])]
        return stretch[0], stretch[-1]

    def evenly_spaced(self, count: int) -> np.ndarray:
        """Evenly spaced sigmas from the plateau. A single network gets the best one."""
        return np.linspace(*self.plateau, count) if count > 1 else self.sigmas[[self._best]]


def network_sigmas(examples: Examples, count: int, sigma: float | None, seed: int) -> np.ndarray:
    """The given sigma for every network, or else sigmas from the plateau."""
    return np.full(count, max(sigma, _NARROWEST)) if sigma else SigmaCurve.measure(examples, seed).evenly_spaced(count)


@dataclass(frozen=True)
class TrainedShard:
    network: Patterns
    tested: np.ndarray  # the rows that every network is tested on
    log_densities: np.ndarray  # for those rows, each without the patterns of its own fold


@dataclass(frozen=True)
class ShardedPNN:
    """Scores a row by the log ratio of the densest outlier kind to the densest normal class."""

    needs_labels: ClassVar[bool] = True

    patterns: Patterns
    outlier: np.ndarray

    @classmethod
    def jobs(cls, examples: Examples, extractor: Any, options: MethodOptions) -> Sequence[Callable[[Examples], Any]]:
        # On raw columns this is the paper's baseline, which is one network.
        usual_count = 1 if isinstance(extractor, Raw) else NETWORKS
        shards = network_rows(examples, options.shards or usual_count, options.seed)
        sigmas = network_sigmas(_extracted(examples, extractor), len(shards), options.sigma, options.seed)
        job = partial(_shard_network, extractor=extractor, seed=options.seed)
        return [partial(job, rows=rows, sigma=sigma) for rows, sigma in zip(shards, sigmas, strict=True)]

    @classmethod
    def merge(
        cls, results: Sequence[TrainedShard], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple[ShardedPNN, HeldOut]:
        log_densities = np.logaddexp.reduce([shard.log_densities for shard in results])  # Eq. 7
        held_out = held_out_support(results[0].tested, log_densities, examples.outlier)
        return cls(Patterns.join([shard.network for shard in results]), examples.outlier), held_out

    @property
    def highest_class(self) -> int:
        return len(self.outlier) - 1

    def check(self) -> None:
        check_array(self.outlier, bool, self.patterns.class_count)

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        return by_support(from_tiles(self.patterns.log_density(features)), self.outlier)


def _extracted(examples: Examples, extractor: Any) -> Examples:
    return replace(examples, x=apply(extractor, examples.x))


def _log_densities(examples: Examples, sigmas: Any, known: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """(asked rows, sigmas, classes)."""
    tiles = to_tiles(examples.x[asked])
    unit = network(examples, known, 1.0)
    networks = (replace(unit, sigmas=unit.sigmas * s, log_weights=unit.log_weights - np.log(s)) for s in sigmas)
    return np.stack([from_tiles(each.log_density(tiles), len(asked)) for each in networks], axis=1)


def _shard_network(examples: Examples, extractor: Any, rows: np.ndarray, sigma: float, seed: int) -> TrainedShard:
    examples = _extracted(examples, extractor)
    validation = CrossValidation.draw(examples, seed, TO_CALIBRATE)
    densities = validation.run(partial(_log_densities, examples, [sigma]), rows)
    return TrainedShard(network(examples, rows, sigma), validation.rows, densities[:, 0])
