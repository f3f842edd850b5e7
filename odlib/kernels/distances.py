"""The distance from each row to its n-th nearest point, by brute force."""

from typing import Any

import numpy as np

from odlib.kernels.lanes import any_lane, inlined, kernel, load, maximum, minimum, sqrt, store
from odlib.kernels.neighbours import squared_distances
from odlib.kernels.tiles import Tiles, apply, empty_tiles


def nth_distance(rows: np.ndarray, points: np.ndarray, n: int, units: np.ndarray | float = 1.0) -> np.ndarray:
    """Counted from 0, or infinity if there are too few points. The distance to each point is in that one's unit."""
    if len(points) <= n:
        return np.full(len(rows), np.inf)
    points = np.ascontiguousarray(points, np.float32)
    factors = np.ascontiguousarray(np.broadcast_to(1 / np.square(units), len(points)), np.float32)

    def of_tiles(x: Tiles) -> Tiles:
        out = empty_tiles(len(x), 1)
        _nth_distance(x, points, factors, empty_tiles(1, n + 1), out)
        return out

    return apply(of_tiles, rows)[:, 0].astype(np.float64)


@inlined
def _insert(squared: Any, nearest: Tiles) -> None:
    """Into each row's rising list, whose last falls off."""
    if any_lane(squared < load(nearest, nearest.shape[1] - 1)):
        for place in range(nearest.shape[1]):
            here = load(nearest, place)
            store(nearest, place, minimum(squared, here))
            squared = maximum(squared, here)


@kernel
def _nth_distance(x: Tiles, points: np.ndarray, factors: np.ndarray, nearest: Tiles, out: Tiles) -> None:
    size = len(points)
    for tile in range(len(x)):
        nearest[:] = np.inf
        for j in range(0, size, 2):
            k = min(j + 1, size - 1)
            a, b = squared_distances(x, tile, points[j], points[k])
            _insert(a * factors[j], nearest)
            if k > j:
                _insert(b * factors[k], nearest)
        store(out, tile, sqrt(load(nearest, nearest.shape[1] - 1)))
