"""JSON Lines, streamed as blocks of text cells."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.options import ReadOptions
from odlib.readers.blocks import Block
from odlib.readers.decimals import DecimalMarks, find_decimal_marks
from odlib.readers.dialect import duckdb_connection
from odlib.readers.streams import MAX_LINE, Content, read_lines

# Each line, and again as `row` if it is an object.
_ROWS = "(SELECT line, CASE WHEN line[1] = '{' AND json_valid(line) THEN line END AS row FROM lines)"
_KEYS = f"SELECT DISTINCT json_keys(row) AS keys FROM {_ROWS} ORDER BY len(keys) DESC, keys"
_CELLS = f"SELECT json_extract_string(row, ?::VARCHAR[]), CASE WHEN row IS NULL THEN line END FROM {_ROWS}"
_TYPES = f"SELECT DISTINCT json_type(row, ?::VARCHAR[]) FROM (FROM {_ROWS} WHERE row IS NOT NULL LIMIT 200)"


def jsonl_blocks(content: Content, options: ReadOptions) -> Iterator[Block]:
    """Each block has the keys that its own lines have."""
    with content.open_text(options.encoding) as stream, duckdb_connection().cursor() as cursor:
        is_first = True
        while lines := read_lines(stream, MAX_LINE):
            lines = [line for line in map(str.strip, lines) if line]
            if is_first and lines and (lines[0].startswith("[") or lines[0] == "{"):
                raise OdlibError("it is one JSON document, not JSON Lines. Write one object on each line")
            is_first = False
            yield _parse(cursor, lines, options.decimal)


def _parse(cursor: Any, lines: list[str], decimal: str | None) -> Block:
    line_table = pa.table({"line": pa.array(lines, pa.string())})
    cursor.register("lines", line_table)
    names: dict[str, None] = {}
    for (keys,) in cursor.execute(_KEYS).fetchall():
        names |= dict.fromkeys(keys or ())
    pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names] or ["/"]
    extracted = cursor.sql(_CELLS, params=[pointers]).to_arrow_table()
    cells = extracted.column(0).combine_chunks()
    broken = extracted.column(1).combine_chunks()
    if broken.null_count == len(broken):
        broken = None
    if not names:
        return Block(line_table.select([]), broken)
    table = pa.table({name: pc.list_element(cells, n) for n, name in enumerate(names)})
    return Block(table, broken, _decimal_marks(cursor, table, pointers, decimal))


def _decimal_marks(cursor: Any, table: pa.Table, pointers: list[str], given: str | None) -> DecimalMarks:
    """A JSON number always has a point. Only numbers inside strings may be written otherwise."""
    types_by_row = [types for (types,) in cursor.execute(_TYPES, [pointers]).fetchall()]
    types_by_column = [set(types) for types in zip(*types_by_row, strict=True)]
    strings = [n for n, types in enumerate(types_by_column) if "VARCHAR" in types and "DOUBLE" not in types]
    found = DecimalMarks.given(given, len(strings)) if given else find_decimal_marks(table.select(strings))
    marks = dict(zip(strings, found.proved, strict=True))
    return DecimalMarks(tuple(marks.get(n, ".") for n in range(table.num_columns)), found.guess or ".")
