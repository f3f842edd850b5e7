"""A sheet of a workbook, as blocks of text cells. calamine reads Excel's formats and OpenDocument's."""

import csv
import io
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from odlib.errors import OdlibError, listing, suggestion
from odlib.options import ReadOptions
from odlib.readers.blocks import Block
from odlib.readers.decimals import DecimalMarks, find_decimal_marks
from odlib.readers.dialect import BODY_LINES, TITLE_LINES, Dialect, find_dialect
from odlib.readers.quoting import Quoting
from odlib.readers.streams import SAVE_AS, Content
from odlib.tables.names import named, plain

log = logging.getLogger(__name__)

_BLOCK_CELLS = 500_000
_EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    merged: Sequence[tuple[tuple[int, int], tuple[int, int]]]  # the first and last (row, column) of each range

    def rows(self) -> Iterator[list[Any]]:
        """From the sheet's first row. A cell that is merged down a column stands in each of its rows."""
        if self.cells.start is None:
            return
        _, first_column = self.cells.start
        spans: dict[int, list[tuple[int, int]]] = {}
        for (top, left), (bottom, _) in self.merged:
            if bottom > top and 0 <= left - first_column < self.cells.width:
                spans.setdefault(top, []).append((left - first_column, bottom))
        carried: list[tuple[int, int, Any]] = []
        for number, row in enumerate(self.cells.iter_rows(preserve_errors=True, empty_as_none=True)):
            carried = [(column, bottom, value) for column, bottom, value in carried if bottom >= number]
            carried += [(column, bottom, row[column]) for column, bottom in spans.get(number, ())]
            for column, _, value in carried:
                row[column] = value
            yield row

    def top(self, rows: int) -> list[list[str]]:
        return [[_text(cell) or "" for cell in row] for row in islice(self.rows(), rows)]

    def has_header_with(self, expected: set[str]) -> bool:
        """Whether one of its first rows holds most of these names."""
        return any(2 * len(expected.intersection(map(plain, row))) > len(expected) for row in self.top(TITLE_LINES))


def sheet_blocks(content: Content, options: ReadOptions, expected: Sequence[str]) -> Iterator[Block]:
    """The rows of the sheet that holds the table, with its header found as a CSV file's is."""
    sheet = _chosen_sheet(content, options.sheet, expected)
    if sheet is None:
        return
    dialect = _find_header(sheet, options, expected)
    if dialect is None:
        return
    names = named([*dialect.names, *[""] * (sheet.cells.width - len(dialect.names))])
    body = (row for row in islice(sheet.rows(), dialect.header_lines, None) if not all(map(_is_blank, row)))
    while rows := list(islice(body, _BLOCK_CELLS // sheet.cells.width)):
        yield _as_block(list(zip(*rows, strict=True)), names, options.decimal)


def _chosen_sheet(content: Content, name: str | None, expected: Sequence[str]) -> _Sheet | None:
    """Of several sheets, the only one that has the expected columns, or else the only one that has columns at all."""
    sheets = _load_sheets(content, name)
    if len(sheets) <= 1:
        return next(iter(sheets), None)
    wanted = set(map(plain, expected))
    tables = [sheet for sheet in sheets if sheet.has_header_with(wanted)]
    tables = tables or [sheet for sheet in sheets if sheet.cells.width > 1 and sheet.cells.height > 1]
    if len(tables) != 1:
        names = [sheet.cells.name for sheet in tables or sheets]
        raise OdlibError(f"the sheets {listing(names)} may each be the table. Name one with --sheet")
    others = [sheet.cells.name for sheet in sheets if sheet is not tables[0]]
    log.info("Read the sheet %r of %s, and skipped %s.", tables[0].cells.name, content.name, listing(others, 5))
    return tables[0]


def _load_sheets(content: Content, name: str | None) -> list[_Sheet]:
    """The sheet of this name, or else the visible ones. Empty sheets are left out."""
    with content.open() as stream:
        data = io.BytesIO(stream.read())
    try:
        with CalamineWorkbook.from_filelike(data) as workbook:
            sheets = [_load_sheet(workbook, each) for each in _sheet_names(workbook, name)]
    except PasswordError:
        raise OdlibError("it has a password. Save it without one") from None
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise OdlibError("a sheet spans over 100 million cells. Clear any that lie far from the table") from None
        raise OdlibError(f"it is damaged, or no workbook ({error}). {SAVE_AS}") from None
    return [sheet for sheet in sheets if sheet.cells.width]


def _sheet_names(workbook: CalamineWorkbook, name: str | None) -> list[str]:
    worksheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if name is None:
        return [each.name for each in worksheets if each.visible == SheetVisibleEnum.Visible]
    names = [each.name for each in worksheets]
    matching = [each for each in names if each == name] or [each for each in names if plain(each) == plain(name)]
    if not matching:
        raise OdlibError(f"it has no sheet {name!r}.{suggestion(name, names)} Its sheets are {listing(names)}")
    return matching


def _load_sheet(workbook: CalamineWorkbook, name: str) -> _Sheet:
    try:
        cells = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return _Sheet(workbook.get_sheet_by_name(name, load_merged_cells=False), ())
    return _Sheet(cells, cells.merged_cell_ranges)


def _find_header(sheet: _Sheet, options: ReadOptions, expected: Sequence[str]) -> Dialect | None:
    lines = []
    for row in sheet.top((options.header_line or TITLE_LINES) + BODY_LINES):
        line = io.StringIO()
        csv.writer(line).writerow(row)
        lines.append(line.getvalue())
    return find_dialect(lines, options.model_copy(update={"delimiter": ","}), expected, Quoting())


def _as_block(columns: Sequence[Sequence[Any]], names: Sequence[str], decimal: str | None) -> Block:
    """Numbers that were typed as text have the writer's decimal mark. Real numbers among them are given the same."""
    typed_text = [pa.array([cell if type(cell) is str else None for cell in column], pa.string()) for column in columns]
    found = DecimalMarks.given(decimal, len(names)) if decimal else find_decimal_marks(pa.table(typed_text, names))
    arrays = []
    marks = []
    for column, text, proved in zip(columns, typed_text, found.proved, strict=True):
        mark = proved if pc.match_substring_regex(text, r"[.,]\d").true_count else "."
        if mark is None and any(type(cell) is float and not cell.is_integer() for cell in column):
            mark = found.guess or "."
        arrays.append(pa.array([_text(cell, mark or ".") for cell in column], pa.string()))
        marks.append(mark)
    return Block(pa.table(arrays, names), decimals=DecimalMarks(tuple(marks), found.guess))


def _text(cell: Any, decimal: str = ".") -> str | None:
    """The cell as an export would write it, with every digit and with ISO 8601's dates."""
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) <= _EXACT_INTEGERS
        return str(int(cell)) if is_whole else repr(cell).replace(".", decimal)
    if isinstance(cell, CellError):
        return cell.value
    return None if cell is None or cell == "" else str(cell)


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
