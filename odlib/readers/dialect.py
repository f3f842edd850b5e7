"""How a delimited file is written: its separator, its quoting and its header line."""

import csv
import logging
import re
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from odlib.errors import OdlibError, listing
from odlib.options import ReadOptions
from odlib.readers.quoting import Quoting, QuotingSniffer
from odlib.tables.names import named, plain

log = logging.getLogger(__name__)

TITLE_LINES = 30
BODY_LINES = 100
_SNIFF = "SELECT Delimiter FROM sniff_csv(?, all_varchar=true, comment='', ignore_errors=true)"
_VALUE = re.compile(r"[^\w]*\d([\W\d]|(?<=\d)[eETZ])*")  # a number, a date or a time
_YEAR = re.compile(r"(19|20)\d\d")
_NO_VALUE = ("", "na", "n/a", "nan", "null", "none", "\\n")
_lock = threading.Lock()
_delimiters: dict[str, str] = {}  # by header line: the files of one table share it, and sniffing is the slow step
csv.field_size_limit(2**30)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: Quoting
    title_lines: int  # above the header
    header_lines: int  # up to and including the header
    names: tuple[str, ...]


class _Rank(NamedTuple):
    """Of two candidates, the greater is the likelier header."""

    has_expected_names: bool
    fits_rows: bool
    width: int  # 0 unless it fits the rows


@dataclass(frozen=True)
class _Candidate:
    """A line taken for the header, and the rows below it."""

    dialect: Dialect
    header: list[str]
    rows: list[list[str]]
    known_names: int
    rank: _Rank


@cache
def duckdb_connection() -> Any:
    """One for the process. It never fetches extensions."""
    import duckdb

    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def find_dialect(
    lines: Sequence[str], options: ReadOptions, expected: Sequence[str], quoting: Quoting | None = None
) -> Dialect | None:
    """The dialect of a file that starts with these lines, or None if it is blank. `quoting` is given if it is known.

    The header is the first line that holds most of the `expected` names and fits the rows below it. Failing that, it
    is the widest that fits them. Lines above it are a title.
    """
    if options.column_names:
        return _with_given_names(lines, options, quoting)
    allowed = [options.header_line - 1] if options.header_line else range(TITLE_LINES)
    starts = [n for n in allowed if n < len(lines) and lines[n].strip(' \t\r\n,;|"')]
    if not starts:
        if options.header_line and any(line.strip() for line in lines):
            raise OdlibError(f"line {options.header_line} is empty, so it cannot be the header")
        return None
    wanted = set(map(plain, expected))
    best: _Candidate | None = None
    for start, delimiter in _starts_and_delimiters(lines, starts, options.delimiter):
        candidate = _candidate(lines, start, delimiter, quoting, wanted)
        if best and _is_row_under(best, candidate):
            if start > best.dialect.header_lines + 2:
                break
            continue
        if best is None or candidate.rank > best.rank:
            best = candidate
        if _is_surely_header(candidate, wanted):
            if not options.delimiter:
                _delimiters[lines[start]] = delimiter
            break
    assert best is not None
    if not options.header_line and not best.rank.has_expected_names and _looks_like_data(best.header, best.rows):
        line = best.dialect.header_lines
        if not _could_be_names(best.header, best.rows):
            raise OdlibError(
                f"no line names its columns: line {line} looks like the rows below it. "
                f"Give --column-names, or --header-line {line} if that line is the header"
            )
        log.warning(
            "The header %s has words that recur in their own columns. If it is a row, give --column-names.",
            listing(best.header, 5),
        )
    return best.dialect


def _with_given_names(lines: Sequence[str], options: ReadOptions, quoting: Quoting | None) -> Dialect | None:
    """Every line is a row, but for a first one that repeats the names, or those up to `header_line`."""
    names = list(options.column_names)
    skipped = options.header_line or 0
    sample = [line for line in lines[skipped : skipped + BODY_LINES] if line.strip()]
    if not sample:
        return None
    delimiter = options.delimiter or _sniff_delimiter(sample)
    quoting = quoting or QuotingSniffer(delimiter, len(names)).with_first_lines(sample).best
    rows = [row for row in quoting.reader(sample, delimiter) if any(map(str.strip, row))]
    if not rows:
        return None
    width = _usual_width(rows)
    padded = _padded(names, rows, width)
    if len(padded) != width:
        raise OdlibError(f"its rows have {width:,} cells, and --column-names gives {len(names):,}. Name each column")
    if not skipped and set(map(plain, rows[0])) - {""} == set(map(plain, names)):
        return find_dialect(lines, options.model_copy(update={"column_names": ()}), names, quoting)
    return Dialect(delimiter, quoting, title_lines=skipped, header_lines=skipped, names=named(padded))


def _starts_and_delimiters(lines: Sequence[str], starts: Sequence[int], given: str | None) -> Iterator[tuple[int, str]]:
    """Each line with the separator sniffed from it, then with that of the rows below: names may hold commas."""

    @cache
    def delimiter_from(start: int) -> str:
        return given or _delimiters.get(lines[start]) or _sniff_delimiter(lines[start : start + BODY_LINES])

    for start in starts:
        yield start, delimiter_from(start)
        if start + 1 in starts and delimiter_from(start + 1) != delimiter_from(start):
            yield start, delimiter_from(start + 1)


