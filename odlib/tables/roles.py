"""Deciding from a sample what part each column plays: a feature of some kind, an id, the label, or none.

Neither the order of the rows nor the type that stores the values has a say, and a name only breaks a tie.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.options import TableOptions
from odlib.tables import cells, counters
from odlib.tables.kinds import SampledColumn, as_number, infer_column, infer_time_column
from odlib.tables.names import require
from odlib.tables.schema import ENTITY, Column, Kind, Schema
from odlib.tables.times import cycles

# Why a column is no feature.
ID = "id"
LABEL = "label"
EXCLUDED = "excluded"
FOLDER_DATE = "the date of a folder"
OPAQUE = "nested or binary"
EMPTY = "always empty"
RARELY_FILLED = "one of many that are nearly always empty"
SHORT_SPAN = "timestamps that cover no whole day or week"
NUMBERED_KEY = "row number or key"
TEXT_KEY = "unique key"
FREE_TEXT = "free text"
COUNTER = "a running count"
COUNTDOWN = "a countdown"

_LONGEST_TEXT = 1000  # characters
_CALENDAR = {"year", "quarter", "month", "week", "day", "hour", "minute", "yyyy", "mm", "dd", "hh"}
_KINDS_BY_OPTION: tuple[Kind, ...] = ("number", "category", "timestamp")


@dataclass(frozen=True)
class Role:
    column: Column
    left_out: str | None = None  # why it is no feature

    def __str__(self) -> str:
        if self.left_out:
            return self.left_out if self.left_out in (ID, LABEL, ENTITY) else f"left out: {self.left_out}"
        return "time of day" if self.column.is_time_of_day else self.column.kind


@dataclass(frozen=True)
class Choices:
    """What the options say about the columns, under the table's spelling of their names."""

    kinds: dict[str, Kind]
    left_out: dict[str, str]
    ids: tuple[str, ...]
    label: str | None
    entities: tuple[str, ...]
    free_text: bool = True  # whether the method reads it

    @classmethod
    def from_options(cls, options: TableOptions, names: Sequence[str], folders: Sequence[str]) -> Choices:
        """`folders` are the columns that come from Hive folders."""

        def spelled(wanted: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(require(wanted, names, "The table").values()))

        label = None if options.label is None else spelled((options.label,))[0]
        ids = spelled(options.id)
        if label in ids:
            raise OdlibError(f"The column {label!r} cannot be both the label and an id.")
        kinds: dict[str, Kind] = {}
        for kind in _KINDS_BY_OPTION:
            kinds |= dict.fromkeys(spelled(getattr(options, kind)), kind)
        left_out = {name: FOLDER_DATE for name in folders if name.lower() in _CALENDAR and name not in kinds}
        left_out |= dict.fromkeys(spelled(options.exclude), EXCLUDED)
        left_out |= dict.fromkeys(ids, ID)
        entities = spelled(options.entity)
        for other, role in (options.label, "label"), (options.time, "time"):
            if other is not None and spelled((other,))[0] in entities:
                raise OdlibError(f"The column {other!r} cannot be both the {role} and an entity.")
        left_out |= dict.fromkeys(entities, ENTITY)
        if label is not None:
            left_out[label] = LABEL
        return cls(kinds, left_out, ids, label, entities)


def infer_roles(
    columns: Sequence[SampledColumn],
    table_rows: int,
    choices: Choices,
    date_format: str | None,
    previous: dict[str, Role],
) -> dict[str, Role]:
    """Each column's role, by the choices and else by its values. The `previous` roles only break ties."""
    typed = {}
    for sampled in columns:
        earlier = previous[sampled.name].column if sampled.name in previous else None
        try:
            typed[sampled.name] = _typed_column(sampled, choices.kinds.get(sampled.name), date_format, earlier)
        except OdlibError:
            if sampled.name not in choices.left_out:
                raise
            typed[sampled.name] = Column(sampled.name, "category")

    times = []
    for sampled in columns:
        column = typed[sampled.name]
        if column.kind == "timestamp" and not column.is_time_of_day:
            times.append(cells.read_timestamps(sampled.array, column.date_format)[0])

    roles = {}
    for sampled in columns:
        column = typed[sampled.name]
        if sampled.name in choices.entities:
            roles[sampled.name] = Role(Column(sampled.name, "category"), ENTITY)
        elif sampled.name in choices.left_out:
            roles[sampled.name] = Role(column, choices.left_out[sampled.name])
        else:
            role = _role(sampled, column, times, table_rows)
            if role.left_out == FREE_TEXT and choices.free_text:
                role = Role(Column(sampled.name, "text", optional=True, longest=_LONGEST_TEXT))
            roles[sampled.name] = role
    return roles


