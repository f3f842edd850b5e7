"""Deciding from a sample what each column is: a number, a boolean, a timestamp, a category, or no feature at all."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.options import TableOptions
from odlib.tables import cells
from odlib.tables.batches import Batch
from odlib.tables.names import require
from odlib.tables.schema import Column, Kind, Schema
from odlib.tables.times import counted_format, cycles, written_format

_ENOUGH = 20  # distinct values, before uniqueness means anything
_REFERENCE_NAME = re.compile(r"(?i:(^|[\W_])(id|key)$)|[a-z](Id|ID|Key)$")
_KEY_NAME = re.compile(rf"{_REFERENCE_NAME.pattern}|(?i:(^|[\W_])(index|idx|no|nr)$)")
_INDEX_NAME = re.compile(r"^(__index_level_\d+__|Unnamed: 0(\.\d+)?|index)$")  # as pandas writes a frame's
_CALENDAR = {"year", "quarter", "month", "week", "day", "hour", "minute", "yyyy", "mm", "dd", "hh"}
_TIME_NAME = re.compile(r"(?i)time|date|epoch|(^|[\W_])(ts|at|dt|day)$")


def infer_schema(sample: Batch, options: TableOptions, folders: Sequence[str] = ()) -> Schema:
    """The roles of the sample's columns, all of them required.

    The sample is in the table's order. `folders` are the columns that come from Hive folders.
    """
    names = tuple(sample.cells)

    def spelled(wanted: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(require(wanted, names, "The table").values()))

    label = spelled((options.label,))[0] if options.label is not None else None
    ids = spelled(options.id)
    chosen: dict[str, Kind] = {}
    kinds: tuple[Kind, ...] = ("number", "category", "timestamp")
    for kind in kinds:
        chosen |= dict.fromkeys(spelled(getattr(options, kind)), kind)
    if label in ids:
        raise OdlibError(f"The column {label!r} cannot be both the label and an id.")
    set_aside = {name: "the date of a folder" for name in folders if name.lower() in _CALENDAR and name not in chosen}
    set_aside |= dict.fromkeys(spelled(options.exclude), "excluded") | dict.fromkeys(ids, "id")
    set_aside |= {} if label is None else {label: "label"}
    features, others, left_out = [], [], {}
    for name in names:
        try:
            column, why = _column(name, cells.as_arrow(sample.cells[name]), chosen.get(name), options)
        except OdlibError:
            if name not in set_aside:
                raise
            column = Column(name, "category")
        if why := set_aside.get(name) or why:
            others.append(column)
            left_out[name] = why
        else:
            features.append(column)
    if not features:
        roles = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:8])
        raise OdlibError(f"No column is left to learn from ({roles}). Name one with --number or --category.")
    return Schema(tuple(features), tuple(others), left_out, ids, label, options.missing or "auto")


def _column(name: str, array: pa.Array, chosen: Kind | None, options: TableOptions) -> tuple[Column, str | None]:
    """The column, and why it is no feature, if it is none."""
    if pa.types.is_nested(array.type) or "binary" in str(array.type):
        return Column(name, chosen or "category"), None if chosen else "nested or binary"
    typed = cells.is_numeric(array.type) or pa.types.is_duration(array.type) or _is_time(array.type)
    written = array.filter(pc.invert(array.is_null(nan_is_null=True))) if typed else cells.written_cells(array)
    if not len(written):
        return Column(name, chosen or "category"), None if chosen else "always empty"
    kind, date_format = (chosen, None) if chosen in ("number", "category") else _kind(name, written, chosen, options)
    column = Column(name, kind, date_format=date_format)
    if kind == "timestamp":
        seconds = cells.read_timestamps(written, date_format)[0]
        return column, None if any(cycles(seconds)) else "timestamps that cover no whole day or week"
    if chosen or kind == "boolean":
        return column, None
    if kind == "category":
        return column, _why_no_category(cells.as_text(written))
    values = cells.read_numbers(written)[0]
    values = values[np.isfinite(values)]
    whole, exact = (values == np.floor(values)).all(), not pa.types.is_floating(written.type)
    if whole and (_INDEX_NAME.search(name) or _is_key(name, values, exact)):
        return column, "row number or key"
    rising = len(np.unique(values)) >= _ENOUGH and (values[1:] >= values[:-1]).all()
    if rising and (_KEY_NAME.search(name) or _TIME_NAME.search(name)):
        return column, "a running count"
    # Such as a customer's: it repeats, but a higher one is only newer.
    return Column(name, "category") if whole and _REFERENCE_NAME.search(name) else column, None


def _is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _kind(name: str, written: pa.Array, chosen: Kind | None, options: TableOptions) -> tuple[Kind, str | None]:
    """The kind that most cells have, so that a few bad cells cannot change it."""
    if _is_time(written.type):
        return "timestamp", options.date_format
    if (chosen or _TIME_NAME.search(name)) and (counted := counted_format(written)):
        return "timestamp", counted
    if not chosen:
        if pa.types.is_boolean(written.type):
            return "boolean", None
        if cells.is_numeric(written.type) or pa.types.is_duration(written.type):
            return "number", None
        if _share(pc.match_substring_regex(written, "(?i)^(true|false)$")) > 0.9:
            return "boolean", None
        if _holds_numbers(written):
            return "number", None
    text = cells.as_text(written)
    date_format = options.date_format or written_format(name, text)
    if np.isfinite(cells.read_timestamps(text[:2000], date_format)[0]).mean() > 0.5:
        return "timestamp", date_format
    if chosen:
        raise OdlibError(f"The column {name!r} holds no timestamps that can be read. Give --date-format.")
    return "category", None


def _share(mask: pa.Array) -> float:
    return mask.true_count / len(mask)


def _holds_numbers(text: pa.Array) -> bool:
    if _share(pc.match_substring_regex(text, r"^0\d+$")) > 0.01:  # codes such as 007
        return False
    values = cells.read_numbers(text, ".")[0]
    if np.isnan(values).any():
        values = np.where(np.isnan(values), cells.read_numbers(text, ",")[0], values)
    readable = ~np.isnan(values)
    # A few numbers beside words that are as common, such as 1, 2 and "3 or more", are the levels of a category.
    return readable.mean() > (0.5 if len(np.unique(values[readable])) > 12 else 0.95)


def _why_no_category(text: pa.Array) -> str | None:
    distinct = pc.unique(text)
    if len(distinct) < _ENOUGH:
        return None
    share = len(distinct) / len(text)
    if share > 0.3 and pc.mean(pc.count_substring(distinct, " ")).as_py() >= 3:
        return "free text"
    return "unique key" if share > 0.9 else None


def _is_key(name: str, values: np.ndarray, exact: bool) -> bool:
    """Whether these whole numbers repeat far less than measurements would. They are `exact` unless floats."""
    if len(values) < _ENOUGH:
        return False
    ordered = np.sort(values).astype(np.float64)
    if np.abs(ordered[len(ordered) // 2]) >= 2**53:  # too large to be a measurement, or to tell apart as floats
        return bool(_KEY_NAME.search(name) or (exact and ordered[-1] < 2**64))
    repeats = int((np.diff(ordered) == 0).sum())
    if repeats > len(values) / 10:
        return False
    # Independent draws from a range this wide would give at least this many equal pairs.
    low, high = ordered[len(ordered) // 10], ordered[-len(ordered) // 10]
    by_chance = (0.8 * len(values)) ** 2 / (2 * (high - low + 1))
    evenly = np.abs(ordered - np.linspace(ordered[0], ordered[-1], len(ordered))).max() < np.ptp(ordered) / 5
    counting = not repeats and evenly and np.array_equal(ordered, values)
    return bool(counting or _KEY_NAME.search(name) or (by_chance > 8 and repeats < by_chance / 20))
