"""Making input files readable from any row: Parquet as it is, and streams by spooling them to Arrow files."""

import contextlib
import logging
import secrets
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, Unavailable, is_passing
from odlib.local_copies import LocalCopies
from odlib.locations import Location
from odlib.options import ReadOptions
from odlib.readers.archives import contents_of
from odlib.readers.blocks import MAX_COLUMNS, Block, too_wide
from odlib.readers.decimals import DecimalMarks
from odlib.readers.delimited import csv_blocks
from odlib.readers.file_views import FileView
from odlib.readers.input_file import InputFile
from odlib.readers.json_lines import jsonl_blocks
from odlib.readers.parquet import ParquetSource, as_categories, integer_categories
from odlib.readers.quoting import OtherQuoting
from odlib.readers.snapshots import Snapshot
from odlib.readers.sparse_columns import dense_schema, dense_tables
from odlib.readers.streams import MAX_LINE, UNREADABLE, Content, is_parquet
from odlib.readers.totals import ends_in_totals
from odlib.readers.workbooks import sheet_blocks
from odlib.retries import retrying
from odlib.tables.names import named
from odlib.threads import streamed_in_threads

log = logging.getLogger(__name__)

BROKEN = "\0broken"  # the spooled column that holds the text of lines that are no rows


@dataclass(frozen=True)
class Segment:
    """A Parquet file, perhaps of a lake table, or a spooled block of an input."""

    source: str  # the input, as `source_file` names it
    file: ParquetSource | FileView | Location  # the latter is a spooled block
    schema: pa.Schema
    group_sizes: tuple[int, ...]  # rows in each row group
    first_row: int = 0  # within the input
    decimals: DecimalMarks = field(default_factory=DecimalMarks)
    hive: dict[str, str | None] = field(default_factory=dict)  # every key=value folder above the input
    hive_columns: tuple[str, ...] = ()  # those that belong to the table, being below the folder that was named
    sparse: bool = False  # whether a column that is absent is merely empty, as in JSON
    is_text: bool = False  # whether the input stores no types
    categories: frozenset[str] = frozenset()  # columns of whole numbers that are codes

    @property
    def rows(self) -> int:
        return sum(self.group_sizes)

    @property
    def is_local(self) -> bool:
        return (self.file if isinstance(self.file, Location) else self.file.location).is_local

    def names(self, implied: bool = True) -> tuple[str, ...]:
        """The stored columns, then the Hive ones; with `implied`, also those above the folder that was named."""
        stored = named(self.schema.names)
        from_folders = self.hive if implied else self.hive_columns
        return (*stored, *(name for name in from_folders if name not in stored))

    def row_numbers(self, start: int, rows: int) -> np.ndarray:
        """Within the input. Those of a lake table's file count its deleted rows too, so they never change."""
        if isinstance(self.file, FileView):
            return self.file.positions(start, rows)
        return np.arange(self.first_row + start, self.first_row + start + rows)

    def read(self, columns: Sequence[int], start: int, rows: int, batch_rows: int) -> Iterator[pa.Table]:
        """The stored columns at these positions, and then BROKEN if any line is."""
        with _naming_faults(self.source):
            if isinstance(self.file, Location):
                table = _read_spooled(self.file).slice(start, rows)
                broken_column = range(len(self.schema), table.num_columns)
                yield from dense_tables(table.select([*columns, *broken_column]), batch_rows)
            else:
                names = [self.schema.field(n).name for n in columns]
                for table in self.file.read_range(names, start, rows, batch_rows):
                    yield as_categories(table, self.categories) if self.categories else table


def _read_spooled(block: Location) -> pa.Table:
    with block.open() if block.is_local else pa.BufferReader(block.read()) as stream:
        return pa.ipc.open_file(stream).read_all()


@retrying
def segments_of(file: InputFile, spool: Location, options: ReadOptions, expected: Sequence[str]) -> list[Segment]:
    """The segments of a file. Text is parsed into files whose names start with `spool`."""
    segments = []
    contents = []
    with contextlib.ExitStack() as stack:
        with _naming_faults(str(file)):
            if file.size != 0 and is_parquet(file.location):
                segments.append(_parquet_segment(file, options, spool.copies))
            else:
                contents = contents_of(stack.enter_context(Content.held_open(file.location)))
        for number, content in enumerate(contents):
            source = f"{file}/{content.member}" if len(contents) > 1 else str(file)
            segments += _text_segments(content, source, spool.with_ending(f"-{number}"), options, expected)
    hive = file.hive_values()
    hive_columns = tuple(file.hive_values(below_root=True))
    return [replace(segment, hive=hive, hive_columns=hive_columns) for segment in segments if segment.rows]


def snapshot_segments(snapshot: Snapshot, options: ReadOptions, copies: LocalCopies | None) -> list[Segment]:
    """One for each data file that has rows to show. They are read in place."""
    segments = []
    for file in snapshot.files:
        with _naming_faults(str(file.location)):
            view = FileView.open(replace(file, location=replace(file.location, copies=copies)), snapshot)
            _check_width(view.schema)
        segment = Segment(
            str(file.location),
            view,
            schema=view.schema,
            group_sizes=view.group_sizes,
            decimals=_given_marks(options, view.schema),
            hive_columns=tuple(file.partition),
        )
        segments.append(segment)
    return [segment for segment in segments if segment.rows]


