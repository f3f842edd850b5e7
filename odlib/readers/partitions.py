"""A table of files, cut into partitions that workers read on their own."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError
from odlib.readers.blocks import batch_bytes
from odlib.readers.decimals import DecimalMarks
from odlib.readers.segments import BROKEN, Segment
from odlib.tables.batches import Batch
from odlib.tables.cells import one_array, plain_type
from odlib.tables.names import plain, positions, require

_CELLS = 60_000_000  # in a partition: about a second of work, which hides the scheduler's cost
_MOST_SLICES = 200  # in a partition


@dataclass(frozen=True)
class Slice:
    segment: Segment
    start: int
    rows: int


@dataclass(frozen=True)
class _Chunk:
    """Rows from one segment, with the columns under their wanted names."""

    table: pa.Table
    decimals: dict[str, str | None]
    guessed_decimal: str | None
    untyped: frozenset[str]
    source: str
    row_numbers: np.ndarray

    def is_typed_like(self, other: _Chunk) -> bool:
        same_marks = self.decimals == other.decimals and self.guessed_decimal == other.guessed_decimal
        return same_marks and self.untyped == other.untyped and self.table.schema == other.table.schema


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
        position = self.position
        pending: list[_Chunk] = []
        pending_rows = 0
        pending_bytes = 0
        most_bytes = batch_bytes(batch_rows, len(names))
        for each in self.slices:
            for chunk in _read_chunks(each, names, batch_rows):
                size = chunk.table.get_total_buffer_size()
                is_full = pending_rows + len(chunk.table) > batch_rows or pending_bytes + size > most_bytes
                if pending and (is_full or not chunk.is_typed_like(pending[0])):
                    yield _as_batch(pending, position)
                    position += pending_rows
                    pending = []
                    pending_rows = 0
                    pending_bytes = 0
                pending.append(chunk)
                pending_bytes += size
                pending_rows += len(chunk.table)
        if position + pending_rows != self.position + self.rows:
            raise OdlibError(f"{self.slices[-1].segment.source} changed while it was being read. Run again.")
        if pending:
            yield _as_batch(pending, position)


def _read_chunks(part: Slice, names: tuple[str, ...], batch_rows: int) -> Iterator[_Chunk]:
    segment = part.segment
    present = segment.names()
    found = positions(names, present)
    stored = {name: n for name, n in found.items() if n < len(segment.schema)}
    from_folders = {name: segment.hive[present[n]] for name, n in found.items() if name not in stored}
    marks = segment.decimals
    decimals = {name: marks.proved[n] for name, n in stored.items()} if marks.proved else {}
    untyped = frozenset(found if segment.is_text else from_folders)
    row_numbers = segment.row_numbers(part.start, part.rows)
    for table in segment.read(list(stored.values()), part.start, part.rows, batch_rows):
        if stored:
            table = table.rename_columns([*stored, BROKEN][: table.num_columns])
        for name, value in from_folders.items():
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        yield _Chunk(table, decimals, marks.guess, untyped, segment.source, row_numbers[: len(table)])
        row_numbers = row_numbers[len(table) :]


def _as_batch(chunks: Sequence[_Chunk], position: int) -> Batch:
    table = pa.concat_tables(chunk.table for chunk in chunks)
    cells = dict(zip(table.column_names, map(one_array, table.columns), strict=True))
    broken = cells.pop(BROKEN, None)
    sizes = [len(chunk.table) for chunk in chunks]
    sources = pa.array([chunk.source for chunk in chunks]).dictionary_encode()
    source_of_row = sources.indices.to_numpy().repeat(sizes)
    return Batch(
        size=sum(sizes),
        position=position,
        cells=cells,
        broken=broken,
        decimals=chunks[0].decimals,
        guessed_decimal=chunks[0].guessed_decimal,
        untyped=chunks[0].untyped,
        source_file=pa.DictionaryArray.from_arrays(source_of_row, sources.dictionary, safe=False),
        source_row=np.concatenate([chunk.row_numbers for chunk in chunks]),
    )


@dataclass(frozen=True)
class Plan:
    segments: tuple[Segment, ...]
    parts: tuple[Partition, ...]

    @classmethod
    def from_segments(cls, segments: Sequence[Segment], workers: int, partition_rows: int | None = None) -> Plan:
        """Partitions end where row groups do, unless a group is large enough to share among workers."""
        total = sum(segment.rows for segment in segments)
        width = max((len(segment.schema) for segment in segments), default=1)
        most_rows = min(max(_CELLS // max(width, 1), 10_000), 2_000_000)
        fewest_rows = most_rows // 20
        target = partition_rows or min(most_rows, max(math.ceil(total / workers), fewest_rows))
        parts: list[Partition] = []
        position = 0
        pending: list[Slice] = []
        pending_rows = 0
        for piece in _row_group_slices(segments, target, workers=None if partition_rows else workers):
            # The last partitions are smaller, so that the workers finish together.
            half_share_of_rest = (total - position) / workers / 2
            room = partition_rows or min(target, max(half_share_of_rest, fewest_rows))
            if pending and (pending_rows + piece.rows / 2 > room or len(pending) >= _MOST_SLICES):
                parts.append(Partition(len(parts), position, tuple(pending)))
                position += pending_rows
                pending = []
                pending_rows = 0
            pending_rows += piece.rows
            if pending and pending[-1].segment is piece.segment:
                before = pending.pop()
                piece = Slice(piece.segment, before.start, before.rows + piece.rows)
            pending.append(piece)
        if pending:
            parts.append(Partition(len(parts), position, tuple(pending)))
        return cls(tuple(segments), tuple(parts))

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def folder_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for segment in self.segments for name in segment.hive_columns))

    def names(self, implied: bool = False) -> tuple[str, ...]:
        """The columns that every file has. In JSON Lines, those that any line has."""
        headers = dict.fromkeys((segment.names(implied), segment.sparse) for segment in self.segments)
        found: list[str] = []
        seen: set[str] = set()
        for names, _ in headers:
            found += [name for name in names if plain(name) not in seen]
            seen.update(map(plain, names))
        for names, sparse in headers:
            if not sparse:
                present = set(map(plain, names))
                found = [name for name in found if plain(name) in present]
        return tuple(found)

    def uneven_names(self) -> list[str]:
        """The columns that some files have and others lack."""
        common = set(map(plain, self.names(implied=True)))
        headers = dict.fromkeys(segment.names(implied=False) for segment in self.segments)
        all_names = dict.fromkeys(name for names in headers for name in names)
        return [name for name in all_names if plain(name) not in common]

    def require(self, names: Iterable[str], optional: Iterable[str] = ()) -> None:
        """Stop unless every file has these columns. JSON Lines may omit the `optional` ones altogether."""
        names = tuple(names)
        optional = set(optional)
        source_by_header = {segment.names(): segment.source for segment in self.segments if not segment.sparse}
        for present, source in source_by_header.items():
            require(names, present, source)
        if sparse := tuple(segment for segment in self.segments if segment.sparse):
            needed = [name for name in names if name not in optional]
            require(needed, Plan(sparse, ()).names(implied=True), sparse[0].source)

    def types(self, name: str) -> set[pa.DataType]:
        """The types that the files store a column in."""
        found = set()
        for segment in self.segments:
            for n in positions((name,), segment.names()).values():
                is_stored = n < len(segment.schema)
                found.add(plain_type(segment.schema.field(n).type) if is_stored else pa.string())
        return found


def with_changed_marks(segment: Segment, trained: Mapping[str, str]) -> Segment:
    """Where the export has changed its decimal mark since training, the new mark holds for all its columns.

    It has changed if the columns that training read as numbers, and that prove a mark now, all prove the other one.
    """
    marks = segment.decimals
    if marks.guess is None:
        return segment
    found = positions(tuple(trained), tuple(segment.schema.names))
    proofs = {name: marks.proved[n] for name, n in found.items() if marks.proved[n]}
    if not proofs or any(mark != marks.guess or mark == trained[name] for name, mark in proofs.items()):
        return segment
    return replace(segment, decimals=DecimalMarks(tuple(mark or marks.guess for mark in marks.proved)))


def _row_group_slices(segments: Sequence[Segment], target: int, workers: int | None) -> Iterator[Slice]:
    """Row groups, the large ones cut. Each cut decodes its group from the start, so there are few.

    It would also download the group again, so remote ones stay whole. Without `workers`, all are cut to the target.
    """
    for segment in segments:
        most_cuts = math.inf if workers is None else workers if segment.is_local else 1
        start = 0
        for rows in filter(None, segment.group_sizes):
            cuts = min(max(round(rows / target), 1), most_cuts)
            step = math.ceil(rows / cuts)
            for offset in range(0, rows, step):
                yield Slice(segment, start + offset, min(step, rows - offset))
            start += rows
