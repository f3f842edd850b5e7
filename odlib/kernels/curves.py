"""A piecewise-linear function for each column."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from odlib.kernels.checks import check_array, check_starts
from odlib.kernels.lanes import any_lane, fma, inlined, kernel, load, maximum, minimum, splat, store
from odlib.kernels.tiles import Tiles, empty_tiles

_SHORTEST = 1e-20  # a shorter segment's slope could overflow
_RUN = 16  # segments, after which a curve is left if no row has come so far


@dataclass(frozen=True)
class Curves:
    """`numpy.interp` on every column: straight between the knots, and level beyond the first and the last."""

    segments: np.ndarray  # (segments, 3), float32: from, to, slope
    starts: np.ndarray  # for each column, its first segment; then the number of segments
    first_values: np.ndarray

    @classmethod
    def through(cls, columns: Iterable[tuple[np.ndarray, np.ndarray]]) -> Curves:
        """The curves through each column's (knots, values). Of equal knots the first counts."""
        segments = []
        first_values = []
        for knots, values in columns:
            knots, kept = np.unique(np.asarray(knots, np.float32), return_index=True)
            values = np.asarray(values, np.float64)[kept]
            slopes = np.diff(values) / np.maximum(np.diff(knots.astype(np.float64)), _SHORTEST)
            segments.append(np.column_stack([knots[:-1], knots[1:], slopes]))
            first_values.append(values[0])
        starts = np.cumsum([0, *map(len, segments)])
        return cls(np.concatenate(segments).astype(np.float32), starts, np.array(first_values, np.float32))

    def check(self) -> None:
        check_array(self.segments, np.float32, None, 3)
        check_array(self.first_values, np.float32, None)
        check_starts(self.starts, len(self.first_values), len(self.segments))

    def check_width(self, columns: int) -> None:
        if columns != len(self.first_values):
            raise ValueError(f"there are curves for {len(self.first_values)} columns, not {columns}")

    def __call__(self, x: Tiles) -> Tiles:
        self.check_width(x.shape[1])
        out = empty_tiles(len(x), x.shape[1])
        _follow(x, self.segments, self.starts, self.first_values, out)
        return out

    def highest(self, *parts: Tiles) -> Tiles:
        """One column: each row's highest value. The parts hold the same rows, and their columns stand side by side."""
        self.check_width(sum(part.shape[1] for part in parts))
        out = empty_tiles(min(map(len, parts)), 1)
        _highest(parts, self.segments, self.starts, self.first_values, out)
        return out


@inlined
def follow(value: Any, column: int, segments: np.ndarray, starts: np.ndarray, first_values: np.ndarray) -> Any:
    """One column's curve at these lanes: the sum of each segment's slope times the part of it below the value."""
    total, end = splat(first_values[column]), starts[column + 1]
    for first in range(starts[column], end, _RUN):
        reached = minimum(value, segments[first, 0])
        if not any_lane(value > reached):
            break
        for j in range(np.uint64(first), np.uint64(min(first + _RUN, end))):
            further = minimum(value, segments[j, 1])
            total, reached = fma(further - reached, segments[j, 2], total), further
    return total


@kernel
def _follow(x: Tiles, segments: np.ndarray, starts: np.ndarray, first_values: np.ndarray, out: Tiles) -> None:
    columns = len(first_values)
    for tile in range(len(x)):
        for column in range(columns):
            line = tile * columns + column
            store(out, line, follow(load(x, line), column, segments, starts, first_values))


@kernel
def _highest(parts: tuple, segments: np.ndarray, starts: np.ndarray, first_values: np.ndarray, out: Tiles) -> None:
    for tile in range(len(out)):
        highest, column = splat(-np.inf), 0
        for part in parts:
            for line in range(tile * part.shape[1], (tile + 1) * part.shape[1]):
                highest = maximum(highest, follow(load(part, line), column, segments, starts, first_values))
                column += 1
        store(out, tile, highest)
