"""Deciding from a column's values whether it holds numbers, booleans, timestamps or levels.

The kind is the one that most cells have, so that a few bad cells cannot change it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.tables import cells
from odlib.tables.codes import FEW_VALUES, are_codes, are_measured
from odlib.tables.counters import has_reference_name
from odlib.tables.schema import Column
from odlib.tables.time_text import CLOCK, DAY, EXCEL_DAYS, UNIX_TIME
from odlib.tables.times import evenly_spaced_cells, numeric_format, written_format
from odlib.tables.zones import find_zone

# The days that pandas, Arrow and Excel put before a time that has no date, counted from 1970.
_PLACEHOLDER_DAYS = (0, -25_567, -25_568, -25_569)


@dataclass(frozen=True)
class SampledColumn:
    """A column's cells in a sample of the training table."""

    name: str
    array: pa.Array
    decimal: str | None
    declared_category: bool  # whether it is stored as one, as a pandas category is

    @classmethod
    def from_array(cls, name: str, array: pa.Array, decimal: str | None, declared_category: bool) -> SampledColumn:
        if pa.types.is_decimal(array.type):  # Arrow's own cast can miss a whole number by its last bit
            array = array.cast(pa.string()).cast(pa.float64())
        elif array.type in (pa.binary(), pa.large_binary()):  # how Hive and Impala store text
            array = _decoded(array)
        return cls(name, array, decimal, declared_category)

    @property
    def is_opaque(self) -> bool:
        return pa.types.is_nested(self.array.type) or "binary" in str(self.array.type)

    @property
    def is_text(self) -> bool:
        return not (cells.is_numeric(self.array.type) or pa.types.is_temporal(self.array.type))

    @cached_property
    def written(self) -> pa.Array:
        """The cells that are not empty."""
        if not self.is_text:
            return self.array.filter(pc.invert(self.array.is_null(nan_is_null=True)))
        text = pc.utf8_trim_whitespace(cells.as_text(self.array))
        return text.filter(pc.invert(cells.means_empty(text)))

    @cached_property
    def numbers(self) -> np.ndarray:
        """The written cells as numbers, with NaN for those that are none."""
        return self._numbers_in(self.written)

    @property
    def looks_measured(self) -> bool:
        return are_measured(self.numbers[~np.isnan(self.numbers)])

    def numbers_by_row(self) -> np.ndarray:
        return self._numbers_in(self.array)

    def _numbers_in(self, array: pa.Array) -> np.ndarray:
        mark, other_mark = (",", ".") if self.decimal == "," else (".", ",")
        numbers, bad = cells.read_numbers(array, mark)
        if bad is not None:
            numbers = numbers.copy()
            numbers[bad] = cells.read_numbers(array.filter(bad), other_mark)[0]
        return numbers.astype(np.float64)

    def readable_share(self, column: Column) -> float:
        """The share of the written cells that parse in this column's way."""
        if column.kind in ("category", "text"):
            return 1.0
        try:
            values, _ = column.parse(evenly_spaced_cells(self.written), self.decimal or ".")
        except OdlibError:
            return 0.0
        return float(np.mean(~np.isnan(values)))


def _decoded(binary: pa.Array) -> pa.Array:
    try:
        return binary.cast(pa.string())
    except pa.ArrowInvalid:
        return binary


def infer_column(sampled: SampledColumn, date_format: str | None, previous: Column | None) -> Column:
    """The kind that the values have. `previous` is how the current version reads them, and only breaks ties."""
    name = sampled.name
    written = sampled.written
    if pa.types.is_boolean(written.type) or (sampled.is_text and _share(written, "(?i)^(true|false)$") > 0.9):
        return Column(name, "boolean")
    if sampled.is_text and _share(written, r"\d") <= 0.5:
        return Column(name, "category")
    if time_column := infer_time_column(sampled, date_format, previous, chosen=False):
        return time_column
    return Column(name, "number" if not sampled.is_text or _holds_numbers(sampled) else "category")


