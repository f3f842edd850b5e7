"""Deciding from a sample what each column is: a number, a boolean, a timestamp, a category, or no feature at all."""

import re
import warnings
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.options import TableOptions
from odlib.tables import cells
from odlib.tables.batches import Batch
from odlib.tables.names import require
from odlib.tables.schema import Column, Kind, Schema

_ENOUGH = 20  # distinct values, before uniqueness means anything
_REFERENCE_NAME = re.compile(r"(?i:(^|[\W_])(id|key)$)|[a-z](Id|ID|Key)$")
_KEY_NAME = re.compile(rf"{_REFERENCE_NAME.pattern}|(?i:(^|[\W_])(index|idx|no|nr)$|^unnamed: \d+$)")
_TIME_NAME = re.compile(r"(?i)time|date|epoch|(^|[\W_])(ts|at|dt|day)$")
_DAY = 86_400


def infer_schema(sample: Batch, options: TableOptions) -> Schema:
    """The roles of the sample's columns, all of them required. The sample is in the table's order."""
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
    set_aside = dict.fromkeys(spelled(options.exclude), "excluded") | dict.fromkeys(ids, "id")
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
    if name.startswith("__index_level_") or _is_key(name, values, exact=not pa.types.is_floating(written.type)):
        return column, "row number or key"
    # Such as a customer's: it repeats, but a higher one is only newer.
    reference = _REFERENCE_NAME.search(name) and (values == np.floor(values)).all()
    return Column(name, "category") if reference else column, None


def _is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _kind(name: str, written: pa.Array, chosen: Kind | None, options: TableOptions) -> tuple[Kind, str | None]:
    """The kind that most cells have, so that a few bad cells cannot change it."""
    if _is_time(written.type):
        return "timestamp", options.date_format
    if (chosen or _TIME_NAME.search(name)) and (counted := _counted_time(written)):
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
    date_format = options.date_format or _date_format(name, text)
    if np.isfinite(cells.read_timestamps(text[:2000], date_format)[0]).mean() > 0.5:
        return "timestamp", date_format
    if chosen:
        raise OdlibError(f"The column {name!r} holds no timestamps that can be read. Give --date-format.")
    return "category", None


def _counted_time(written: pa.Array) -> str | None:
    """The format of times that are written as whole numbers, if nearly all of these fall between 2000 and 2100."""
    if pa.types.is_duration(written.type):
        return None
    numbers = cells.read_numbers(written[:2000])[0]
    for form in cells.UNIX_TIME, "%Y%m%d":
        seconds = cells.read_timestamps(numbers, form)[0]
        if np.mean((seconds > 9.4e8) & (seconds < 4.1e9)) > 0.9:
            return form
    return None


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


def _date_format(name: str, text: pa.Array) -> str | None:
    """The format of dates that are not ISO 8601, by pandas' guess."""
    from pandas.tseries.api import guess_datetime_format

    dated = pc.match_substring_regex(text, r"^\d\d?[-/. ]\w+[-/. ]\d{4}|^\pL{3,9}\.? \d\d?,? \d{4}")
    if _share(dated) <= 0.5:
        return None
    distinct = pc.unique(text.filter(dated))
    with warnings.catch_warnings(action="ignore"):
        guesses = Counter(guess_datetime_format(c, first) for c in distinct[:20].to_pylist() for first in (True, False))
    read = {form: cells.read_timestamps(distinct, form)[0] for form in guesses if form}
    if not read:
        return None
    best, *others = sorted(read, key=lambda form: (np.isnan(read[form]).sum(), not form.startswith("%d."), form))
    for other in others:
        as_good = np.isnan(read[other]).sum() == np.isnan(read[best]).sum()
        if as_good and not best.startswith("%d.") and not np.array_equal(read[other], read[best], equal_nan=True):
            raise OdlibError(
                f"In the column {name!r}, dates such as {distinct[0].as_py()!r} can be read in two ways. "
                f"Give --date-format {best!r} or --date-format {other!r}."
            )
    return best


def cycles(seconds: np.ndarray) -> tuple[bool, bool]:
    """Whether training saw enough of the day to learn from the hour, and of the week to learn from the weekday.

    With less, a later hour or day would be new, and so an outlier.
    """
    seconds = seconds[np.isfinite(seconds)]
    if not len(seconds):
        return False, False
    low, high = np.quantile(seconds, [0.001, 0.999])
    return bool(high - low >= 0.95 * _DAY and np.ptp(seconds % _DAY) > 0), bool(high // _DAY - low // _DAY >= 6)


def _why_no_category(text: pa.Array) -> str | None:
    distinct = pc.unique(text)
    if len(distinct) < _ENOUGH:
        return None
    share = len(distinct) / len(text)
    if share > 0.3 and pc.mean(pc.count_substring(distinct, " ")).as_py() >= 3:
        return "free text"
    return "unique key" if share > 0.9 else None


def _is_key(name: str, values: np.ndarray, exact: bool) -> bool:
    """Whole numbers that repeat far less than measurements would. They are `exact` unless stored as floats."""
    if len(values) < _ENOUGH or (values != np.floor(values)).any():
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
    counting = not repeats and np.array_equal(ordered, values)
    return bool(counting or _KEY_NAME.search(name) or (by_chance > 8 and repeats < by_chance / 20))
