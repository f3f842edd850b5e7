"""Reading a column's cells as numbers, booleans, timestamps or levels, whatever type they were stored in.

Each reader gives the values, with NaN for an empty cell, and a mask of the cells that are neither empty nor readable
(None if there are none).
"""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError

Cells: TypeAlias = np.ndarray | pa.Array
Parsed: TypeAlias = tuple[np.ndarray, np.ndarray | None]

_EMPTY = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "unknown", "missing", "\\n", "?", "-"]
_TRUE, _FALSE = ["true", "t", "yes", "y", "1", "1.0"], ["false", "f", "no", "n", "0", "0.0"]
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}((,\d\d)*({gap}\d{{3}})+)({mark}\d*)?$"
_CURRENCY = r"[$€£¥₹]"
UNIX_TIME = "%s"
TIME_OF_DAY = "%H:%M:%S"
_STRAY = 0.01  # of a column's cells: so few that are unclear cost their rows, not the run
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2},\d{3}$"  # 1,234: about one, or about a thousand


@dataclass(frozen=True)
class Levels:
    """A category column: for each row, a position in `names`, or -1 where the cell is empty."""

    codes: np.ndarray
    names: pa.Array
    _matched: list[tuple[pa.Array, np.ndarray]] = field(default_factory=list, compare=False)  # shared with slices

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> "Levels":
        """A few rows keep only their own names, or a sample would hold on to those of the whole table."""
        codes = self.codes[rows]
        if isinstance(rows, slice) or len(codes) >= len(self.names):
            return Levels(codes, self.names, self._matched)
        used, places = np.unique(np.append(-1, codes), return_inverse=True)
        return Levels(places[1:].astype(np.int32) - 1, self.names.take(used[1:]))

    def among(self, known: pa.Array) -> np.ndarray:
        """For each row, its level's position in `known`; then come one for any other level, and one for none."""
        places = next((found for other, found in self._matched if other is known), None)
        if places is None:
            places = np.append(pc.index_in(self.names, known).fill_null(len(known)), len(known) + 1).astype(np.int32)
            self._matched.append((known, places))
        return places.take(self.codes)

    def text(self) -> pa.Array:
        return self.names.take(pa.array(self.codes, mask=self.codes < 0))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Polars stores text as views, which few of Arrow's functions take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, plain_type(kind.value_type), kind.ordered)
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if "_view" in str(column.type):
        column = column.cast(plain_type(column.type))
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_arrow(cells: Cells) -> pa.Array:
    """A plain Arrow array, in which NaN is null."""
    if isinstance(cells, np.ndarray):
        return pa.array(cells, from_pandas=True)
    if pa.types.is_dictionary(cells.type):
        return cells.dictionary_decode()
    return cells


def as_text(cells: Cells) -> pa.Array:
    """The cells as they would be written. Floats keep every digit."""
    array = as_arrow(cells)
    try:
        return array.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.array([None if value is None else str(value) for value in array.to_pylist()], pa.string())


def is_numeric(kind: pa.DataType) -> bool:
    checks = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null
    return any(check(kind) for check in checks)


def read_numbers(cells: Cells, decimal: str | None = ".") -> Parsed:
    """`decimal` is the mark in text. With None either mark is read, but not a cell that depends on which."""
    if isinstance(cells, np.ndarray):
        return cells, None
    array = as_arrow(cells)
    if pa.types.is_duration(array.type):
        return array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), None
    if is_numeric(array.type):
        whole = pa.types.is_integer(array.type) and not array.null_count
        native = whole or array.type in (pa.float32(), pa.float64())
        return (array if native else array.cast(pa.float64(), safe=False)).to_numpy(zero_copy_only=False), None
    text = as_text(array)
    if decimal != ",":
        try:
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False), None
        except pa.ArrowInvalid:
            pass
    return _read_text(text, lambda cleaned: _written_numbers(cleaned, decimal))


