"""Reading a column's cells as numbers, booleans, timestamps or levels, whatever type they were stored in.

Each reader gives the values, with NaN for an empty cell, and a mask of the cells that are neither empty nor readable
(None if there are none).
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.tables.level_names import find_levels, standard_spelling, without_trailing_zeros
from odlib.tables.number_text import parse_numbers
from odlib.tables.time_text import (
    EXCEL_DAYS,
    UNIX_TIME,
    cast_iso,
    excel_seconds,
    parse_clock,
    parse_timestamps,
    to_seconds,
    unix_seconds,
)

type Cells = np.ndarray | pa.Array
type Parsed = tuple[np.ndarray, np.ndarray | None]

# Two lists say "no value". Where a number or a time belongs, any such word does, in any case. A label is text, and
# "none", "unknown", "-" or "na" may be a class, so there only what programs write for a null does.
NO_LABEL = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "(null)", "\\N", "?")
_NO_VALUE_WORDS = ("n.a.", "n.a", "#na", "nat", "nil", "none", "(none)", "(blank)", "undefined", "unknown", "missing")
_DASHES = ("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}")
_EMPTY = [marker.lower() for marker in (*NO_LABEL, *_NO_VALUE_WORDS, *_DASHES)]
_LAST_EXCEL_DAY = 2_958_466  # the end of 9999. A larger number is a time of another form
_TRUE = ["true", "t", "yes", "y", "1", "1.0"]
_FALSE = ["false", "f", "no", "n", "0", "0.0"]


@dataclass(frozen=True)
class Levels:
    """A category column: for each row, a position in `names`, or -1 where the cell is empty."""

    codes: np.ndarray
    names: pa.Array
    _matched: list[tuple[pa.Array, np.ndarray]] = field(default_factory=list, compare=False)  # shared with slices

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> Levels:
        """A few rows keep only their own names, or a sample would hold on to those of the whole table."""
        codes = self.codes[rows]
        if isinstance(rows, slice) or len(codes) >= len(self.names):
            return Levels(codes, self.names, self._matched)
        # With -1 always among them, the empty cells come first and keep their code.
        used, places = np.unique(np.append(-1, codes), return_inverse=True)
        return Levels(places[1:].astype(np.int32) - 1, self.names.take(used[1:]))

    def among(self, known: pa.Array) -> np.ndarray:
        """For each row, its level's position in `known`; then come one for any other level, and one for none."""
        places = next((found for other, found in self._matched if other is known), None)
        if places is None:
            for_empty = len(known) + 1  # last, where the code -1 finds it
            places = np.append(find_levels(self.names, known), for_empty).astype(np.int32)
            self._matched.append((known, places))
        return places.take(self.codes)

    def text(self) -> pa.Array:
        return self.names.take(pa.array(self.codes, mask=self.codes < 0))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Polars and deltalake store text as views, which few of Arrow's functions take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, plain_type(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([each.with_type(plain_type(each.type)) for each in kind])
    if pa.types.is_map(kind):
        return pa.map_(plain_type(kind.key_type), plain_type(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return make(kind.value_field.with_type(plain_type(kind.value_type)))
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
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return pa.array([None if value is None else str(value) for value in array.to_pylist()], pa.string())


def is_numeric(kind: pa.DataType) -> bool:
    checks = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null
    return any(check(kind) for check in checks)


def is_string(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_instant(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def read_numbers(cells: Cells, decimal: str | None = ".") -> Parsed:
    """`decimal` is the mark in text. With None either mark is read, but not a cell that depends on which."""
    if isinstance(cells, np.ndarray):
        return cells, None
    array = as_arrow(cells)
    if pa.types.is_duration(array.type):
        return array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), None
    if is_numeric(array.type):
        complete_integers = pa.types.is_integer(array.type) and not array.null_count
        if not complete_integers and array.type not in (pa.float32(), pa.float64()):
            array = array.cast(pa.float64(), safe=False)
        return array.to_numpy(zero_copy_only=False), None
    text = as_text(array)
    if decimal != ",":
        try:
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False), None
        except pa.ArrowInvalid:
            pass
    return _read_text(text, lambda cleaned: parse_numbers(cleaned, decimal).to_numpy(zero_copy_only=False))


def read_booleans(cells: Cells) -> Parsed:
    """1 for true and 0 for false."""
    if isinstance(cells, np.ndarray) or is_numeric(cells.type):
        return read_numbers(cells)
    words = pa.array(_TRUE + _FALSE)
    meanings = pa.array([1.0] * len(_TRUE) + [0.0] * len(_FALSE))

    def parse(text: pa.Array) -> np.ndarray:
        return meanings.take(pc.index_in(text, words)).to_numpy(zero_copy_only=False)

    return _read_text(as_text(cells), parse)


def read_timestamps(cells: Cells, date_format: str | None = None) -> Parsed:
    """Seconds since 1970. A time with a zone is taken in UTC, and one without as it stands."""
    array = as_arrow(cells)
    if is_instant(array.type):
        return to_seconds(array.to_numpy(zero_copy_only=False)), None
    if date_format == UNIX_TIME and is_numeric(array.type):
        return unix_seconds(read_numbers(array)[0]), None
    text = _plain_text(array)
    for with_offsets in False, True:
        seconds = cast_iso(text, with_offsets)
        if seconds is not None:
            return seconds, None

    def parse(cleaned: pa.Array) -> np.ndarray:
        if date_format not in (UNIX_TIME, EXCEL_DAYS):
            return parse_timestamps(cleaned, date_format)
        iso_seconds = parse_timestamps(cleaned, None)
        if date_format == UNIX_TIME:
            counted = unix_seconds(read_numbers(cleaned)[0])
        else:
            days = read_numbers(pc.replace_substring(cleaned, ",", "."))[0]
            counted = np.where((days > 0) & (days < _LAST_EXCEL_DAY), excel_seconds(days), np.nan)
        return np.where(np.isnan(iso_seconds), counted, iso_seconds)

    return _read_text(text, parse)


def read_clock(cells: Cells) -> Parsed:
    """Seconds in a duration, or since midnight in a time of day."""
    array = as_arrow(cells)
    if pa.types.is_time(array.type):
        return array.cast(pa.time64("ns")).cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e9, None
    if pa.types.is_duration(array.type):
        return read_numbers(array)
    return _read_text(as_text(array), parse_clock)


def fill_unread(parsed: Parsed, others: np.ndarray) -> Parsed:
    """Take another reading of the cells for those that did not parse."""
    values, bad = parsed
    if bad is None:
        return parsed
    values = np.where(bad, others, values)
    still_bad = bad & np.isnan(values)
    return values, still_bad if still_bad.any() else None


def _read_text(text: pa.Array, parse: Callable[[pa.Array], np.ndarray]) -> Parsed:
    """`parse` gets the text trimmed and in lower case, and gives NaN for a cell that it cannot read."""
    cleaned = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    values = parse(cleaned)
    bad = np.isnan(values) & ~_is_empty_word(cleaned).to_numpy(zero_copy_only=False)
    return values, bad if bad.any() else None


def _is_empty_word(cleaned: pa.Array) -> pa.Array:
    return pc.is_in(cleaned, pa.array([*_EMPTY, None], pa.string()))


def means_empty(text: pa.Array) -> pa.Array:
    """The mask of the cells that are one of the usual ways to write "no value"."""
    return _is_empty_word(pc.ascii_lower(pc.utf8_trim_whitespace(text)))


def _plain_text(array: pa.Array) -> pa.Array:
    """The cells as text, in which a number is spelled alike whatever type stored it."""
    text = as_text(array)
    if pa.types.is_decimal(array.type):
        return without_trailing_zeros(text)
    if pa.types.is_floating(array.type):  # Arrow writes large whole numbers with an exponent
        whole = array.cast(pa.int64(), safe=False)
        is_whole = pc.equal(whole.cast(array.type, safe=False), array)
        return pc.if_else(is_whole, as_text(whole), text)
    return text


def read_levels(cells: Cells, empty: tuple[str, ...] = ("",)) -> Levels:
    """Levels are text, so that 3, 3.0 and " 3" are one level, as are true and TRUE. "NA" may be Namibia: it stays."""
    array = as_arrow(cells) if isinstance(cells, np.ndarray) else cells
    if pa.types.is_floating(array.type):
        array = as_arrow(read_numbers(array)[0])
    if not pa.types.is_dictionary(array.type):
        hashable = pa.types.is_primitive(array.type) or pa.types.is_decimal(array.type)
        array = (array if hashable else as_text(array)).dictionary_encode()
    names = standard_spelling(_plain_text(array.dictionary))
    codes = array.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    is_blank = pc.is_in(names, pa.array([*empty, None], pa.string())).to_numpy(zero_copy_only=False)
    if is_blank.any():
        codes = np.where(is_blank[codes], np.int32(-1), codes)
    return Levels(codes, names)


def read_labels(cells: Cells) -> Levels:
    return read_levels(cells, NO_LABEL)
