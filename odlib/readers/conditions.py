"""Choosing a lake table's rows by `column=value` and `column=first..last`."""

import datetime
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.tables.cells import is_string
from odlib.tables.names import require

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DAY = datetime.timedelta(days=1)


@dataclass(frozen=True)
class Condition:
    """The rows whose cell in a column lies from `low` up to `high`. An empty cell meets no condition."""

    column: str
    low: Any
    high: Any
    includes_high: bool = True

    def holds(self, cells: pa.Array | pa.ChunkedArray) -> pa.Array:
        return self._overlaps(cells, cells).fill_null(False)

    def may_hold(self, lowest: pa.Array, highest: pa.Array) -> pa.Array:
        """For files or row groups with these bounds, which are null where they are not known."""
        return self._overlaps(lowest, highest).fill_null(True)

    def _overlaps(self, lowest: pa.Array, highest: pa.Array) -> pa.Array:
        up_to = pc.less_equal if self.includes_high else pc.less
        return pc.and_(pc.greater_equal(highest, pa.scalar(self.low)), up_to(lowest, pa.scalar(self.high)))


@dataclass(frozen=True)
class Selection:
    """The rows that a user asked for."""

    url: str  # all that was typed
    terms: tuple[str, ...]  # each `column=value`
    zone: datetime.tzinfo | None  # in which a date begins and ends. None is the machine's

    def conditions(self, types: Mapping[str, pa.DataType], partition_columns: Collection[str]) -> tuple[Condition, ...]:
        """`types` are those of the table's columns."""
        conditions = []
        for term in self.terms:
            key, _, value = map(unquote, term.partition("="))
            name = require((key,), tuple(types), self.url)[key]
            first, _, last = value.partition("..")
            try:
                conditions.append(self._condition(name, types[name], first, last or first, name in partition_columns))
            except ValueError, OverflowError:
                raise OdlibError(
                    f"In {self.url}, {value!r} does not fit the column {name!r}, which is {types[name]}. Rows are "
                    "chosen by a date such as 2027-01-02, a whole number or text, or by a range such as 1..9."
                ) from None
        return tuple(conditions)

    def _condition(self, name: str, kind: pa.DataType, first: str, last: str, is_partition: bool) -> Condition:
        are_dates = bool(_DATE.fullmatch(first) and _DATE.fullmatch(last))
        if pa.types.is_timestamp(kind):
            end = datetime.date.fromisoformat(last) + _DAY
            return Condition(name, self._start(datetime.date.fromisoformat(first), kind), self._start(end, kind), False)
        if pa.types.is_date(kind):
            return Condition(name, datetime.date.fromisoformat(first), datetime.date.fromisoformat(last))
        if pa.types.is_integer(kind):
            low, high = (int(text.replace("-", "") if are_dates else text) for text in (first, last))
            return Condition(name, pa.scalar(low, kind).as_py(), pa.scalar(high, kind).as_py())
        if pa.types.is_boolean(kind):
            return Condition(name, *pa.array([first, last]).cast(kind).to_pylist())
        if not is_string(kind):
            raise ValueError(kind)
        if are_dates and not is_partition:  # a time may follow the date, after a space or a T
            return Condition(name, first, f"{last}U", includes_high=False)
        return Condition(name, first, last)

    def _start(self, date: datetime.date, kind: pa.TimestampType) -> datetime.datetime:
        midnight = datetime.datetime.combine(date, datetime.time())
        return midnight if kind.tz is None else midnight.replace(tzinfo=self.zone).astimezone(datetime.UTC)
