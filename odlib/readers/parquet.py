"""Reading some of a Parquet file's rows in bounded memory, and from an object store only the bytes that hold them."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.readers.blocks import batch_bytes
from odlib.readers.downloads import RemoteFile
from odlib.tables.cells import one_array

_WORTH_DICTIONARIES = 10_000  # rows
_OPEN_COLUMNS = 200
_SHORT_GROUP = 2**17  # rows
_BUFFER = 2**15  # bytes for each open column
_DOWNLOAD = 2**26  # bytes of a remote file that are held at once
_PROBED_ROWS = 256
_CUT_BOUND = 16  # bytes: the shortest to which a writer cuts them
_SMALL_FOOTER = 2**15  # bytes


@dataclass(frozen=True)
class ParquetSource:
    """A Parquet file, as it was when the run was planned."""

    location: Location
    size: int
    group_sizes: tuple[int, ...]  # rows in each row group
    checksum: int  # of the footer
    footer: bytes | None  # of a remote file, if it is small: it may be much of the file, so it is downloaded once

    @classmethod
    def open(cls, location: Location, size: int) -> tuple[ParquetSource, pq.ParquetFile]:
        """Also gives the file's footer, parsed."""
        footer = _read_footer(location, size)
        described = _open(pa.BufferReader(footer))
        is_kept = not location.is_local and len(footer) <= _SMALL_FOOTER
        group_sizes = tuple(described.metadata.row_group(n).num_rows for n in range(described.num_row_groups))
        return cls(location, size, group_sizes, zlib.crc32(footer), footer if is_kept else None), described

    @property
    def group_starts(self) -> list[int]:
        """The first row of each row group, and then the number of rows."""
        return [0, *accumulate(self.group_sizes)]

    def read_range(self, names: list[str], start: int, rows: int, batch_rows: int) -> Iterator[pa.Table]:
        """These columns of `rows` rows from `start` on."""
        bounds = self.group_starts
        groups = [n for n in range(len(self.group_sizes)) if bounds[n + 1] > start and bounds[n] < start + rows]
        to_skip = start - bounds[groups[0]]
        for batch in self.read_groups(names, groups, batch_rows, as_codes=rows >= _WORTH_DICTIONARIES):
            wanted = batch.slice(min(to_skip, len(batch)), rows)
            to_skip = max(to_skip - len(batch), 0)
            rows -= len(wanted)
            if len(wanted):
                yield pa.table(wanted)
            if not rows:
                return

    def read_positions(self, names: list[str], positions: np.ndarray, batch_rows: int) -> Iterator[pa.Table]:
        """These columns of the rows at these rising positions. Row groups that hold none of them are not read."""
        group_of_row = np.searchsorted(self.group_starts, positions, side="right") - 1
        groups = np.unique(group_of_row).tolist()
        skipped_sizes = np.array(self.group_sizes)
        skipped_sizes[groups] = 0
        places = positions - skipped_sizes.cumsum()[group_of_row]  # among the rows that are read
        done = 0
        for batch in self.read_groups(names, groups, batch_rows, as_codes=len(positions) >= _WORTH_DICTIONARIES):
            first, last = np.searchsorted(places, [done, done + len(batch)])
            if last > first:
                arrays = [one_array(column).take(places[first:last] - done) for column in batch.columns]
                yield pa.table(arrays, names) if names else pa.table(batch.slice(0, last - first))
            done += len(batch)
            if last == len(places):
                return

    def read_groups(
        self, names: list[str], groups: list[int], batch_rows: int, as_codes: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """With `as_codes`, text that repeats comes as dictionaries."""
        read_footer = _unchanged_footer if self.location.is_local else _downloaded_footer
        footer = pq.read_metadata(pa.BufferReader(self.footer or read_footer(self)))
        coded = _repeating_text(footer.row_group(groups[0])) if as_codes else None
        if self.location.is_local:
            with self.location.open() as stream:
                file = _open(stream, metadata=footer, read_dictionary=coded)
                yield from _batches(file, groups, names, batch_rows)
            return
        remote = RemoteFile(self.location, self.size)
        buffer_size = max(_DOWNLOAD // max(len(names), 8), _BUFFER)
        file = _open(remote, buffer_size, metadata=footer, read_dictionary=coded)
        for some_groups, ranges in _downloads(footer, groups, names):
            # A larger row group comes through the buffers of its columns, a request at a time.
            remote.prefetch(ranges if sum(map(len, ranges)) <= _DOWNLOAD else ())
            yield from _batches(file, some_groups, names, batch_rows)


def _open(stream: Any, buffer_size: int = _BUFFER, **settings: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream,
        # Without these two, Arrow holds whole row groups, or the whole file.
        pre_buffer=False,
        buffer_size=buffer_size,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # Arrow's default, nanoseconds, wraps around after the year 2262
        **settings,
    )


def _read_footer(location: Location, size: int) -> bytes:
    """The footer with the file's last 8 bytes, which give its length. Arrow would read 64 KB, whatever that is."""
    with location.open() if location.is_local else RemoteFile(location, size) as stream:
        size = stream.seek(0, 2)
        stream.seek(max(size - 8, 0))
        ending = stream.read(8)
        length = int.from_bytes(ending[:4], "little")
        if ending.endswith(b"PARE"):
            raise OdlibError("it is encrypted. Export it without Parquet's encryption")
        if not ending.endswith(b"PAR1") or length + 8 > size:
            raise EOFError("it does not end as Parquet files do")
        stream.seek(size - 8 - length)
        return stream.read(length) + ending


def _unchanged_footer(source: ParquetSource) -> bytes:
    footer = _read_footer(source.location, source.size)
    if zlib.crc32(footer) != source.checksum:
        raise OdlibError("it changed while it was being read. Run again")
    return footer


_downloaded_footer = lru_cache(maxsize=4)(_unchanged_footer)  # a worker reads many partitions of a large file


def _downloads(footer: pq.FileMetaData, groups: list[int], names: list[str]) -> Iterator[tuple[list[int], list[range]]]:
    """Runs of row groups to download together, each with the byte ranges of these columns."""
    columns = _leaf_columns(footer, names)
    run: list[int] = []
    ranges: list[range] = []
    size = 0
    for number in groups:
        group = footer.row_group(number)
        own_ranges = [_byte_range(group.column(position)) for position in columns]
        own_size = sum(map(len, own_ranges))
        if run and size + own_size > _DOWNLOAD:
            yield run, ranges
            run, ranges, size = [], [], 0
        run.append(number)
        ranges += own_ranges
        size += own_size
    yield run, ranges


def _leaf_columns(footer: pq.FileMetaData, names: Sequence[str]) -> list[int]:
    """A nested column is stored as several, whose paths start with its name."""
    wanted = set(names)
    paths = (footer.schema.column(position).path for position in range(footer.num_columns))
    return [position for position, path in enumerate(paths) if path in wanted or path.partition(".")[0] in wanted]


def _byte_range(chunk: pq.ColumnChunkMetaData) -> range:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return range(start, start + chunk.total_compressed_size)


def integer_categories(schema: pa.Schema) -> frozenset[str]:
    """The columns that pandas saved as categories of whole numbers. Only its own metadata remembers."""
    if b'"categorical"' not in (schema.metadata or {}).get(b"pandas", b""):
        return frozenset()
    described = schema.pandas_metadata["columns"]
    categories = {column.get("field_name") for column in described if column["pandas_type"] == "categorical"}
    return frozenset(field.name for field in schema if field.name in categories and pa.types.is_integer(field.type))


def as_categories(table: pa.Table, names: frozenset[str]) -> pa.Table:
    for name in names.intersection(table.column_names):
        table = table.set_column(table.schema.get_field_index(name), name, table[name].dictionary_encode())
    return table


def _batches(file: pq.ParquetFile, groups: list[int], names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    """An open column holds about a megabyte of pages. Of a wide, short row group, the whole takes less than that."""
    rows = min(rows, max(int(batch_bytes(rows, len(names)) / _text_per_row(file, groups, names)), 1))
    longest_group = max(file.metadata.row_group(n).num_rows for n in groups)
    if len(names) <= _OPEN_COLUMNS or longest_group > _SHORT_GROUP:
        for batch in file.iter_batches(rows, groups, names, use_threads=False):
            yield batch.select(names)
        return
    for group in groups:
        columns = []
        for first in range(0, len(names), _OPEN_COLUMNS):
            some_names = names[first : first + _OPEN_COLUMNS]
            columns += file.read_row_group(group, some_names, use_threads=False).select(some_names).columns
        yield from pa.table(columns, names).to_batches(rows)


def _text_per_row(file: pq.ParquetFile, groups: list[int], names: list[str]) -> float:
    """Bytes, in the row group that has the most. A text that repeats is stored once, so a few rows are read to see."""
    footer = file.metadata
    leaves = [n for n in _leaf_columns(footer, names) if footer.schema.column(n).physical_type == "BYTE_ARRAY"]
    most = 1.0
    for group in map(footer.row_group, groups):
        most = max(most, sum(group.column(n).total_uncompressed_size for n in leaves) / max(group.num_rows, 1))
    first = footer.row_group(groups[0])
    if with_dictionary := [first.column(n).path_in_schema for n in leaves if _may_repeat_long_text(first.column(n))]:
        for sample in islice(file.iter_batches(_PROBED_ROWS, groups[:1], with_dictionary, use_threads=False), 1):
            most = max(most, sample.nbytes / len(sample))
    return most


def _may_repeat_long_text(chunk: pq.ColumnChunkMetaData) -> bool:
    """Writers leave out or cut short the bounds of long texts."""
    if not chunk.has_dictionary_page or chunk.total_uncompressed_size > 64 * chunk.num_values + 2**20:
        return False
    bounds = chunk.statistics
    return bounds is None or not bounds.has_min_max or max(len(bounds.min_raw), len(bounds.max_raw)) >= _CUT_BOUND


def _repeating_text(group: pq.RowGroupMetaData) -> list[int]:
    """The text columns that are stored as small codes. Reading them as codes spares decoding and hashing each cell."""
    found = []
    for position in range(group.num_columns):
        chunk = group.column(position)
        is_flat_text = chunk.physical_type == "BYTE_ARRAY" and "." not in chunk.path_in_schema
        if is_flat_text and chunk.has_dictionary_page and chunk.total_uncompressed_size < 4 * group.num_rows:
            found.append(position)
    return found
