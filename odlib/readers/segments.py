"""Making input files readable from any row: Parquet as it is, and streams by spooling them to Arrow files."""

import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.options import ReadOptions
from odlib.readers import text
from odlib.readers.files import InputFile
from odlib.readers.text import Block
from odlib.tables.names import named

MAX_COLUMNS = 5000
BROKEN = "\0broken"  # the spooled column that holds the text of lines that are no rows
_WORTH_DICTIONARIES = 10_000  # rows
_OPEN_COLUMNS, _SHORT_GROUP = 200, 2**17
_NOT_TABLES = (".xlsx", ".xls", ".ods", ".orc", ".avro", ".feather", ".arrow", ".pkl", ".db", ".sqlite")


@dataclass(frozen=True)
class Segment:
    """A Parquet file, or a spooled block of an input."""

    source: str  # the input, as `source_file` names it
    location: Location
    spooled: bool
    schema: pa.Schema
    groups: tuple[int, ...]  # rows in each row group
    first_row: int = 0  # within the input
    decimals: tuple[str | None, ...] | None = None
    hive: dict[str, str | None] = field(default_factory=dict)  # every key=value folder above the input
    hive_columns: tuple[str, ...] = ()  # those that belong to the table, being below the folder that was named
    sparse: bool = False  # whether a column that is absent is merely empty, as in JSON

    @property
    def rows(self) -> int:
        return sum(self.groups)

    def names(self, implied: bool = True) -> tuple[str, ...]:
        """The stored columns, then the Hive ones; with `implied`, also those above the folder that was named."""
        stored = named(self.schema.names)
        return (*stored, *(name for name in (self.hive if implied else self.hive_columns) if name not in stored))

    def read(self, columns: Sequence[int], start: int, rows: int, batch_rows: int) -> Iterator[pa.Table]:
        """The stored columns at these positions, and then BROKEN if any line is."""
        with explained(self.source), self.location.open() as stream:
            if self.spooled:
                table = pa.ipc.open_file(stream).read_all().slice(start, rows)
                yield table.select([*columns, *range(len(self.schema), table.num_columns)])
                return
            ends = list(accumulate(self.groups))
            groups = [n for n, end in enumerate(ends) if end > start and end - self.groups[n] < start + rows]
            skip = start - (ends[groups[0]] - self.groups[groups[0]])
            fields = [self.schema.field(n) for n in columns]
            names = [each.name for each in fields]
            # Without these buffer settings, Arrow holds whole row groups, or the whole file.
            settings = {"pre_buffer": False, "buffer_size": 2**15, "page_checksum_verification": True}
            file = pq.ParquetFile(stream, **settings)
            if _groups(file) != self.groups:
                raise OdlibError("it changed while it was being read. Run again")
            if rows >= _WORTH_DICTIONARIES and (repeating := _repeating_text(file.metadata.row_group(groups[0]))):
                file = pq.ParquetFile(stream, metadata=file.metadata, read_dictionary=repeating, **settings)
            for batch in _batches(file, groups, names, batch_rows):
                wanted = batch.slice(min(skip, len(batch)), rows)
                skip, rows = max(skip - len(batch), 0), rows - len(wanted)
                if len(wanted):
                    yield pa.table(wanted.select(names))
                if not rows:
                    return


@contextlib.contextmanager
def explained(source: str) -> Iterator[None]:
    """Name the file in what goes wrong while reading it."""
    try:
        yield
    except (OdlibError, OSError, EOFError, UnicodeError, pa.ArrowException, *_DAMAGED) as error:
        cause = str(error).splitlines()[0].rstrip(".") if str(error) else type(error).__name__
        if isinstance(error, UnicodeError) or "invalid UTF8" in cause:
            cause = "it is not text in this encoding. Give --encoding, such as cp1252 or utf-16"
        elif "straddl" in cause:
            cause = f"a line is longer than the limit of {text.MAX_LINE >> 20} MB, or a quote is never closed"
        elif not isinstance(error, OdlibError | PermissionError | FileNotFoundError):
            cause = f"it is damaged or cut short ({cause}). Export it again"
        raise OdlibError(f"Cannot read {source}: {cause}.") from None


