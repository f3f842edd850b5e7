"""The forms in which rules see a batch's columns: as stored, as text, as numbers or as times.

Nothing here trims or respells a cell, and a cell's form never depends on the other rows of its batch.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from odlib.tables.batches import Batch
from odlib.tables.cells import as_arrow, as_text, is_instant, is_numeric
from odlib.tables.schema import Column, Kind, Schema
from odlib.tables.zones import NO_ZONE, SEVERAL_OFFSETS

StoredAs = Literal["number", "time", "text"]

# The cells that pandas, and so Great Expectations on its own, reads from a text file as null.
_NULL_MARKERS = [
    *("", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
]
EXACT_IN_FLOATS = 2**53
_CALENDAR = -62_135_596_800, 253_402_300_799  # the years 1 to 9999, in seconds from 1970


@dataclass(frozen=True, eq=False)
class View:
    values: pd.Series
    unreadable: np.ndarray | None = None  # the cells that are null here only because they do not parse
    read_time: Callable[[str], pd.Timestamp] | None = None  # for a view of times: how a rule's text is read

    def literal(self, value: Any) -> Any:
        """A rule's value, in the form that the cells have. A suite can write a time only as text."""
        if self.read_time is None or not isinstance(value, str):
            return value
        time = self.read_time(value)
        return value if pd.isna(time) else time.to_pydatetime(warn=False)


