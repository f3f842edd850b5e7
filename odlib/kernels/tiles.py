"""The layout that all kernels share: (tiles, columns, WIDTH), so that a column of a tile is one vector load.

The last tile is padded with zeros. Column c of tile t is line `t * columns + c` for `lanes.load`.
"""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from odlib.kernels.lanes import WIDTH, kernel

type Tiles = np.ndarray


def empty_array(shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
    """As `numpy.empty`, from Arrow's pool. It aligns arrays to cache lines, and it reuses freed pages, where malloc
    would fetch fresh ones from the system for every chunk."""
    return np.ndarray(shape, dtype, pa.allocate_buffer(math.prod(shape) * np.dtype(dtype).itemsize))


def empty_tiles(tiles: int, columns: int, dtype: type[np.floating] = np.float32) -> Tiles:
    return empty_array((tiles, columns, WIDTH), dtype)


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


def take_rows(tiles: Tiles, rows: np.ndarray) -> np.ndarray:
    """Some of the tiles' rows, as a (rows, columns) matrix."""
    tile, lane = np.divmod(rows, WIDTH)
    return tiles[tile, :, lane]


def take_tiles(tiles: Tiles, rows: np.ndarray) -> Tiles:
    """Some of the tiles' rows, as tiles."""
    out = empty_tiles(math.ceil(len(rows) / WIDTH), tiles.shape[1])
    out[-1:] = 0
    _copy_rows(tiles, rows, out)
    return out


@kernel
def _copy_rows(tiles: Tiles, rows: np.ndarray, out: Tiles) -> None:
    for place, row in enumerate(rows):
        source, target = tiles[row // WIDTH, :, row % WIDTH], out[place // WIDTH, :, place % WIDTH]
        for column in range(len(source)):
            target[column] = source[column]


def apply(step: Callable[[Tiles], Tiles], matrix: np.ndarray, chunk: int = 16_384) -> np.ndarray:
    """Pass a (rows, columns) matrix through an extractor or a kernel."""
    chunks = (matrix[start : start + chunk] for start in range(0, max(len(matrix), 1), chunk))
    return np.concatenate([from_tiles(step(to_tiles(rows)), len(rows)) for rows in chunks])