def schema_from_roles(roles: dict[str, Role], choices: Choices, options: TableOptions) -> Schema:
    """Stops unless some column is a feature."""
    features = tuple(role.column for role in roles.values() if not role.left_out)
    others = tuple(role.column for role in roles.values() if role.left_out)
    left_out = {name: role.left_out for name, role in roles.items() if role.left_out}
    if not features:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:8])
        raise OdlibError(f"No column is left to learn from ({reasons}). Name one with --number or --category.")
    return Schema(features, others, left_out, choices.ids, choices.label, options.missing or "auto")


def _typed_column(
    sampled: SampledColumn, chosen: Kind | None, date_format: str | None, previous: Column | None
) -> Column:
    if sampled.is_opaque or not len(sampled.written) or chosen == "category":
        column = Column(sampled.name, chosen or "category")
    elif chosen == "number":
        column = as_number(sampled)
    elif chosen == "timestamp":
        found = infer_time_column(sampled, date_format, previous, chosen=True)
        if found is None:
            raise OdlibError(f"The column {sampled.name!r} holds no timestamps that can be read. Give --date-format.")
        column = found
    else:
        column = infer_column(sampled, date_format, previous)
    return replace(column, decimal=sampled.decimal, chosen=chosen is not None)


def _role(sampled: SampledColumn, column: Column, times: Sequence[np.ndarray], table_rows: int) -> Role:
    if sampled.is_opaque:
        return Role(column, None if column.chosen else OPAQUE)
    if not len(sampled.written):
        return Role(column, None if column.chosen else EMPTY)
    if column.kind == "timestamp":
        return Role(column, None if covers_a_cycle(sampled, column) else SHORT_SPAN)
    if column.chosen or column.kind == "boolean" or column.date_format is not None:
        return Role(column)
    if column.kind == "category":
        return Role(column, _why_no_category(sampled, times))

    numbers = sampled.numbers[np.isfinite(sampled.numbers)]
    is_whole = len(numbers) > 0 and bool((numbers == np.floor(numbers)).all())
    if is_whole and counters.is_key(sampled.name, numbers, table_rows):
        return Role(column, NUMBERED_KEY)
    if is_whole and (counters.is_reference(sampled.name, numbers) or _too_long_to_measure(sampled)):
        return Role(replace(column, kind="category"), _why_no_category(sampled, times))
    by_row = sampled.numbers_by_row()
    if counters.counts_down(by_row, times):  # first, since its name may be a count's, and a count may order the rows
        return Role(column, COUNTDOWN)
    if counters.counts_time(sampled.name, by_row, times):
        return Role(column, COUNTER)
    return Role(replace(column, kind="category") if is_whole and sampled.declared_category else column)


def covers_a_cycle(sampled: SampledColumn, column: Column) -> bool:
    seconds, _ = column.parse(sampled.written, sampled.decimal)
    return any(cycles(seconds))


def _too_long_to_measure(sampled: SampledColumn) -> bool:
    """Whether the numbers have more digits than a float can hold, as hashes and 64-bit keys do."""
    if np.nanmedian(np.abs(sampled.numbers)) < 2**53:
        return False
    text = cells.as_text(sampled.written).to_pylist()
    return any(int(cell) != float(cell) for cell in text if cell.removeprefix("-").isdecimal())


def _why_no_category(sampled: SampledColumn, times: Sequence[np.ndarray]) -> str | None:
    text = cells.as_text(sampled.written)
    distinct = pc.unique(text)
    if len(distinct) >= counters.MANY_VALUES:
        distinct_share = len(distinct) / len(text)
        spaces = pc.mean(pc.count_substring(distinct, " ")).as_py()
        if distinct_share > 0.3 and spaces >= 3:
            return FREE_TEXT
        if distinct_share > 0.9:
            return TEXT_KEY
    return COUNTER if counters.names_periods(sampled.name, cells.read_levels(sampled.array), times) else None
