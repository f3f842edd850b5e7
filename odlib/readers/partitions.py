"""A table of files, cut into partitions that workers read on their own."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError
from odlib.readers.segments import BROKEN, Segment
from odlib.tables.batches import Batch
from odlib.tables.cells import one_array, plain_type
from odlib.tables.names import plain, positions, require

_CELLS = 60_000_000  # in a partition: about a second of work, which hides the scheduler's cost
_SEGMENTS = 200


@dataclass(frozen=True)
class Slice:
    segment: Segment
    start: int
    rows: int


@dataclass(frozen=True)
class _Read:
    """Rows from one segment, with the columns under their wanted names."""

    table: pa.Table
    decimals: dict[str, str | None]
    source: str
    first_row: int


@dataclass(frozen=True)
class Partition:
    number: int
    position: int  # of its first row, in the whole table
    slices: tuple[Slice, ...]

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.slices)

    def batches(self, names: tuple[str, ...], batch_rows: int) -> Iterator[Batch]:
        """Small files that are typed alike share a batch, so that they do not each pay a batch's fixed cost."""
        held: list[_Read] = []
        position, size = self.position, 0
        for read in (read for each in self.slices for read in _reads(each, names, batch_rows)):
            alike = held and (read.table.schema, read.decimals) == (held[0].table.schema, held[0].decimals)
            if held and (not alike or size + len(read.table) > batch_rows):
                yield _joined(held, position)
                position, held, size = position + size, [], 0
            held.append(read)
            size += len(read.table)
        if position + size != self.position + self.rows:
            raise OdlibError(f"{self.slices[-1].segment.source} changed while it was being read. Run again.")
        if held:
            yield _joined(held, position)


def _reads(part: Slice, names: tuple[str, ...], batch_rows: int) -> Iterator[_Read]:
    segment, present = part.segment, part.segment.names()
    found = positions(names, present)
    stored = {name: n for name, n in found.items() if n < len(segment.schema)}
    decimals = {name: segment.decimals[n] for name, n in stored.items()} if segment.decimals else {}
    row = segment.first_row + part.start
    for table in segment.read(list(stored.values()), part.start, part.rows, batch_rows):
        table = table.rename_columns([*stored, BROKEN][: table.num_columns]) if stored else table
        for name in (name for name in found if name not in stored):
            value = pa.scalar(segment.hive[present[found[name]]], pa.string())
            table = table.append_column(name, pa.repeat(value, len(table)))
        yield _Read(table, decimals, segment.source, row)
        row += len(table)


def _joined(reads: Sequence[_Read], position: int) -> Batch:
    table = pa.concat_tables(read.table for read in reads)
    cells = dict(zip(table.column_names, map(one_array, table.columns), strict=True))
    sizes = [len(read.table) for read in reads]
    sources = pa.array([read.source for read in reads]).dictionary_encode()
    files = pa.DictionaryArray.from_arrays(sources.indices.to_numpy().repeat(sizes), sources.dictionary, safe=False)
    rows = np.concatenate([np.arange(read.first_row, read.first_row + len(read.table)) for read in reads])
    broken = cells.pop(BROKEN, None)
    return Batch(sum(sizes), position, cells, broken, reads[0].decimals, files, rows)


@dataclass(frozen=True)
class Plan:
    segments: tuple[Segment, ...]
    parts: tuple[Partition, ...]

    @classmethod
    def from_segments(cls, segments: Sequence[Segment], workers: int, partition_rows: int | None = None) -> "Plan":
        """Partitions end where row groups do, unless a group is large enough to share among workers."""
        total = sum(segment.rows for segment in segments)
        width = max((len(segment.schema) for segment in segments), default=1)
        most = min(max(_CELLS // max(width, 1), 10_000), 2_000_000)
        target = partition_rows or min(most, max(math.ceil(total / workers), most // 20))
        parts: list[Partition] = []
        held: list[Slice] = []
        position = size = 0
        for piece in _pieces(segments, target, math.inf if partition_rows else workers):
            # The last partitions are smaller, so that the workers finish together.
            room = partition_rows or min(target, max((total - position) / workers / 2, most // 20))
            if held and (size + piece.rows / 2 > room or len(held) >= _SEGMENTS):
                parts.append(Partition(len(parts), position, tuple(held)))
                position, held, size = position + size, [], 0
            size += piece.rows
            if held and held[-1].segment is piece.segment:
                before = held.pop()
                piece = Slice(piece.segment, before.start, before.rows + piece.rows)
            held.append(piece)
        if held:
            parts.append(Partition(len(parts), position, tuple(held)))
        return cls(tuple(segments), tuple(parts))

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def folder_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for segment in self.segments for name in segment.hive_columns))

    def names(self, implied: bool = False) -> tuple[str, ...]:
        """The columns that every file has. In JSON Lines, those that any line has."""
        layouts = dict.fromkeys((segment.names(implied), segment.sparse) for segment in self.segments)
        strict = [set(map(plain, names)) for names, sparse in layouts if not sparse]
        found: list[str] = []
        for names, _ in layouts:
            seen = set(map(plain, found))
            found += [name for name in names if plain(name) not in seen]
        return tuple(name for name in found if all(plain(name) in names for names in strict))

    def uneven_names(self) -> list[str]:
        """The columns that some files have and others lack."""
        common = set(map(plain, self.names(implied=True)))
        layouts = dict.fromkeys(segment.names(implied=False) for segment in self.segments)
        return list(dict.fromkeys(name for names in layouts for name in names if plain(name) not in common))

    def require(self, names: Iterable[str], optional: Iterable[str] = ()) -> None:
        """Stop unless every file has these columns. JSON Lines may omit the `optional` ones altogether."""
        names, optional = tuple(names), set(optional)
        for present, source in {each.names(): each.source for each in self.segments if not each.sparse}.items():
            require(names, present, source)
        if sparse := tuple(each for each in self.segments if each.sparse):
            needed = (name for name in names if name not in optional)
            require(needed, Plan(sparse, ()).names(implied=True), sparse[0].source)

    def types(self, name: str) -> set[pa.DataType]:
        """The types that the files store a column in."""
        found = set()
        for segment in self.segments:
            for n in positions((name,), segment.names()).values():
                found.add(plain_type(segment.schema.field(n).type) if n < len(segment.schema) else pa.string())
        return found


def _pieces(segments: Sequence[Segment], target: int, most_cuts: float) -> Iterator[Slice]:
    """Row groups, the large ones cut. Each cut decodes its group from the start, so there are few."""
    for segment in segments:
        start = 0
        for rows in filter(None, segment.groups):
            step = math.ceil(rows / min(max(round(rows / target), 1), most_cuts))
            yield from (Slice(segment, start + offset, min(step, rows - offset)) for offset in range(0, rows, step))
            start += rows
