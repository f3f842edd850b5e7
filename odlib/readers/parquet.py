"""Reading a range of a Parquet file's rows in bounded memory."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError

_WORTH_DICTIONARIES = 10_000  # rows
_OPEN_COLUMNS = 200
_SHORT_GROUP = 2**17  # rows


def open_parquet(stream: Any, **settings: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream,
        # Without these two, Arrow holds whole row groups, or the whole file.
        pre_buffer=False,
        buffer_size=2**15,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # Arrow's default, nanoseconds, wraps around after the year 2262
        **settings,
    )


def row_group_sizes(file: pq.ParquetFile) -> tuple[int, ...]:
    footer = file.metadata
    return tuple(footer.row_group(n).num_rows for n in range(footer.num_row_groups))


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


def read_rows(
    stream: Any, group_sizes: tuple[int, ...], names: list[str], start: int, rows: int, batch_rows: int
) -> Iterator[pa.Table]:
    """These columns of `rows` rows from `start` on. `group_sizes` are those that the file had when it was planned."""
    file = open_parquet(stream)
    if row_group_sizes(file) != group_sizes:
        raise OdlibError("it changed while it was being read. Run again")
    bounds = [0, *accumulate(group_sizes)]
    groups = [n for n in range(len(group_sizes)) if bounds[n + 1] > start and bounds[n] < start + rows]
    if rows >= _WORTH_DICTIONARIES and (repeating := _repeating_text(file.metadata.row_group(groups[0]))):
        file = open_parquet(stream, metadata=file.metadata, read_dictionary=repeating)
    to_skip = start - bounds[groups[0]]
    for batch in _batches(file, groups, names, batch_rows):
        wanted = batch.slice(min(to_skip, len(batch)), rows)
        to_skip = max(to_skip - len(batch), 0)
        rows -= len(wanted)
        if len(wanted):
            yield pa.table(wanted.select(names))
        if not rows:
            return


def _batches(file: pq.ParquetFile, groups: list[int], names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    """An open column holds about a megabyte of pages. Of a wide, short row group, the whole takes less than that."""
    longest_group = max(file.metadata.row_group(n).num_rows for n in groups)
    if len(names) <= _OPEN_COLUMNS or longest_group > _SHORT_GROUP:
        yield from file.iter_batches(rows, groups, names, use_threads=False)
        return
    for group in groups:
        columns = []
        for first in range(0, len(names), _OPEN_COLUMNS):
            some_names = names[first : first + _OPEN_COLUMNS]
            columns += file.read_row_group(group, some_names, use_threads=False).select(some_names).columns
        yield from pa.table(columns, names).to_batches(rows)


def _repeating_text(group: pq.RowGroupMetaData) -> list[int]:
    """The text columns that are stored as small codes. Reading them as codes spares decoding and hashing each cell."""
    found = []
    for position in range(group.num_columns):
        chunk = group.column(position)
        is_flat_text = chunk.physical_type == "BYTE_ARRAY" and "." not in chunk.path_in_schema
        if is_flat_text and chunk.has_dictionary_page and chunk.total_uncompressed_size < 4 * group.num_rows:
            found.append(position)
    return found
