"""CSV and its like, streamed as blocks of text cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from odlib.errors import OdlibError
from odlib.options import ReadOptions
from odlib.readers.blocks import Block
from odlib.readers.decimals import DecimalMarks, find_decimal_marks
from odlib.readers.dialect import BODY_LINES, Dialect, find_dialect
from odlib.readers.quoting import OtherQuoting, Quoting, QuotingSniffer
from odlib.readers.streams import MAX_LINE, Content, read_lines
from odlib.threads import streamed_in_threads

_HEAD = 2**18  # characters
_OVERHANG = 2**16  # bytes
_CHUNK = MAX_LINE - _OVERHANG  # with the rest of its last row, it is nearly always one of Arrow's blocks
_END_MARK = "\0end"

_Parsed = tuple[pa.Table, pa.Array | None]  # a table of text, and its lines that are no rows


def csv_blocks(
    content: Content, options: ReadOptions, expected: Sequence[str], quoting: Quoting | None = None
) -> Iterator[Block]:
    """Unless `quoting` is given, this raises OtherQuoting where the first lines turn out to have misled."""
    with content.open_text(options.encoding) as text:
        lines = read_lines(text, _HEAD, at_least=(options.header_line or 0) + 40)
    start = "".join(lines[:40])[:40]
    if start.count("\0") > len(start) / 4:
        raise OdlibError("it is not text in this encoding. If it is UTF-16, give --encoding utf-16")
    dialect = find_dialect(lines, options, expected, quoting)
    if dialect is None or len(lines) <= dialect.header_lines:
        return

    chunks = _utf8_chunks(content, options.encoding, dialect.quoting.quote)
    if quoting is None:
        chunks = _checking_quoting(chunks, dialect, lines, options.column_names)
    if dialect.quoting.escape:
        chunks = (dialect.quoting.protect_backslashes(chunk, dialect.delimiter) for chunk in chunks)
    decimals = DecimalMarks.given(options.decimal, len(dialect.names)) if options.decimal else None
    for table, broken in _parse_chunks(chunks, dialect):
        decimals = decimals or find_decimal_marks(table, dialect.delimiter)
        yield Block(table.rename_columns(dialect.names), broken, decimals)


def _utf8_chunks(content: Content, encoding: str | None, quote: str | None) -> Iterator[bytes]:
    """The content in pieces that end where lines do and, as far as counting quotes can tell, where rows do."""
    stream: Any
    is_utf8 = encoding in (None, "utf-8")
    mark = quote.encode() if quote and is_utf8 else quote
    with content.open() if is_utf8 else content.open_text(encoding) as stream:
        while chunk := stream.read(_CHUNK):
            ending = stream.readline(MAX_LINE)
            quotes = chunk.count(mark) + ending.count(mark) if mark and (mark in chunk or mark in ending) else 0
            while quotes % 2 and len(ending) < _OVERHANG and (line := stream.readline(MAX_LINE)):
                ending += line
                quotes += line.count(mark)
            chunk += ending
            yield chunk if is_utf8 else chunk.encode()


def _checking_quoting(
    chunks: Iterator[bytes], dialect: Dialect, head: list[str], given_names: Sequence[str]
) -> Iterator[bytes]:
    """The first quote that tells how a file is quoted may stand anywhere in it."""
    first_lines = head[dialect.title_lines : dialect.title_lines + BODY_LINES]
    if given_names:
        sniffer = QuotingSniffer(dialect.delimiter, len(given_names)).with_first_lines(first_lines)
    else:
        sniffer = QuotingSniffer.for_lines(first_lines, dialect.delimiter)
    for chunk in chunks:
        sniffer.add_block(chunk)
        if sniffer.best != dialect.quoting:
            raise OtherQuoting(sniffer.best)
        yield chunk


class _ChunkStream:
    """The little of a file that Arrow needs."""

    closed = False

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks = chunks
        self.unread = b""

    def read(self, size: int) -> bytes:
        chunk = self.unread or next(self.chunks, b"")
        self.unread = chunk[size:]
        return chunk[:size]


def _parse_chunks(chunks: Iterator[bytes], dialect: Dialect) -> Iterator[_Parsed]:
    """Threads parse the chunks on their own. From the first that does not end with a row, they are one stream."""
    without_header = replace(dialect, header_lines=0)
    is_one_stream = False

    def attempt(numbered: tuple[int, bytes]) -> _Attempt:
        number, chunk = numbered
        own_dialect = without_header if number else dialect
        return _Attempt(chunk, own_dialect, None if is_one_stream else _parse_alone(chunk, own_dialect))

    attempts = streamed_in_threads(attempt, enumerate(chunks))
    for each in attempts:
        if each.tables is None:
            is_one_stream = True
            rest = chain([each.chunk], (later.chunk for later in attempts))
            yield from _parse(_ChunkStream(rest), each.dialect)
            return
        yield from each.tables


@dataclass(frozen=True)
class _Attempt:
    chunk: bytes
    dialect: Dialect
    tables: list[_Parsed] | None


def _parse_alone(chunk: bytes, dialect: Dialect) -> list[_Parsed] | None:
    """The tables of a chunk that starts with a row, or None unless it ends with one.

    A marked row is added to the chunk. It comes back as a row only if no cell was still open.
    """
    marked_row = _END_MARK + dialect.delimiter * (len(dialect.names) - 1)
    try:
        *tables, (last, broken) = _parse(pa.BufferReader(chunk + marked_row.encode()), dialect)
    except OdlibError, ValueError:  # the cut may be at fault, and if not, the stream will raise it too
        return None
    if last.column(0)[-1:].to_pylist() != [_END_MARK]:
        return None
    return [*tables, (last[:-1], None if broken is None else broken[:-1])]


def _parse(stream: _ChunkStream | pa.BufferReader, dialect: Dialect) -> Iterator[_Parsed]:
    ragged: dict[int, str] = {}  # by position among the records
    keys = [str(n) for n in range(len(dialect.names))]

    def set_aside(row: Any) -> str:
        ragged[row.number - dialect.header_lines - 1] = row.text
        return "skip"

    reading = csv.ReadOptions(
        use_threads=False,  # or ragged lines come without their numbers
        block_size=MAX_LINE,
        skip_rows=dialect.header_lines,
        column_names=keys,
    )
    parsing = csv.ParseOptions(
        delimiter=dialect.delimiter,
        quote_char=dialect.quoting.quote or False,
        escape_char=dialect.quoting.escape or False,
        newlines_in_values=True,
        invalid_row_handler=set_aside,
    )
    as_text = csv.ConvertOptions(
        column_types=dict.fromkeys(keys, pa.string()), null_values=[""], strings_can_be_null=True
    )
    reader = csv.open_csv(stream, reading, parsing, as_text)
    rows_done = 0
    for batch in reader:
        table, broken = _with_ragged_lines(pa.table(batch), ragged, rows_done)
        rows_done += len(table)
        _refuse_swallowed_rows([*batch.columns, broken], dialect)
        yield _without_blanks(table, broken, dialect)
    if ragged:
        table, broken = _with_ragged_lines(reader.schema.empty_table(), ragged, rows_done)
        _refuse_swallowed_rows([broken], dialect)
        yield _without_blanks(table, broken, dialect)


def _with_ragged_lines(table: pa.Table, ragged: dict[int, str], first_row: int) -> _Parsed:
    """Put the ragged lines back in their places, as empty rows, and remove them from `ragged`."""
    texts: dict[int, str] = {}
    for position in sorted(ragged):
        place = position - first_row
        rows_so_far = len(table) + len(texts)
        if place <= rows_so_far:  # a line further on belongs to a later table
            texts[place] = ragged.pop(position)
    if not texts:
        return table, None
    is_ragged = np.zeros(len(table) + len(texts), bool)
    is_ragged[list(texts)] = True
    place_among_texts = pa.array(is_ragged.cumsum() - 1, mask=~is_ragged)
    place_among_rows = pa.array((~is_ragged).cumsum() - 1, mask=is_ragged)
    broken = pa.array(list(texts.values()), pa.string()).take(place_among_texts)
    return table.take(place_among_rows), broken


def _without_blanks(table: pa.Table, broken: pa.Array | None, dialect: Dialect) -> _Parsed:
    """Drop the rows of separators and spaces alone, which spreadsheets write for an empty line."""
    blank = pa.repeat(True, len(table))
    if broken is not None:
        trimmed = pc.utf8_trim(broken, f"{dialect.delimiter} \t\x1a")
        blank = pc.equal(trimmed, "").fill_null(True)
    for column in table.columns:
        blank = pc.and_(blank, pc.utf8_is_space(column.combine_chunks()).fill_null(True))
        if not blank.true_count:
            return table, broken
    kept = pc.invert(blank)
    return table.filter(kept), None if broken is None else broken.filter(kept)


def _refuse_swallowed_rows(columns: Sequence[pa.Array | None], dialect: Dialect) -> None:
    """A stray quote turns the lines up to the next one into a single cell, and their rows would be lost unseen."""
    separators = max(len(dialect.names) - 1, 1)
    for cells in columns:
        if cells is None or not _has_line_break(cells):
            continue
        has_break = pc.match_substring(cells, "\n")
        has_separators = pc.greater_equal(pc.count_substring(cells, dialect.delimiter), separators)
        for text in cells.filter(pc.and_(has_break, has_separators)).to_pylist():
            first, *others = filter(None, text.splitlines())
            like_rows = sum(line.count(dialect.delimiter) == separators for line in others)
            # Prose may have a comma or two in each line, but hardly one for each column of a wide table.
            mostly_rows = like_rows > len(others) / 2 and like_rows >= max(6 - separators, 1)
            closed_by_later_row = text.endswith('"') and text.count(dialect.delimiter) == separators * len(others)
            if mostly_rows or closed_by_later_row:
                raise OdlibError(f"a quote is never closed, at {first[:80]!r}. Close it, or write it twice in quotes")


def _has_line_break(cells: pa.Array) -> bool:
    """One pass over the column's bytes is much quicker than a search of each cell."""
    _validity, _offsets, characters = cells.buffers()
    return bool((np.frombuffer(characters or b"", np.uint8) == ord("\n")).any())
