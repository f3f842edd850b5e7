"""The features of the past on their way from the buckets, where they are worked out, back to the table's order.

The table is divided into blocks of consecutive rows. Each spill has a stretch for every block. That is a packed matrix,
with a line of the rows' places in the block, which float32 holds exactly, and then a line for each feature.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from odlib.history.blobs import Spill, read_stretch, spill
from odlib.history.events import Events
from odlib.kernels.groups import order_by_group
from odlib.kernels.matrices import pack_columns, put_columns, take_columns, unpack_columns
from odlib.locations import Location

_SPILL_ROWS = 600_000  # whose features a task holds at once, however many rows one entity has
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**17, 2**20
_STRETCH_ROWS = 4096  # that a block should get from each bucket
_MATRIX = "matrix"


@dataclass(frozen=True)
class Blocks:
    rows: int  # in each
    count: int

    @classmethod
    def for_table(cls, rows: int, bucket_count: int) -> Blocks:
        block_rows = int(np.clip(_STRETCH_ROWS * bucket_count, _SMALLEST_BLOCK, _LARGEST_BLOCK))
        return cls(min(block_rows, max(rows, 1)), -(-rows // block_rows))


class FeatureWriter:
    """Spills the features of a bucket's rows. They come in the order of `places`, their places in the table."""

    def __init__(self, places: np.ndarray, features: int, blocks: Blocks, folder: Location | None) -> None:
        self.spills: list[Spill] = []
        self._unstarted = places
        self._blocks = blocks
        self._folder = folder
        self._matrix = _empty_matrix(1 + features, min(len(places), _SPILL_ROWS))  # in the order of blocks
        self._free = np.empty(0, np.int32)  # the matrix's column for each row of this spill that is still to come
        self._start_spill()

    def add(self, values: np.ndarray) -> None:
        """(features, rows)."""
        done = 0
        while done < values.shape[1]:
            columns, self._free = np.split(self._free, [values.shape[1] - done])
            put_columns(self._matrix[1:], columns, values, done)
            done += len(columns)
            if not len(self._free):
                self.spills.append(spill(self._stretches(), self._folder))
                self._start_spill()

    def _start_spill(self) -> None:
        places, self._unstarted = np.split(self._unstarted, [_SPILL_ROWS])
        block_of_row = places // self._blocks.rows
        order, self._bounds = order_by_group(block_of_row.astype(np.int32), self._blocks.count)
        self._matrix[0, : len(order)] = (places - block_of_row * self._blocks.rows).take(order)
        self._free = np.empty(len(order), np.int32)
        self._free[order] = np.arange(len(order))

    def _stretches(self) -> Iterator[Events]:
        for start, stop in pairwise(self._bounds.tolist()):
            yield {_MATRIX: pack_columns(self._matrix, start, stop)}


@dataclass(frozen=True)
class _Block:
    number: int
    values: np.ndarray  # (features, rows) in any order, and last a column of NaN
    order: np.ndarray  # for each row of the block, its column of `values`


@dataclass(frozen=True)
class DerivedColumns:
    """The features of each wanted row."""

    names: dict[str, tuple[str, ...]]  # by entity
    spills: dict[str, list[Spill]]  # by entity
    blocks: Blocks
    _held: dict[str, _Block] = field(default_factory=dict)  # by entity, the block that was read last

    def for_one_reader(self) -> DerivedColumns:
        """A copy that holds blocks of its own. Threads must not share one."""
        return replace(self, _held={})

    def read(self, start: int, rows: int) -> dict[str, np.ndarray]:
        """Quickest if the rows are asked for in order. A row that has no key or no time has no past, and gets NaN."""
        columns: dict[str, np.ndarray] = {}
        for entity, names in self.names.items():
            values = _empty_matrix(len(names), rows)
            done = 0
            while done < rows:
                number, first = divmod(start + done, self.blocks.rows)
                block = self._block(entity, number)
                wanted = block.order[first : first + rows - done]
                take_columns(block.values, wanted, values, done)
                done += len(wanted)
            columns |= zip(names, values, strict=True)
        return columns

    def _block(self, entity: str, number: int) -> _Block:
        if entity not in self._held or self._held[entity].number != number:
            self._held.pop(entity, None)
            self._held[entity] = self._read_block(entity, number)
        return self._held[entity]

    def _read_block(self, entity: str, number: int) -> _Block:
        matrix = _empty_matrix(1 + len(self.names[entity]), self.blocks.rows + 1)
        matrix[:, -1] = np.nan
        size = 0
        for spilled in self.spills[entity]:
            size = unpack_columns(read_stretch(spilled, number)[_MATRIX], matrix, size)
        order = np.full(self.blocks.rows, self.blocks.rows, np.int32)
        order[matrix[0, :size].astype(np.intp)] = np.arange(size, dtype=np.int32)
        return _Block(number, matrix[1:], order)


def _empty_matrix(lines: int, columns: int) -> np.ndarray:
    """From Arrow's pool, which reuses freed pages. For a matrix this large, NumPy would fetch fresh ones."""
    return np.ndarray((lines, columns), np.float32, pa.allocate_buffer(4 * lines * columns))