_DAMAGED = zlib.error, lzma.LZMAError, zipfile.BadZipFile


def segments_of(file: InputFile, spool: Location, options: ReadOptions, expected: Sequence[str]) -> list[Segment]:
    """The segments of a file. Text is parsed, once, into files whose names start with `spool`."""
    source = str(file.location)
    with explained(source):
        form = file.format or _format_by_content(file)
        if form == "parquet":
            with file.location.open() as stream:
                parquet = pq.ParquetFile(stream)
            schema = _within_limit(parquet.schema_arrow.remove_metadata())
            decimals = (options.decimal,) * len(schema) if options.decimal else None
            segments = [Segment(source, file.location, False, schema, _groups(parquet), decimals=decimals)]
    if form != "parquet":
        blocks = (
            text.jsonl_blocks(file.location, options)
            if form == "jsonl"
            else text.csv_blocks(file.location, options, expected)
        )
        segments = spool_blocks(_explaining(blocks, source), source, spool)
    hive, own = file.hive_values(), tuple(file.hive_values(below_root=True))
    return [replace(each, hive=hive, hive_columns=own, sparse=form == "jsonl") for each in segments if each.rows]


def _groups(file: pq.ParquetFile) -> tuple[int, ...]:
    footer = file.metadata
    return tuple(footer.row_group(n).num_rows for n in range(footer.num_row_groups))


def _batches(file: pq.ParquetFile, groups: list[int], names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    """An open column holds about a megabyte of pages. Of a wide, short row group, the whole takes less than that."""
    if len(names) <= _OPEN_COLUMNS or max(file.metadata.row_group(n).num_rows for n in groups) > _SHORT_GROUP:
        yield from file.iter_batches(rows, groups, names, use_threads=False)
        return
    for group in groups:
        blocks = (names[first : first + _OPEN_COLUMNS] for first in range(0, len(names), _OPEN_COLUMNS))
        columns = [c for block in blocks for c in file.read_row_group(group, block, False).select(block).columns]
        yield from pa.table(columns, names).to_batches(rows)
        del columns


def _repeating_text(group: pq.RowGroupMetaData) -> list[int]:
    """The text columns that are stored as small codes. Reading them as codes spares decoding and hashing each cell."""
    chunks = enumerate(map(group.column, range(group.num_columns)))
    return [
        n
        for n, chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY" and chunk.total_uncompressed_size < 4 * group.num_rows
        if chunk.has_dictionary_page and "." not in chunk.path_in_schema
    ]


def _explaining(blocks: Iterator[Block], source: str) -> Iterator[Block]:
    """Blame the input for faults in reading it, but not for those in writing the spool."""
    with explained(source):
        for block in blocks:
            _within_limit(block.table.schema)
            yield block


def spool_blocks(blocks: Iterable[Block], source: str, spool: Location) -> list[Segment]:
    """Write a stream's blocks where any worker can open them."""
    segments, first_row = [], 0
    for number, block in enumerate(blocks):
        table = block.table if block.broken is None else block.table.append_column(BROKEN, block.broken)
        location = Location(spool.fs, f"{spool.path}-{number}.arrow")
        with location.open("wb") as stream, pa.ipc.new_file(stream, table.schema) as writer:
            writer.write_table(table)
        segments.append(Segment(source, location, True, block.table.schema, (len(table),), first_row, block.decimals))
        first_row += len(table)
    return segments


def _format_by_content(file: InputFile) -> str:
    if file.location.name.lower().endswith(_NOT_TABLES):
        raise OdlibError("odlib reads Parquet, CSV, TSV and JSON Lines. Save it as one of these")
    start = file.location.fs.cat_file(file.location.path, start=0, end=4) if file.size else b""
    return "parquet" if start == b"PAR1" else "jsonl" if start.startswith(b"{") else "csv"


def _within_limit(schema: pa.Schema) -> pa.Schema:
    if len(schema) > MAX_COLUMNS:
        raise OdlibError(f"it has {len(schema):,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer")
    return schema
