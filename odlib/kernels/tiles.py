"""The layout that all kernels share: (tiles, columns, WIDTH), so that a column of a tile is one vector load.

The last tile is padded with zeros. Column c of tile t is line `t * columns + c` for `lanes.load`.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from odlib.kernels.lanes import WIDTH

Tiles: TypeAlias = np.ndarray
_CACHE_LINE = 64


def empty_tiles(tiles: int, columns: int, dtype: DTypeLike = np.float32) -> Tiles:
    """Uninitialised tiles that start on a cache line: loads that straddle two lines cost twice as much."""
    size = tiles * columns * WIDTH * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray((tiles, columns, WIDTH), dtype, raw, -raw.__array_interface__["data"][0] % _CACHE_LINE)


def to_tiles(matrix: np.ndarray) -> Tiles:
    """Tile a (rows, columns) matrix."""
    rows, columns = matrix.shape
    whole, rest = divmod(rows, WIDTH)
    tiles = empty_tiles(math.ceil(rows / WIDTH), columns)
    tiles[:whole] = matrix[: whole * WIDTH].reshape(whole, WIDTH, columns).transpose(0, 2, 1)
    if rest:
        tiles[whole] = 0
        tiles[whole, :, :rest] = matrix[whole * WIDTH :].T
    return tiles


def from_tiles(tiles: Tiles, rows: int | None = None) -> np.ndarray:
    """The (rows, columns) matrix in the tiles, with its padding unless `rows` is given. Columns are contiguous."""
    return tiles.transpose(1, 0, 2).reshape(tiles.shape[1], len(tiles) * WIDTH).T[:rows]