def _sniff_delimiter(lines: Sequence[str]) -> str:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, _lock:
        sample = Path(folder, "sample.csv")
        sample.write_text("".join(line.rstrip("\r\n") + "\n" for line in lines), encoding="utf-8")
        try:
            return duckdb_connection().execute(_SNIFF, [str(sample)]).fetchone()[0]
        except duckdb.Error:
            raise OdlibError("its separator is not clear. Give --delimiter") from None


def _candidate(
    lines: Sequence[str], start: int, delimiter: str, quoting: Quoting | None, wanted: set[str]
) -> _Candidate:
    sample = lines[start : start + BODY_LINES]
    quoting = quoting or QuotingSniffer.for_lines(sample, delimiter).best
    reader = quoting.reader(sample, delimiter)
    header = [name.strip() for name in next(reader)]
    header_lines = start + reader.line_num
    rows = [row for row in reader if any(map(str.strip, row))]

    width = _usual_width(rows) if rows else len(header)
    names = _padded(header, rows, width)
    fits_rows = len(names) == width and _names_most_columns(names, rows)
    known_names = len(wanted & set(map(plain, named(names))))
    rank = _Rank(2 * known_names > len(wanted), fits_rows, len(names) if fits_rows else 0)
    dialect = Dialect(delimiter, quoting, title_lines=start, header_lines=header_lines, names=named(names))
    return _Candidate(dialect, header, rows, known_names, rank)


def _usual_width(rows: list[list[str]]) -> int:
    width, _ = Counter(map(len, rows)).most_common(1)[0]
    return width


def _padded(header: list[str], rows: list[list[str]], width: int) -> list[str]:
    """The names, less or plus empty ones where only the header or only the rows end in separators."""
    spare_names = header[width:]
    spare_cells = [cell for row in rows if len(row) == width for cell in row[len(header) :]]
    if any(spare_names) or any(spare_cells):
        return header
    return (header + [""] * width)[:width]


def _names_most_columns(names: list[str], rows: list[list[str]]) -> bool:
    """A title in a spreadsheet has as many cells as the rows, but most are blank."""
    if all(names[1:]):  # pandas leaves its index without a name
        return True
    used_columns = [n for n, name in enumerate(names) if name or any(row[n] for row in rows if len(row) > n)]
    return 2 * sum(map(bool, names)) > len(used_columns)


def _is_row_under(best: _Candidate, candidate: _Candidate) -> bool:
    """Whatever one of its cells holds, a line as wide as the best header so far is one of its rows."""
    return candidate.rank.fits_rows and candidate.rank.width == best.rank.width and candidate.known_names < 2


def _is_surely_header(candidate: _Candidate, wanted: set[str]) -> bool:
    rank = candidate.rank
    first_rows_fit = all(len(row) == rank.width for row in candidate.rows[:3])
    return rank.width > 1 and first_rows_fit and (rank.has_expected_names or not wanted)


def _looks_like_data(header: list[str], rows: list[list[str]]) -> bool:
    """Whether the line is the first row of a file that has no header."""
    rows = [row for row in rows if len(row) >= len(header)]
    rows = [row for row in rows if row != header] or rows  # files that were joined repeat their header
    if not rows or _is_series(header):
        return False
    values = []
    repeated_words = 0
    years_as_names = 0
    for position, name in enumerate(header):
        cells = [row[position].strip() for row in rows]
        filled = [cell for cell in cells if cell.lower() not in _NO_VALUE]
        holds_values = 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in filled) > len(filled)
        if _VALUE.fullmatch(name):
            if holds_values:
                values.append(name)
                holds_years = 2 * sum(bool(_YEAR.fullmatch(cell)) for cell in filled) > len(filled)
                if _YEAR.fullmatch(name) and not holds_years:
                    years_as_names += 1
        elif holds_values and name.lower() not in _NO_VALUE and any(map(str.isalpha, name)):
            return False  # a word above numbers
        elif name and name in cells:
            repeated_words += 1
    if 2 * repeated_words > len(header):
        return True
    if years_as_names == len(values) > 1:  # one alone may be an amount
        return False
    return bool(values) and (repeated_words > 0 or not _is_series(values))


def _could_be_names(header: list[str], rows: list[list[str]]) -> bool:
    """Whether the line holds distinct words, none of them numbered as the cells below it are: `home,away`."""
    if len(set(header)) < len(header) or any(not name or _VALUE.fullmatch(name) for name in header):
        return False
    for position, name in enumerate(header):
        shapes_below = {re.sub(r"\d+", "0", row[position].strip()) for row in rows if len(row) > position}
        if re.search(r"\d", name) and re.sub(r"\d+", "0", name) in shapes_below:
            return False
    return True


def _is_series(names: list[str]) -> bool:
    """Columns may be named 0, 1, 2 or 2024, 2025, 2026."""
    if not all(name.isdecimal() for name in names):
        return False
    numbers = [int(name) for name in names]
    steps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) < 3:
        return steps == {1} or numbers == [0]
    return min(steps) > 0 and (len(steps) == 1 or len(numbers) >= 8)
