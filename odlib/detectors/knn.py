"""The vote of the k nearest labelled rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.base import Detection, HeldOut
from odlib.detectors.classifying import TO_CALIBRATE, CrossValidation, by_support, held_out_support
from odlib.features.base import Examples
from odlib.kernels.checks import check_that
from odlib.kernels.neighbours import LabelledPoints
from odlib.kernels.tiles import Tiles, apply, from_tiles, to_tiles
from odlib.options import MethodOptions
from odlib.stats.sampling import UNLABELLED

_CANDIDATES = (1, 3, 5, 7, 11, 15, 21, 35, 51)


@dataclass(frozen=True)
class NearestNeighbours:
    """Scores a row by the best outlier kind's lead in votes over the best normal class."""

    needs_labels: ClassVar[bool] = True

    points: LabelledPoints
    k: int
    outlier: np.ndarray

    @classmethod
    def jobs(cls, examples: Examples, extractor: Any, options: MethodOptions) -> Sequence[Callable[[Examples], Any]]:
        candidates = (options.neighbours,) if options.neighbours else _CANDIDATES
        return [partial(_cross_validated, extractor=extractor, candidates=candidates, seed=options.seed)]

    @classmethod
    def merge(
        cls, results: Sequence[Any], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple[NearestNeighbours, HeldOut]:
        return results[0]

    @property
    def highest_class(self) -> int:
        return len(self.outlier) - 1

    def check(self) -> None:
        check_that(1 <= self.k <= len(self.points.points), "k is out of range")

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        return by_support(_votes(self.points, features, [self.k])[:, 0], self.outlier)


def _votes(points: LabelledPoints, features: Tiles, ks: Sequence[int]) -> np.ndarray:
    """(rows, ks, classes): whole votes, plus less than half a vote for nearness, which only breaks ties."""
    neighbours, squares = map(from_tiles, points.nearest(features, max(ks)))
    distances = np.sqrt(squares, dtype=np.float64) + np.finfo(np.float32).tiny
    nearness = distances.min(axis=1, keepdims=True) / distances / 2
    counts = [[(neighbours[:, :k] == c).sum(axis=1) for c in range(points.class_count)] for k in ks]
    return np.transpose(counts, (2, 0, 1)) + nearness[:, None]


def _cross_validated(
    examples: Examples, extractor: Any, candidates: Sequence[int], seed: int
) -> tuple[NearestNeighbours, HeldOut]:
    """The detector whose k has the best detection rate out of fold."""
    features = apply(extractor, examples.x)
    labelled = np.random.default_rng(seed).permutation(np.flatnonzero(examples.y != UNLABELLED))
    ks = [min(k, len(labelled)) for k in candidates]

    def points(rows: np.ndarray) -> LabelledPoints:
        return LabelledPoints.from_arrays(features[rows], examples.y[rows], len(examples.outlier))

    validation = CrossValidation.draw(examples, seed, TO_CALIBRATE)

    def votes_of(known: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return _votes(points(known), to_tiles(features[asked]), ks)[: len(asked)]

    votes = validation.run(votes_of, labelled)
    best = int(np.argmax([validation.detection_rate(each, examples) for each in votes.swapaxes(0, 1)]))
    detector = NearestNeighbours(points(labelled), ks[best], examples.outlier)
    return detector, held_out_support(validation.rows, votes[:, best], examples.outlier)