def spool_blocks(blocks: Iterable[Block], source: str, spool: Location) -> list[Segment]:
    """Write a stream's blocks where any worker can open them. Threads do so while the next are read."""
    packing = pa.ipc.IpcWriteOptions(compression=None if spool.is_local else "zstd", use_threads=False)
    attempt = secrets.token_hex(4)  # a file may be spooled again, and a copy of a block must never be out of date

    def write(numbered: tuple[int, Block]) -> Segment:
        number, block = numbered
        table = block.table if block.broken is None else block.table.append_column(BROKEN, block.broken)
        location = spool.with_ending(f"-{attempt}-{number}.arrow")
        with location.open("wb") as stream, pa.ipc.new_file(stream, table.schema, options=packing) as writer:
            writer.write_table(table)
        schema = dense_schema(block.table.schema)
        return Segment(source, location, schema, group_sizes=(len(table),), decimals=block.decimals)

    segments = []
    first_row = 0
    for segment in streamed_in_threads(write, enumerate(blocks)):
        segments.append(replace(segment, first_row=first_row))
        first_row += segment.rows
    return segments


def _parquet_segment(file: InputFile, options: ReadOptions, copies: LocalCopies | None) -> Segment:
    source, footer = ParquetSource.open(replace(file.location, copies=copies), file.size)
    schema = footer.schema_arrow
    _check_width(schema)
    return Segment(
        str(file),
        source,
        schema=schema.remove_metadata(),
        categories=integer_categories(schema),
        group_sizes=source.group_sizes,
        decimals=_given_marks(options, schema),
    )


def _given_marks(options: ReadOptions, schema: pa.Schema) -> DecimalMarks:
    return DecimalMarks.given(options.decimal, len(schema)) if options.decimal else DecimalMarks()


def _text_segments(
    content: Content, source: str, spool: Location, options: ReadOptions, expected: Sequence[str]
) -> list[Segment]:
    def spool_all(blocks: Iterator[Block]) -> list[Segment]:
        segments = spool_blocks(_checked(blocks, source), source, spool)
        return [replace(segment, is_text=True) for segment in segments]

    def spool_table(blocks: Iterator[Block]) -> list[Segment]:
        last: deque[Block] = deque(maxlen=1)
        segments = [segment for segment in spool_all(_remembering(blocks, last)) if segment.rows]
        if segments and ends_in_totals(last[0], partial(_read_column, segments)):
            log.warning("Skipped the row of totals that %s ends in.", source)
            segments[-1] = replace(segments[-1], group_sizes=(segments[-1].rows - 1,))
        return segments

    with _naming_faults(source):
        text_format = content.text_format(options.encoding)
    if text_format == "workbook":
        return spool_table(sheet_blocks(content, options, expected))
    if text_format == "jsonl":
        return [replace(segment, sparse=True) for segment in spool_all(jsonl_blocks(content, options))]
    try:
        return spool_table(csv_blocks(content, options, expected))
    except OtherQuoting as found:
        return spool_table(csv_blocks(content, options, expected, found.quoting))


def _remembering(blocks: Iterator[Block], last: deque[Block]) -> Iterator[Block]:
    for block in blocks:
        if len(block.table):
            last.append(block)
        yield block


def _read_column(segments: Sequence[Segment], position: int) -> Iterator[pa.Table]:
    for segment in segments:
        yield from segment.read([position], 0, segment.rows, segment.rows)


def _checked(blocks: Iterator[Block], source: str) -> Iterator[Block]:
    """Blame the input for faults in reading it, but not for those in writing the spool."""
    with _naming_faults(source):
        for block in blocks:
            _check_width(block.table.schema)
            yield block


def _check_width(schema: pa.Schema) -> None:
    if len(schema) > MAX_COLUMNS:
        raise too_wide(len(schema))


@contextlib.contextmanager
def _naming_faults(source: str) -> Iterator[None]:
    """Name the file in what goes wrong while reading it."""
    try:
        yield
    except (OdlibError, *UNREADABLE) as error:
        if isinstance(error, Unavailable) or is_passing(error):
            raise
        cause = str(error).splitlines()[0].rstrip(".") if str(error) else type(error).__name__
        if isinstance(error, UnicodeError) or "invalid UTF8" in cause:
            cause = "it is not text in this encoding. Give --encoding, such as cp1252 or utf-16"
        elif "straddl" in cause:
            cause = f"a line is longer than the limit of {MAX_LINE >> 20} MB, or a quote is never closed"
        elif not isinstance(error, OdlibError | PermissionError | FileNotFoundError):
            cause = f"it is damaged or cut short ({cause}). Export it again"
        raise OdlibError(f"Cannot read {source}: {cause}.") from None
