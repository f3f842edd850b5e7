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

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        """Judge rows, given before and after extraction. The result includes the tiles' padding."""


def detect(detector: Detector, extractor: Callable[[Tiles], Tiles], matrix: np.ndarray) -> Detection:
    """Pass a (rows, columns) matrix through an extractor and a detector."""
    x = to_tiles(matrix)
    found = detector(x, extractor(x))
    return Detection(**{name: part[: len(matrix)] for name, part in vars(found).items() if part is not None})