def _written_numbers(text: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers as people and spreadsheets write them, such as `$1,200.50`, `(3,5)` and `12%`."""
    simple = pc.replace_substring(text, ",", ".") if decimal == "," else text
    usual = pc.match_substring_regex(text, _NUMBER.replace(r"\.", ",") if decimal == "," else _NUMBER).fill_null(True)
    values = pc.if_else(usual, simple, None).cast(pa.float64())
    odd = pc.replace_substring(text.filter(pc.invert(usual)), "\N{MINUS SIGN}", "-")
    percent = pc.ends_with(odd, "%")
    odd = pc.replace_substring_regex(odd, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    odd = pc.replace_substring_regex(odd, rf"^([+-]?){_CURRENCY}\pZ?|\pZ?({_CURRENCY}|%)$", r"\1")
    if decimal is None and (unclear := pc.match_substring_regex(odd, _EITHER_MARK)).true_count:
        if unclear.true_count > _STRAY * len(text):
            raise OdlibError(
                f"the comma in {odd.filter(unclear)[0].as_py()!r} may mark decimals or thousands. "
                "Give --decimal ',' or --decimal '.'"
            )
        odd = pc.if_else(unclear, "?", odd)
    other = r"\." if decimal == "," else ","
    gap = rf"[{other}'\x{{2019}}\pZ]"
    grouped = pc.match_substring_regex(odd, _GROUPED.format(gap=gap, mark="," if decimal == "," else r"\."))
    odd = pc.if_else(grouped, pc.replace_substring_regex(odd, gap, ""), odd)
    if decimal == ",":
        odd = pc.replace_substring(odd, ".", "!")
    if decimal != ".":
        odd = pc.replace_substring(odd, ",", ".")
    numbers = pc.if_else(pc.match_substring_regex(odd, _NUMBER), odd, None).cast(pa.float64())
    return pc.replace_with_mask(values, pc.invert(usual), pc.if_else(percent, pc.divide(numbers, 100.0), numbers))


def read_booleans(cells: Cells) -> Parsed:
    """1 for true and 0 for false."""
    if isinstance(cells, np.ndarray) or is_numeric(cells.type):
        return read_numbers(cells)
    values = pa.array([1.0] * len(_TRUE) + [0.0] * len(_FALSE))
    return _read_text(as_text(cells), lambda text: values.take(pc.index_in(text, pa.array(_TRUE + _FALSE))))


def read_timestamps(cells: Cells, date_format: str | None = None) -> Parsed:
    """Seconds since 1970. A time with a zone is taken in UTC, and one without as it stands."""
    array = as_arrow(cells)
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        return _seconds(array.to_numpy(zero_copy_only=False)), None
    if date_format == UNIX_TIME and is_numeric(array.type):
        return _in_seconds(read_numbers(array)[0]), None
    import pandas as pd

    def parse(text: pa.Array, form: str) -> np.ndarray:
        times = pd.to_datetime(text.to_pandas(), format=form, errors="coerce", utc=True)
        return _seconds(times.dt.tz_localize(None).to_numpy())

    def parse_either(cleaned: pa.Array) -> pa.Array:
        text = pc.utf8_upper(cleaned)
        # pandas would also take "2024", "1.5" and "now" for timestamps.
        seconds = parse(pc.if_else(pc.match_substring_regex(text, r"^\d{4}[-/.]\d\d?[-/.]\d"), text, None), "ISO8601")
        if date_format == UNIX_TIME:
            seconds = np.where(np.isnan(seconds), _in_seconds(read_numbers(cleaned)[0]), seconds)
        elif date_format and (rest := np.isnan(seconds)).any():
            seconds[rest] = parse(
                pc.if_else(pc.match_substring_regex(text, r"\d"), text, None).filter(rest), date_format
            )
        return pa.array(seconds, from_pandas=True)

    text = as_text(array)
    try:
        return _seconds(text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)), None
    except pa.ArrowInvalid:
        return _read_text(text, parse_either)


def _seconds(times: np.ndarray) -> np.ndarray:
    return (times.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")


def _in_seconds(counts: np.ndarray) -> np.ndarray:
    """Unix times, told by their size to be in seconds, or in thousandths, millionths or billionths of one."""
    return counts / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(counts))


def _read_text(text: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> Parsed:
    cleaned = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    values = convert(cleaned)
    bad = pc.and_not(values.is_null(), _is_empty(cleaned)).to_numpy(zero_copy_only=False)
    return values.to_numpy(zero_copy_only=False), bad if bad.any() else None


def _is_empty(cleaned: pa.Array) -> pa.Array:
    return pc.is_in(cleaned, pa.array([*_EMPTY, None], pa.string()))


def written_cells(cells: Cells) -> pa.Array:
    """The text of the cells that are not one of the usual ways to write "no value"."""
    text = pc.utf8_trim_whitespace(as_text(cells))
    return text.filter(pc.invert(_is_empty(pc.ascii_lower(text))))


def read_levels(cells: Cells, empty: tuple[str, ...] = ("",)) -> Levels:
    """Levels are text, so that 3, 3.0 and " 3" are one level, as are true and TRUE. "NA" may be Namibia: it stays."""
    array = as_arrow(cells) if isinstance(cells, np.ndarray) else cells
    if pa.types.is_floating(array.type):
        array = as_arrow(read_numbers(array)[0])
    if not pa.types.is_dictionary(array.type):
        array = (array if pa.types.is_primitive(array.type) else as_text(array)).dictionary_encode()
    names = pc.utf8_trim_whitespace(as_text(array.dictionary))
    if pa.types.is_floating(array.dictionary.type):  # Arrow writes large whole numbers with an exponent
        whole = array.dictionary.cast(pa.int64(), safe=False)
        names = pc.if_else(
            pc.equal(whole.cast(array.dictionary.type, safe=False), array.dictionary), as_text(whole), names
        )
    if (accented := pc.invert(pc.string_is_ascii(names))).true_count:
        composed = [unicodedata.normalize("NFC", name) for name in names.filter(accented).to_pylist()]
        names = pc.replace_with_mask(names, accented, pa.array(composed))
    if pc.any(pc.match_substring_regex(names, r"(?i)^(true|false|-?\d+[.,]0\d?)$")).as_py():
        names = pc.replace_substring_regex(names, r"^(-?\d+)[.,]00?$", r"\1")
        names = pc.if_else(pc.match_substring_regex(names, "(?i)^(true|false)$"), pc.utf8_capitalize(names), names)
    codes = array.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    blank = pc.is_in(names, pa.array([*empty, None], pa.string())).to_numpy(zero_copy_only=False)
    return Levels(np.where(np.append(blank, True)[codes], np.int32(-1), codes) if blank.any() else codes, names)


def read_labels(cells: Cells) -> Levels:
    return read_levels(cells, ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?"))
