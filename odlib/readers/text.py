"""Delimited files and JSON Lines, streamed as blocks of text cells. Nothing is typed here."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.options import ReadOptions
from odlib.readers.dialect import Dialect, database, find_decimals, find_dialect

MAX_LINE = 8 * 2**20
_HEAD = 2**18


@dataclass(frozen=True)
class Block:
    """Consecutive rows. A line that is no row of the table has empty cells, and its text in `broken`."""

    table: pa.Table
    broken: pa.Array | None = None
    decimals: tuple[str | None, ...] | None = None  # for each column, where its cells or an option settle it


def _open(location: Location) -> Any:
    return location.fs.open(location.path, "rb", compression="infer")


def _open_text(location: Location, options: ReadOptions) -> io.TextIOWrapper:
    encoding = "utf-8-sig" if options.encoding in (None, "utf-8") else options.encoding
    return io.TextIOWrapper(_open(location), encoding, newline="")


def _lines(stream: io.TextIOWrapper, characters: int, at_least: int = 0) -> list[str]:
    lines: list[str] = []
    while (characters > 0 or len(lines) < at_least) and (line := stream.readline(MAX_LINE + 1)):
        if len(line) > MAX_LINE:
            raise OdlibError(f"a line is longer than the limit of {MAX_LINE >> 20} MB")
        lines.append(line)
        characters -= len(line)
    return lines


def csv_blocks(location: Location, options: ReadOptions, expected: Sequence[str]) -> Iterator[Block]:
    with _open_text(location, options) as stream:
        lines = _lines(stream, _HEAD, at_least=(options.header_line or 0) + 40)
    head = "".join(lines)
    if head[:40].count("\0") > len(head[:40]) / 4:
        raise OdlibError("it is not text in this encoding. If it is UTF-16, give --encoding utf-16")
    dialect = find_dialect(lines, options, expected)
    if dialect is None or not "".join(lines[dialect.header_lines :]):
        return
    decimals: tuple[str | None, ...] | None = (options.decimal,) * len(dialect.names) if options.decimal else None
    with _open(location) as stream:
        for table, broken in _csv_rows(stream, dialect, options.encoding):
            decimals = decimals or find_decimals(table, dialect.delimiter, head)
            yield Block(table.rename_columns(dialect.names), broken, decimals)


def _csv_rows(stream: Any, dialect: Dialect, encoding: str | None) -> Iterator[tuple[pa.Table, pa.Array | None]]:
    ragged: dict[int, str] = {}  # by position among the records
    keys = [str(n) for n in range(len(dialect.names))]

    def set_aside(row: Any) -> str:
        ragged[row.number - dialect.header_lines - 1] = row.text
        return "skip"

    reader = csv.open_csv(
        stream,
        csv.ReadOptions(
            use_threads=False,  # or ragged lines come without their numbers
            block_size=MAX_LINE,
            skip_rows=dialect.header_lines,
            column_names=keys,
            encoding=encoding or "utf8",
        ),
        csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=set_aside),
        csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), null_values=[""], strings_can_be_null=True),
    )
    done = 0
    for batch in reader:
        table, broken = _in_order(pa.table(batch), ragged, done)
        done += len(table)
        _refuse_swallowed_rows([*batch.columns, broken], dialect)
        yield _without_blanks(table, broken, dialect)
    if ragged:
        table, broken = _in_order(reader.schema.empty_table(), ragged, done)
        _refuse_swallowed_rows([broken], dialect)
        yield _without_blanks(table, broken, dialect)


def _in_order(table: pa.Table, ragged: dict[int, str], first: int) -> tuple[pa.Table, pa.Array | None]:
    """Put the ragged lines back in their places, as empty rows, and remove them from `ragged`."""
    texts: dict[int, str] = {}
    for position in sorted(ragged):
        if position - first <= len(table) + len(texts):
            texts[position - first] = ragged.pop(position)
    if not texts:
        return table, None
    inserted = np.zeros(len(table) + len(texts), bool)
    inserted[list(texts)] = True
    broken = pa.array(list(texts.values()), pa.string()).take(pa.array(inserted.cumsum() - 1, mask=~inserted))
    return table.take(pa.array((~inserted).cumsum() - 1, mask=inserted)), broken


def _without_blanks(table: pa.Table, broken: pa.Array | None, dialect: Dialect) -> tuple[pa.Table, pa.Array | None]:
    """Drop the rows of separators and spaces alone, which spreadsheets write for an empty line."""
    blank = pa.repeat(True, len(table))
    if broken is not None:
        blank = pc.equal(pc.utf8_trim(broken, f"{dialect.delimiter} \t\x1a"), "").fill_null(True)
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
        if cells is None or not (np.frombuffer(cells.buffers()[2] or b"", np.uint8) == ord("\n")).any():
            continue
        breaks, gaps = pc.count_substring(cells, "\n"), pc.count_substring(cells, dialect.delimiter)
        suspects = pc.and_(pc.greater(breaks, 0), pc.greater_equal(gaps, separators))
        for text in cells.filter(suspects).to_pylist():
            first, *others = filter(None, text.splitlines())
            like_rows = sum(line.count(dialect.delimiter) == separators for line in others)
            # Prose may have a comma or two in each line, but hardly one for each column of a wide table.
            many = like_rows > len(others) / 2 and like_rows >= max(6 - separators, 1)
            if many or (text.endswith('"') and text.count(dialect.delimiter) == separators * len(others)):
                raise OdlibError(f"a quote is never closed, at {first[:80]!r}. Close it, or write it twice in quotes")


def jsonl_blocks(location: Location, options: ReadOptions) -> Iterator[Block]:
    """Each block has the keys that its own lines have."""
    with _open_text(location, options) as stream, database().cursor() as cursor:
        first = True
        while read := _lines(stream, MAX_LINE):
            lines = pa.table({"line": pa.array([line.strip() for line in read if line.strip()], pa.string())})
            if first and len(lines) and ((start := lines["line"][0].as_py())[0] == "[" or start == "{"):
                raise OdlibError("it is one JSON document, not JSON Lines. Write one object on each line")
            first = False
            cursor.register("lines", lines)
            rows = "(SELECT line, CASE WHEN line[1] = '{' AND json_valid(line) THEN line END AS row FROM lines)"
            shapes = cursor.execute(f"SELECT DISTINCT json_keys(row) AS k FROM {rows} ORDER BY len(k) DESC, k")
            names = list(dict.fromkeys(name for (keys,) in shapes.fetchall() for name in keys or ()))
            pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names] or ["/"]
            found = cursor.sql(
                f"SELECT json_extract_string(row, ?::VARCHAR[]), CASE WHEN row IS NULL THEN line END FROM {rows}",
                params=[pointers],
            ).to_arrow_table()
            cells, broken = (column.combine_chunks() for column in found.columns)
            columns = {name: pc.list_element(cells, n) for n, name in enumerate(names)}
            decimals = (options.decimal or ".",) * len(names)
            table = pa.table(columns) if names else lines.select([])
            yield Block(table, broken if broken.null_count < len(broken) else None, decimals)