def infer_time_column(
    sampled: SampledColumn, date_format: str | None, previous: Column | None, chosen: bool
) -> Column | None:
    """The column, if it holds points in time, times of day or durations."""
    name = sampled.name
    written = sampled.written
    if pa.types.is_duration(written.type) and not chosen:
        return Column(name, "number", date_format=CLOCK)
    if pa.types.is_time(written.type) or pa.types.is_duration(written.type):
        return _clock_column(sampled, chosen)
    if sampled.is_text and _share(written, r"^(-?\d+ days?,? \+?)?\d+:\d\d") > 0.5:
        clock_column = _clock_column(sampled, chosen)
        if clock_column is not None:
            return clock_column

    previous_format = previous.date_format if previous and previous.kind == "timestamp" else None
    if not cells.is_instant(written.type):
        if np.isfinite(sampled.numbers).mean() > 0.5:
            date_format = _format_of_numbers(sampled, date_format, previous_format, chosen)
            if date_format is None:
                return None
        elif date_format is None:
            preferred = None if previous_format in (UNIX_TIME, EXCEL_DAYS, CLOCK) else previous_format
            date_format = written_format(name, cells.as_text(written), preferred)
    seconds, _ = cells.read_timestamps(evenly_spaced_cells(written), date_format)
    if np.isfinite(seconds).mean() <= 0.5:
        return None
    if np.isin(seconds // DAY, _PLACEHOLDER_DAYS).mean() > 0.9 and np.nanmax(seconds % DAY) > 0:
        return Column(name, "timestamp", date_format=CLOCK)
    return Column(name, "timestamp", date_format=date_format, zone=find_zone(written, date_format))


def _clock_column(sampled: SampledColumn, chosen: bool) -> Column | None:
    """Hours and minutes are a time of day, unless they pass 24 hours or all stay near zero, as durations do."""
    seconds, _ = cells.read_clock(sampled.written)
    seconds = seconds[np.isfinite(seconds)]
    if len(seconds) <= len(sampled.written) / 2:
        return None
    counts_days = sampled.is_text and _share(sampled.written, "day") > 0
    within_a_day = np.quantile(seconds, 0.99) <= DAY and not counts_days
    is_time_of_day = chosen or (within_a_day and np.quantile(seconds, 0.9) >= DAY / 4)
    return Column(sampled.name, "timestamp" if is_time_of_day else "number", date_format=CLOCK)


def _format_of_numbers(sampled: SampledColumn, given: str | None, previous: str | None, chosen: bool) -> str | None:
    numbers = sampled.numbers[np.isfinite(sampled.numbers)]
    found = numeric_format(sampled.name, numbers, chosen, was_time=previous is not None)
    if found == UNIX_TIME and has_reference_name(sampled.name) and not chosen:
        return None
    # Nearly any number reads as a date in some format, so --date-format alone makes no number a timestamp.
    if chosen and given and sampled.readable_share(Column(sampled.name, "timestamp", date_format=given)) > 0.5:
        return given
    return found or (previous if chosen else None)


def _share(text: pa.Array, pattern: str) -> float:
    return pc.match_substring_regex(text, pattern).true_count / len(text)


def _holds_numbers(sampled: SampledColumn) -> bool:
    if _share(sampled.written, r"^0\d+$") > 0.01:  # codes such as 007
        return False
    is_number = ~np.isnan(sampled.numbers)
    has_few_values = len(np.unique(sampled.numbers[is_number])) <= FEW_VALUES
    # A few numbers beside words that are as common, such as 1, 2 and "many", are the levels of a category.
    return bool(is_number.mean() > (0.95 if has_few_values else 0.5)) and not holds_codes(sampled)


def holds_codes(sampled: SampledColumn) -> bool:
    """Whether the cells that are no numbers are codes among numeric ones, such as V57, rather than bad cells."""
    is_number = ~np.isnan(sampled.numbers)
    return sampled.is_text and are_codes(sampled.name, sampled.numbers[is_number], sampled.written.filter(~is_number))


def as_number(sampled: SampledColumn) -> Column:
    """The column as --number makes it. Hours and minutes become seconds."""
    column = Column(sampled.name, "number")
    as_clock = replace(column, date_format=CLOCK)
    is_duration = pa.types.is_duration(sampled.array.type)
    return as_clock if is_duration or sampled.readable_share(as_clock) > sampled.readable_share(column) else column