class Views:
    """Makes each view of a batch's column once."""

    def __init__(self, batch: Batch, schema: Schema) -> None:
        self.batch = batch
        self.schema = schema
        self._made: dict[tuple[str, str], View] = {}

    def trained(self, name: str) -> Column | None:
        return self.schema.column(name)

    def trained_kind(self, name: str) -> Kind | None:
        trained = self.trained(name)
        return trained.kind if trained else None

    def is_untyped(self, name: str) -> bool:
        """Whether the column comes from a source with no types, such as CSV, where 3 may be a number or text."""
        return self._column(name).name in self.batch.untyped

    def stored_as(self, name: str) -> StoredAs:
        cells = self.batch.column(self._column(name).name)
        if isinstance(cells, np.ndarray):
            return "number"
        stored = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if is_instant(stored):
            return "time"
        return "number" if is_numeric(stored) or pa.types.is_duration(stored) else "text"

    def stored(self, name: str) -> View:
        forms = {"number": self._numbers, "time": self._stored_times, "text": self._text}
        return self._once(name, forms[self.stored_as(name)])

    def numbers(self, name: str) -> View:
        return self._once(name, self._numbers)

    def times(self, name: str) -> View:
        """The cells read as training reads times, whatever they are stored as."""
        return self._once(name, self._parsed_times)

    def text(self, name: str, listed: Collection[str] = ()) -> View:
        """A marker for "no value" stays text if it is among those that a rule has `listed`."""
        view = self._once(name, self._text)
        if not (listed and self.is_untyped(name)):
            return view
        written = self._once(name, self._written).values
        return View(view.values.mask(written.isin(listed), written))

    def inferred(self, name: str, listed: Collection[str] = (), codes_as_text: bool = False) -> View:
        """Text, with a number in each cell that reads as one. Cells that are `listed` stay text, and so may 007."""
        text = self.text(name, listed).values
        numbers = self.numbers(name).values
        stays_text = numbers.isna() | text.isin(listed)
        if codes_as_text:
            stays_text |= text.str.match(r"0\d")
        stays_text &= text.notna()
        if not stays_text.any():
            return View(numbers)
        return View(numbers.astype(object).mask(stays_text, text.astype(object)))

    def _column(self, name: str) -> Column:
        return self.trained(name) or Column(name, "category")

    def _once(self, name: str, make: Callable[[Column], View]) -> View:
        key = name, make.__name__  # the method itself would make a cycle, and keep the batch until the collector runs
        if key not in self._made:
            self._made[key] = make(self._column(name))
        return self._made[key]

    def _written(self, column: Column) -> View:
        """Typed cells are written as pandas writes them."""
        cells = as_arrow(self.batch.column(column.name))
        if pa.types.is_floating(cells.type):
            return View(cells.to_pandas().astype("str"))
        text = as_text(cells)
        if pa.types.is_boolean(cells.type):
            text = pc.utf8_capitalize(text)
        elif pa.types.is_time(cells.type):
            text = pc.replace_substring_regex(text, r"\.0+$", "")
        elif pa.types.is_timestamp(cells.type):
            text = pc.replace_substring_regex(text, r"\.0+($|[Z+-])", r"\1")
            text = pc.replace_substring_regex(pc.replace_substring(text, "Z", "+0000"), r"([+-]\d\d)(\d\d)$", r"\1:\2")
        return View(text.to_pandas())

    def _text(self, column: Column) -> View:
        written = self._once(column.name, self._written).values
        return View(written.mask(written.isin(_NULL_MARKERS)) if self.is_untyped(column.name) else written)

    def _without_nulls(self, column: Column, unreadable: np.ndarray | None) -> np.ndarray | None:
        """A null marker is no fault, even one that the parsers do not know."""
        if unreadable is None:
            return None
        return unreadable & self.text(column.name).values.notna().to_numpy()

    def _numbers(self, column: Column) -> View:
        batch = self.batch
        cells = batch.column(column.name)
        if isinstance(cells, pa.Array) and pa.types.is_decimal(cells.type):
            # Arrow's own cast can miss the nearest float, which is the one that a rule's 0.3 stands for.
            batch = replace(batch, cells={column.name: as_text(cells).cast(pa.float64())})
        read, unreadable = replace(column, kind="number").read(batch)
        values = pd.Series(read, copy=False)
        if unreadable is not None and column.kind == "boolean":  # only then do yes, no and their like count
            values = values.fillna(pd.Series(column.read(self.batch)[0]))
            unreadable = unreadable & values.isna().to_numpy()
        stored_as_floats = pa.types.is_floating(as_arrow(cells[:0]).type)
        if values.dtype.kind == "f" and not stored_as_floats:
            values = self._with_exact_integers(column, values)
        return View(values, self._without_nulls(column, unreadable))

    def _with_exact_integers(self, column: Column, values: pd.Series) -> pd.Series:
        """Floats would make neighbouring ids equal."""
        large = values.abs() >= EXACT_IN_FLOATS
        if not large.any():
            return values
        written = self._once(column.name, self._written).values
        whole = (large & written.str.fullmatch(r"[+-]?[0-9]{1,40}")).to_numpy()
        exact = values.to_numpy(object, copy=True)
        exact[whole] = np.array([int(text) for text in written[whole].tolist()], object)
        return pd.Series(exact, dtype=object)

    def _stored_times(self, column: Column) -> View:
        """Without a zone: in UTC if the cells have one, and else on their own clock."""
        cells = as_arrow(self.batch.column(column.name))
        stored_zone = getattr(cells.type, "tz", None)
        zone = stored_zone or _one_zone(column) or "UTC"

        def read_time(text: str) -> pd.Timestamp:
            time = pd.to_datetime(text, errors="coerce")
            if stored_zone is None:
                return time if time.tzinfo is None else time.tz_convert(zone).tz_localize(None)
            if time.tzinfo is None:
                time = time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
            return time.tz_convert(None)

        return View(_time_series(cells.to_numpy(zero_copy_only=False)), read_time=read_time)

    def _parsed_times(self, column: Column) -> View:
        as_times = replace(column, kind="timestamp")

        def read_time(text: str) -> pd.Timestamp:
            seconds, _ = replace(as_times, zone=_one_zone(column)).parse(pa.array([text]), None)
            return _from_seconds(seconds).iloc[0]

        seconds, unreadable = as_times.read(self.batch)
        return View(_from_seconds(np.asarray(seconds)), self._without_nulls(column, unreadable), read_time)


def _one_zone(column: Column) -> str | None:
    """The zone of training's times, if they had exactly one. Otherwise a rule's times are taken in UTC."""
    return None if column.zone in (NO_ZONE, SEVERAL_OFFSETS) else column.zone


def _from_seconds(seconds: np.ndarray) -> pd.Series:
    milliseconds = np.round(seconds.clip(*_CALENDAR) * 1000)
    return _time_series(milliseconds.astype("datetime64[ms]"))


def _time_series(times: np.ndarray) -> pd.Series:
    """Great Expectations compares any unit but nanoseconds one cell at a time, so they are used where they reach."""
    series = pd.Series(times)
    try:
        return series.dt.as_unit("ns")
    except pd.errors.OutOfBoundsDatetime:
        return series
