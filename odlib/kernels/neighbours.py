"""The exact nearest neighbours, by brute force."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from odlib.kernels.checks import MOST_CLASSES, check_array, check_indices, check_that
from odlib.kernels.lanes import any_lane, fma, inlined, kernel, load, minimum, splat, store, where
from odlib.kernels.tiles import Tiles, empty_tiles


@dataclass(frozen=True)
class LabelledPoints:
    """Of points at the same distance the earlier one is nearer. A random order is the fairest and the fastest."""

    points: np.ndarray  # (points, dimensions), float32
    classes: np.ndarray  # int32
    class_count: int

    @classmethod
    def from_arrays(cls, points: np.ndarray, classes: np.ndarray, class_count: int) -> LabelledPoints:
        return cls(np.ascontiguousarray(points, np.float32), classes.astype(np.int32), class_count)

    def check(self) -> None:
        check_array(self.points, np.float32, None, None)
        check_array(self.classes, np.int32, len(self.points))
        check_indices(self.classes, self.class_count)
        check_that(self.class_count <= MOST_CLASSES, "the points have too many classes")

    def nearest(self, x: Tiles, count: int) -> tuple[Tiles, Tiles]:
        """The classes of the `count` nearest points, nearest first, and the squared distance to each class.

        Where points run out, the class is -1 and the distance is infinite.
        """
        if x.shape[1] != self.points.shape[1]:
            raise ValueError(f"the points have {self.points.shape[1]} dimensions, not {x.shape[1]}")
        found = empty_tiles(len(x), count)
        closest = empty_tiles(len(x), self.class_count)
        found.fill(-1)
        closest.fill(np.inf)
        _nearest(x, self.points, self.classes, empty_tiles(1, count), found, closest)
        return found, closest


@inlined
def squared_distances(x: Tiles, tile: int, one: np.ndarray, other: np.ndarray) -> Any:
    """From a tile's rows to two points at once, so that neither sum waits for its own last term."""
    a, b = splat(0.0), splat(0.0)
    for d in range(len(one)):
        value = load(x, tile * len(one) + d)
        p, q = value - one[d], value - other[d]
        a, b = fma(p, p, a), fma(q, q, b)
    return a, b


@inlined
def _insert(distance: Any, label: int, distances: Tiles, found: Tiles, first: int) -> None:
    """Put a point into each row's sorted list, from the far end. Rows that have enough nearer points keep theirs."""
    for place in range(found.shape[1] - 1, -1, -1):
        here = load(distances, place)
        passes = distance < here
        if not any_lane(passes):
            break
        if place + 1 < found.shape[1]:
            store(distances, place + 1, where(passes, here, load(distances, place + 1)))
            store(found, first + place + 1, where(passes, load(found, first + place), load(found, first + place + 1)))
        store(distances, place, where(passes, distance, here))
        store(found, first + place, where(passes, label, load(found, first + place)))


@kernel
def _nearest(x: Tiles, points: np.ndarray, classes: np.ndarray, distances: Tiles, found: Tiles, closest: Tiles) -> None:
    size = len(points)
    for tile in range(len(x)):
        distances[:] = np.inf
        for j in range(0, size, 2):
            k = min(j + 1, size - 1)
            a, b = squared_distances(x, tile, points[j], points[k])
            for point in range(j, k + 1):
                line = tile * closest.shape[1] + classes[point]
                store(closest, line, minimum(a, load(closest, line)))
                _insert(a, classes[point], distances, found, tile * found.shape[1])
                a = b
