"""How a delimited file is written: its separator, its header line and its decimal mark."""

import csv
import re
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.options import ReadOptions
from odlib.tables.names import named, plain

_TITLE_LINES = 30
_BODY_LINES = 100
_SNIFF = "SELECT Delimiter FROM sniff_csv(?, all_varchar=true, comment='', ignore_errors=true)"
_FRACTION = re.compile(r"-?\d*[.,]\d+([eE][+-]?\d+)?")
_lock = threading.Lock()
_delimiters: dict[str, str] = {}  # by header line: the files of one table share it, and sniffing is the slow step
csv.field_size_limit(2**30)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header_lines: int  # up to and including the header
    names: tuple[str, ...]


@cache
def database() -> Any:
    """One DuckDB connection for the process. It never fetches extensions."""
    import duckdb

    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def find_dialect(lines: Sequence[str], options: ReadOptions, expected: Sequence[str]) -> Dialect | None:
    """The dialect of a file that starts with these lines, or None if it is blank.

    The header is the first line that holds most of the `expected` names and heads the rows below it. Failing that, it
    is the widest that heads them. Lines above it are a title.
    """
    starts = [options.header_line - 1] if options.header_line else range(_TITLE_LINES)
    starts = [n for n in starts if n < len(lines) and lines[n].strip(' \t\r\n,;|"')]
    if not starts:
        if options.header_line and any(line.strip() for line in lines):
            raise OdlibError(f"line {options.header_line} is empty, so it cannot be the header")
        return None
    wanted = set(map(plain, expected))
    best: tuple[tuple[int, ...], Dialect] | None = None
    for start, delimiter in _candidates(lines, starts, options.delimiter):
        reader = csv.reader(lines[start : start + _BODY_LINES], delimiter=delimiter)
        header, header_lines = next(reader), start + reader.line_num
        rows = [row for row in reader if any(map(str.strip, row))]
        names, heads = _fitted(header, rows)
        known = len(wanted & set(map(plain, names)))
        rank = (2 * known > len(wanted), heads, heads * len(names))
        if best and heads and rank[1:] == best[0][1:] and known < 2:  # a row under the header, whatever it holds
            if start > best[1].header_lines + 2:
                break
            continue
        if best is None or rank > best[0]:
            best = rank, Dialect(delimiter, header_lines, names)
        if rank[2] > 1 and (rank[0] or not wanted) and all(len(row) == len(names) for row in rows[:3]):
            if not options.delimiter:
                _delimiters[lines[start]] = delimiter
            break
    assert best is not None
    if not options.header_line and 2 * sum(bool(_FRACTION.fullmatch(name)) for name in best[1].names) > len(
        best[1].names
    ):
        raise OdlibError("no line names its columns. Add a header, or give --header-line")
    return best[1]


def _candidates(lines: Sequence[str], starts: Sequence[int], given: str | None) -> Iterator[tuple[int, str]]:
    """Each line with the separator sniffed from it, then with that of the rows below: names may hold commas."""
    sniffed = cache(lambda start: given or _delimiters.get(lines[start]) or _sniff(lines[start : start + _BODY_LINES]))
    for start in starts:
        yield start, sniffed(start)
        if start + 1 in starts and sniffed(start + 1) != sniffed(start):
            yield start, sniffed(start + 1)


def _sniff(lines: Sequence[str]) -> str:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, _lock:
        sample = Path(folder, "sample.csv")
        sample.write_text("\n".join(line.rstrip("\r\n") for line in lines) + "\n", encoding="utf-8")
        try:
            return database().execute(_SNIFF, [str(sample)]).fetchone()[0]
        except duckdb.Error:
            raise OdlibError("its separator is not clear. Give --delimiter") from None


def _fitted(header: list[str], rows: list[list[str]]) -> tuple[tuple[str, ...], bool]:
    """The names, less or plus an empty one where only the header or only the rows end in a separator; and whether
    they can head these rows: as many as their usual number of cells, and over half not blank."""
    names = [name.strip() for name in header]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    if not any(names[width:]) and not any(cell for row in rows if len(row) == width for cell in row[len(names) :]):
        names = (names + [""] * width)[:width]
    used = [n for n, name in enumerate(names) if name or any(row[n] for row in rows if len(row) > n)]
    heads = len(names) == width and (
        2 * sum(map(bool, names)) > len(used) or names[1:] == [name for name in names[1:] if name]
    )
    return named(names), heads


# Cells that show their decimal mark: they cannot be whole numbers with grouped thousands.
_SHOWS = r"^[^A-Za-z\d]*(\d+({other}\d\d\d)+{mark}\d+|\d*{mark}(\d\d?|\d{{4,}})|(0|\d{{4,}}){mark}\d+)[^A-Za-z\d]*$"
_SHOWS_COMMA = _SHOWS.format(mark=",", other=r"[. \xa0]") + r"|^-?\d{1,3}(\.\d{3}){2,}$"
_SHOWS_POINT = _SHOWS.format(mark=r"\.", other=r"[, \xa0]") + r"|^-?\d{1,3}(,\d{3}){2,}$"


def find_decimals(table: pa.Table, delimiter: str, head: str) -> tuple[str | None, ...]:
    """Each column's decimal mark: the one its own cells show, or else the file's, or else None."""
    if not re.search(r'"[^",\n]*\d,\d' if delimiter == "," else r",\d", head):
        shown = re.search(r"\.\d" if delimiter == "," else r"\.(\d\d?|\d{4,})\b|\b(0|\d{4,})\.\d", head)
        return ("." if shown else None,) * table.num_columns
    cells = pa.concat_arrays([column.combine_chunks() for column in table.slice(0, 2000).columns])
    comma, point = (pc.match_substring_regex(cells, shows).fill_null(False) for shows in (_SHOWS_COMMA, _SHOWS_POINT))
    leads = (np.asarray(comma, int) - np.asarray(point, int)).reshape(table.num_columns, -1).sum(axis=1)
    return tuple((None, ",", ".")[np.sign(lead or leads.sum())] for lead in leads)
