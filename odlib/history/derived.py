"""The features of the past on their way from the buckets, where they are worked out, back to the table's order.

The table is divided into blocks of consecutive rows. Each spill has a stretch for every block, with its rows' places
in that block and their features, row by row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from odlib.history.blobs import Spill, read_stretch, spill
from odlib.history.events import ROW, Events
from odlib.kernels.groups import order_by_group, take_turned
from odlib.locations import Location

SPILL_ROWS = 600_000  # whose features a task holds at once, however many rows one entity has
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**17, 2**20
_STRETCH_ROWS = 4096  # that a block should get from each bucket
_FEATURES = "features"


@dataclass(frozen=True)
class Blocks:
    rows: int  # in each
    count: int

    @classmethod
    def for_table(cls, rows: int, bucket_count: int) -> "Blocks":
        block_rows = int(np.clip(_STRETCH_ROWS * bucket_count, _SMALLEST_BLOCK, _LARGEST_BLOCK))
        return cls(min(block_rows, max(rows, 1)), -(-rows // block_rows))


class FeatureWriter:
    """Collects the features of a bucket's `rows`, and spills them."""

    def __init__(self, rows: int, features: int, blocks: Blocks, folder: Location | None) -> None:
        self._blocks = blocks
        self._folder = folder
        self._places = np.empty(min(rows, SPILL_ROWS), np.int64)
        self._values = np.empty((len(self._places), features), np.float32)
        self._size = 0
        self._spills: list[Spill] = []

    def add(self, places: np.ndarray, values: np.ndarray) -> None:
        """Of up to SPILL_ROWS rows: their places in the table, and (features, rows)."""
        if self._size + len(places) > len(self._places):
            self._spill()
        new = slice(self._size, self._size + len(places))
        self._places[new] = places
        self._values[new] = values.T
        self._size = new.stop

    def finish(self) -> list[Spill]:
        if self._size:
            self._spill()
        return self._spills

    def _spill(self) -> None:
        self._spills.append(spill(self._stretches(), self._folder))
        self._size = 0

    def _stretches(self) -> Iterator[Events]:
        block_of_row = (self._places[: self._size] // self._blocks.rows).astype(np.int32)
        order, bounds = order_by_group(block_of_row, self._blocks.count)
        for block, (start, stop) in enumerate(pairwise(bounds)):
            rows = order[start:stop]
            places = self._places.take(rows) - block * self._blocks.rows
            yield {ROW: places.astype(np.int32), _FEATURES: self._values.take(rows, axis=0)}


@dataclass(frozen=True)
class _Block:
    number: int
    values: np.ndarray  # (rows, features) in any order, and then a row of NaN
    order: np.ndarray  # for each row of the block, its row of `values`


@dataclass(frozen=True)
class DerivedColumns:
    """The features of each wanted row."""

    names: dict[str, tuple[str, ...]]  # by entity
    spills: dict[str, list[Spill]]  # by entity
    blocks: Blocks
    _held: dict[str, _Block] = field(default_factory=dict)  # by entity, the block that was read last

    def for_one_reader(self) -> "DerivedColumns":
        """A copy that holds blocks of its own. Threads must not share one."""
        return replace(self, _held={})

    def read(self, start: int, rows: int) -> dict[str, np.ndarray]:
        """Quickest if the rows are asked for in order. A row that has no key or no time has no past, and gets NaN."""
        columns: dict[str, np.ndarray] = {}
        for entity, names in self.names.items():
            values = np.empty((len(names), rows), np.float32)
            done = 0
            while done < rows:
                number, first = divmod(start + done, self.blocks.rows)
                block = self._block(entity, number)
                wanted = block.order[first : first + rows - done]
                take_turned(block.values, wanted, values, done)
                done += len(wanted)
            columns |= zip(names, values, strict=True)
        return columns

    def _block(self, entity: str, number: int) -> _Block:
        if entity not in self._held or self._held[entity].number != number:
            self._held.pop(entity, None)
            self._held[entity] = self._read_block(entity, number)
        return self._held[entity]

    def _read_block(self, entity: str, number: int) -> _Block:
        values = np.empty((self.blocks.rows + 1, len(self.names[entity])), np.float32)
        values[-1] = np.nan
        order = np.full(self.blocks.rows, self.blocks.rows)
        size = 0
        for spilled in self.spills[entity]:
            stretch = read_stretch(spilled, number)
            end = size + len(stretch[ROW])
            values[size:end] = stretch[_FEATURES]
            order[stretch[ROW]] = np.arange(size, end)
            size = end
        return _Block(number, values, order)
