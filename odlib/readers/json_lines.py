"""JSON Lines, or a JSON array of objects, streamed as blocks of text cells."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.options import ReadOptions
from odlib.readers.blocks import MAX_COLUMNS, Block, too_wide
from odlib.readers.decimals import DecimalMarks, find_decimal_marks
from odlib.readers.dialect import duckdb_connection
from odlib.readers.json_arrays import array_elements
from odlib.readers.sparse_columns import dense_tables, sparse_column
from odlib.readers.streams import MAX_LINE, Content, read_lines
from odlib.tables.cells import one_array
from odlib.threads import streamed_in_threads

_START = 512  # characters
_SPARSE = 8  # times as many places as cells, from which columns are stored as runs
_FEW_CELLS = 2**21

# Each line, and again as `row` if it is an object.
_ROWS = "(SELECT line, CASE WHEN line[1] = '{' AND json_valid(line) THEN line END AS row FROM lines)"
_KEYS = f"SELECT json_keys(row) AS keys, count(*) FROM {_ROWS} GROUP BY keys ORDER BY len(keys) DESC, keys"
_CELLS = f"SELECT json_extract_string(row, ?::VARCHAR[]), CASE WHEN row IS NULL THEN line END FROM {_ROWS}"
_OWN_CELLS = f"SELECT json_keys(row), json_extract_string(row, '$.*'), CASE WHEN row IS NULL THEN line END FROM {_ROWS}"
_TYPES = f"SELECT DISTINCT json_type(row, ?::VARCHAR[]) FROM (FROM {_ROWS} WHERE row IS NOT NULL LIMIT 200)"


def jsonl_blocks(content: Content, options: ReadOptions) -> Iterator[Block]:
    """Each block has the keys that its own lines have."""
    with content.open_text(options.encoding) as stream:
        start = stream.read(_START).lstrip()
    if re.match(r"\{\s*\n", start):
        raise OdlibError("it is one JSON document, not JSON Lines. Write one object on each line, or an array of them")

    def parse(lines: list[str]) -> Block:
        with duckdb_connection().cursor() as cursor:
            return _parse(cursor, lines, options.decimal)

    with content.open_text(options.encoding) as stream:
        blocks = array_elements(stream) if start.startswith("[") else _filled_lines(stream)
        yield from streamed_in_threads(parse, blocks)


def _filled_lines(stream: io.TextIOWrapper) -> Iterator[list[str]]:
    while lines := read_lines(stream, MAX_LINE):
        yield [line for line in map(str.strip, lines) if line]


def _parse(cursor: Any, lines: list[str], decimal: str | None) -> Block:
    line_table = pa.table({"line": pa.array(lines, pa.string())})
    cursor.register("lines", line_table)
    key_sets, rows = map(one_array, cursor.sql(_KEYS).to_arrow_table().columns)
    distinct_keys = pc.unique(key_sets.flatten())
    if len(distinct_keys) > MAX_COLUMNS:
        raise too_wide(len(distinct_keys))
    names = distinct_keys.to_pylist()
    cell_count = pc.sum(pc.multiply(pc.list_value_length(key_sets), rows), min_count=0).as_py()
    pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names] or ["/"]
    if len(names) * len(lines) > max(_SPARSE * cell_count, _FEW_CELLS):
        columns, broken = _sparse_columns(cursor, names)
    else:
        columns, broken = _dense_columns(cursor, pointers)
    if broken.null_count == len(broken):
        broken = None
    if not names:
        return Block(line_table.select([]), broken)
    table = pa.table(columns, names)
    return Block(table, broken, _decimal_marks(cursor, table, pointers, decimal))


def _dense_columns(cursor: Any, pointers: list[str]) -> tuple[list[pa.Array], pa.Array]:
    """Also gives the lines that are no objects."""
    cells, broken = map(one_array, cursor.sql(_CELLS, params=[pointers]).to_arrow_table().columns)
    return [pc.list_element(cells, n) for n in range(len(pointers))], broken


def _sparse_columns(cursor: Any, names: list[str]) -> tuple[list[pa.Array], pa.Array]:
    """As `_dense_columns`, but each line is asked only for the keys that it has."""
    keys, cells, broken = map(one_array, cursor.sql(_OWN_CELLS).to_arrow_table().columns)
    rows = pc.list_parent_indices(keys).to_numpy()
    columns = pc.index_in(keys.flatten(), pa.array(names)).to_numpy().astype(np.int64)
    # By column and then by row. Of a key that a line repeats, the first counts.
    _, order = np.unique(columns * len(keys) + rows, return_index=True)
    by_column = np.split(order, np.searchsorted(columns[order], np.arange(1, len(names))))
    values = cells.flatten()
    return [sparse_column(rows[places], values.take(places), len(keys)) for places in by_column], broken


def _decimal_marks(cursor: Any, table: pa.Table, pointers: list[str], given: str | None) -> DecimalMarks:
    """A JSON number always has a point. Only numbers inside strings may be written otherwise."""
    types_by_row = [types for (types,) in cursor.execute(_TYPES, [pointers]).fetchall()]
    types_by_column = [set(types) for types in zip(*types_by_row, strict=True)]
    strings = [n for n, types in enumerate(types_by_column) if "VARCHAR" in types and "DOUBLE" not in types]
    sample = next(dense_tables(table.select(strings), max(_FEW_CELLS // table.num_columns, 1)))
    found = DecimalMarks.given(given, len(strings)) if given else find_decimal_marks(sample)
    marks = dict(zip(strings, found.proved, strict=True))
    return DecimalMarks(tuple(marks.get(n, ".") for n in range(table.num_columns)), found.guess or ".")
