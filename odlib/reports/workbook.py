"""A night's alerts as a workbook, with a column for the analyst's verdicts."""

import datetime
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter

from odlib.labels.keys import id_names, published_batches
from odlib.labels.meanings import NORMAL_WORD, OUTLIER_WORD
from odlib.labels.reading import RUN_DATE
from odlib.locations import Location
from odlib.model.outputs import ENTITY_RANK, EXPECTED_LOSS, REASON_FIELDS, SOURCE_FIELDS, VERDICT, workbook_name
from odlib.model.rounding import rounded
from odlib.storage.nights import schema_of
from odlib.tables.cells import as_text

# Writing a cell takes as long as scoring some dozen rows, and nobody reviews more than this in a day.
_CELLS = 50_000
_FEWEST_ROWS = 100
_MOST_ROWS = 20_000  # of a review budget
_DIGITS = 10  # enough for `learn` to know the row again
_NUMBER_FORMATS = {"score": "0.000", "probability": "0.000", "novelty": "0.00", EXPECTED_LOSS: "#,##0.00"}
_NARROWEST, _WIDEST = 9, 44  # characters
_MEASURED_ROWS = 50


def workbook_rows(alerts: int, columns: int, is_budget: bool) -> int:
    return min(alerts, _MOST_ROWS if is_budget else max(_CELLS // columns, _FEWEST_ROWS))


def alerts_workbook(table: Location, rows: int, date: datetime.date, entities: Sequence[str]) -> bytes:
    """The first rows of an alerts table. Each cell is written by its type, so text is never a formula or a link."""
    alerts = _first_rows(table, rows)
    ids = id_names(alerts.schema)
    columns: dict[str, list[Any]] = {VERDICT: [None] * len(alerts)}
    for name in _reading_order(alerts.column_names, [*(() if "source_row" in ids else ids), *entities]):
        is_id = name in ids and name != "source_row"
        columns[workbook_name(name)] = _cells(alerts[name].combine_chunks(), is_id)
    columns[RUN_DATE] = [str(date)] * len(alerts)

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Alerts")
        heading = book.add_format({"bold": True, "bottom": 1})
        for place, (name, cells) in enumerate(columns.items()):
            sheet.set_column(place, place, _width(name, cells), _column_format(book, name, cells))
            sheet.write_string(0, place, _plain(name), heading)
            _write_cells(sheet, place, cells)
        last_row = max(len(alerts), 1)
        choices = {"validate": "list", "source": [OUTLIER_WORD, NORMAL_WORD], "show_error": False}
        sheet.data_validation(1, 0, last_row, 0, choices)
        sheet.autofilter(0, 0, last_row, len(columns) - 1)
        sheet.freeze_panes(1, 1)
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
    return content.getvalue()


def _first_rows(table: Location, rows: int) -> pa.Table:
    batches = []
    for batch in published_batches(table, more=None, batch_rows=max(rows, 1)):
        batches.append(batch)
        if sum(map(len, batches)) >= rows:
            break
    return pa.Table.from_batches(batches, schema_of(table)).slice(0, rows)


def _reading_order(names: Sequence[str], keys: Sequence[str]) -> list[str]:
    """Which row it is and why it is here, then its values, and last where it came from."""
    first = ["rank", ENTITY_RANK, *keys, "kind", EXPECTED_LOSS, "score", "probability", *REASON_FIELDS.names]
    middle = [name for name in names if name not in SOURCE_FIELDS.names]
    return [name for name in dict.fromkeys([*first, *middle, *SOURCE_FIELDS.names]) if name in names]


def _cells(column: pa.Array, is_id: bool) -> list[Any]:
    """Ids are text, since a spreadsheet keeps only 15 digits of a number. So are times, which keep their zone."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        return pc.replace_substring_regex(as_text(column), r"\.0+(Z?)$", r"\1").to_pylist()
    if is_id or not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return as_text(column).to_pylist()
    if pa.types.is_floating(kind):
        return [_number(value) for value in column.to_pylist()]
    return column.to_pylist()


def _number(value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    if abs(value) < 2**24 and float(np.float32(value)) == value:  # 64 bits would show its 0.1 as 0.1000000015
        return float(str(np.float32(value)))
    return rounded(value, _DIGITS)


def _write_cells(sheet: Any, column: int, cells: Sequence[Any]) -> None:
    writers = {str: sheet.write_string, bool: sheet.write_boolean}
    for row, cell in enumerate(cells, start=1):
        if cell is not None:
            writers.get(type(cell), sheet.write_number)(row, column, _plain(cell))


def _plain(cell: Any) -> Any:
    """XlsxWriter takes text between <r> and </r> for its own markup, and would not escape it."""
    is_markup = isinstance(cell, str) and cell.startswith("<r>") and cell.endswith("</r>")
    return f"{cell} " if is_markup else cell


def _column_format(book: Any, name: str, cells: Sequence[Any]) -> Any:
    """A cell that is formatted as text stays text when it is edited, too."""
    if name == VERDICT:
        return book.add_format({"num_format": "@", "bg_color": "#FFF8DC", "border": 1, "border_color": "#D9D9D9"})
    if any(isinstance(cell, str) for cell in cells):
        return book.add_format({"num_format": "@"})
    has_fractions = any(isinstance(cell, float) and abs(cell) > 1 and cell != round(cell, 4) for cell in cells)
    return book.add_format({"num_format": _NUMBER_FORMATS.get(name, "0.00##" if has_fractions else "General")})


def _width(name: str, cells: Sequence[Any]) -> int:
    longest = max((len(str(cell)) for cell in cells[:_MEASURED_ROWS] if cell is not None), default=0)
    return min(max(len(name) + 3, longest + 1, _NARROWEST), _WIDEST)
