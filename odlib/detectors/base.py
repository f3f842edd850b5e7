"""What a detector takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from odlib.features.base import Examples
from odlib.kernels.tiles import Tiles, to_tiles
from odlib.options import MethodOptions


@dataclass(frozen=True)
class Detection:
    """A detector's output, one entry per row."""

    score: np.ndarray  # finite; higher is more anomalous
    # With labels: the likeliest normal class and the likeliest outlier kind. The threshold picks one of them.
    normal_class: np.ndarray | None = None
    outlier_class: np.ndarray | None = None

    def put(self, rows: np.ndarray, other: Detection) -> None:
        """Replace these rows with the other's first ones."""
        other = other.head(len(rows))
        self.score[rows] = other.score
        if self.normal_class is not None and self.outlier_class is not None:
            self.normal_class[rows] = other.normal_class
            self.outlier_class[rows] = other.outlier_class

    def head(self, rows: int) -> Detection:
        if self.normal_class is None or self.outlier_class is None:
            return Detection(self.score[:rows])
        return Detection(self.score[:rows], self.normal_class[:rows], self.outlier_class[:rows])


@dataclass(frozen=True)
class HeldOut:
    """The output for rows that the detector had not learned the labels of."""

    rows: np.ndarray  # positions in the examples: all of them, or a stratified part
    detection: Detection
    threshold: float | None = None  # where the method itself fixes the decision, as the papers' classifiers do


class Detector(Protocol):
    needs_labels: ClassVar[bool]

    @classmethod
    def jobs(cls, examples: Examples, extractor: Any, options: MethodOptions) -> Sequence[Callable[[Examples], Any]]:
        """Independent pieces of training, such as one PNN per shard. Each is called with the examples, on a Dask
        worker or a thread, so it must be picklable, small and seeded in advance."""

    @classmethod
    def merge(
        cls, results: Sequence[Any], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple[Self, HeldOut]:
        """Join the jobs' results."""

    @property
    def highest_class(self) -> int:
        """The highest class that it can name, or -1 if it names none."""

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        """Judge rows, given before and after extraction. The result includes the tiles' padding."""


def detect(detector: Detector, extractor: Callable[[Tiles], Tiles], matrix: np.ndarray) -> Detection:
    """Pass a (rows, columns) matrix through an extractor and a detector."""
    x = to_tiles(matrix)
    return detector(x, extractor(x)).head(len(matrix))
