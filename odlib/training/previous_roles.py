"""Retraining keeps the roles of the version that it follows, and says where it cannot."""

from collections.abc import Sequence, Set
from dataclasses import replace

from odlib.errors import listing
from odlib.tables import roles
from odlib.tables.kinds import SampledColumn, holds_codes
from odlib.tables.names import positions
from odlib.tables.roles import Choices, Role
from odlib.tables.schema import Schema
from odlib.tables.time_text import UNIX_TIME
from odlib.tables.zones import NO_ZONE, SEVERAL_OFFSETS

_NO_FEATURE = (roles.NUMBERED_KEY, roles.TEXT_KEY, roles.FREE_TEXT, roles.COUNTER, roles.COUNTDOWN)
# Reasons to leave a column out that say nothing about the next table. The last four are carried over as choices.
_PASSING = (
    *(roles.EMPTY, roles.RARELY_FILLED, roles.OPAQUE, roles.SHORT_SPAN, roles.FOLDER_DATE),
    *(roles.ID, roles.LABEL, roles.EXCLUDED, roles.ENTITY),
)


def previous_roles(previous: Schema | None, names: tuple[str, ...]) -> dict[str, Role]:
    """The earlier roles of this table's columns. One that lacks most of the features is another table."""
    if previous is None or len(positions(previous.names, names)) < len(previous.names) / 2:
        return {}
    columns = {column.name: column for column in (*previous.features, *previous.others)}
    found = {}
    for earlier_name, position in positions(tuple(columns), names).items():
        column = replace(columns[earlier_name], name=names[position])
        found[column.name] = Role(column, previous.left_out.get(earlier_name))
    return found


def with_previous_choices(choices: Choices, previous: dict[str, Role]) -> Choices:
    """Keep out the ids, the excluded columns and the label of before, unless an option now names them."""
    ids = list(choices.ids)
    left_out = dict(choices.left_out)
    for name, role in previous.items():
        if name in choices.left_out or name in choices.kinds:
            continue
        if role.left_out == roles.ID and not choices.ids:
            ids.append(name)
            left_out[name] = roles.ID
        elif role.left_out in (roles.EXCLUDED, roles.LABEL):  # as a feature, a former label would leak
            left_out[name] = roles.EXCLUDED
    return replace(choices, ids=tuple(ids), left_out=left_out)


def keep_role(sampled: SampledColumn, inferred: Role, previous: Role, chosen_now: bool) -> Role:
    """The previous role if it still fits the values, or else the inferred one."""
    role = inferred if chosen_now else _fitting_role(sampled, inferred, previous)
    zone = role.column.zone
    if zone == NO_ZONE and previous.column.zone not in (None, SEVERAL_OFFSETS):
        zone = previous.column.zone  # as the current version would read these times
    return replace(role, column=replace(role.column, zone=zone))


def _fitting_role(sampled: SampledColumn, inferred: Role, previous: Role) -> Role:
    before = previous.column
    now = inferred.column
    if inferred.left_out in (roles.EMPTY, roles.OPAQUE):
        return Role(replace(before, optional=False), inferred.left_out)  # its kind is there for when the values return
    same_kind = (before.kind, before.is_time_of_day) == (now.kind, now.is_time_of_day)
    if previous.left_out and previous.left_out not in _PASSING and same_kind:
        return Role(now, previous.left_out)
    if previous.left_out and not before.chosen:
        return inferred
    # An earlier guess gives way to values that show it to be harmful. The user's own choice does not.
    if not before.chosen and (inferred.left_out in _NO_FEATURE or _is_wrong_guess(sampled, inferred, previous)):
        return inferred
    if same_kind:
        return Role(replace(now, chosen=before.chosen), inferred.left_out if now.kind == "timestamp" else None)
    kept = replace(before, optional=False, decimal=now.decimal)
    if sampled.readable_share(kept) <= (0.5 if before.chosen else 0.95):
        return inferred
    if kept.kind == "timestamp" and not roles.covers_a_cycle(sampled, kept):
        return Role(kept, roles.SHORT_SPAN)
    return Role(kept)


def _is_wrong_guess(sampled: SampledColumn, inferred: Role, previous: Role) -> bool:
    before = previous.column
    now = inferred.column
    if "text" in (before.kind, now.kind):
        return before.kind != now.kind
    if before.kind == "timestamp":
        return before.date_format == UNIX_TIME and now.kind == "number"
    if now.kind == "timestamp" or (now.kind == "number" and now.date_format is not None):
        return True
    if before.kind == "number":
        return now.kind == "category" and (sampled.declared_category or holds_codes(sampled))
    return before.kind == "category" and now.kind == "number" and sampled.looks_measured


def describe_changes(
    schema: Schema | None, previous: dict[str, Role], final: dict[str, Role], carried_over: Set[str]
) -> list[str]:
    """Lines that say which roles changed, and which were kept though this table alone would not give them."""
    if schema is None:
        return []
    if not previous:
        return ["The current version was trained on other columns, so none of its roles is kept."]
    changed: dict[str, list[str]] = {}
    kept: dict[str, list[str]] = {}
    for name, role in final.items():
        if name not in previous:
            changed.setdefault(f"new, {role}", []).append(name)
        elif str(role) != str(previous[name]):
            changed.setdefault(f"was {previous[name]}, now {role}", []).append(name)
        elif name in carried_over:
            kept.setdefault(str(role), []).append(name)
    present = positions(schema.names, tuple(final))
    if gone := [name for name in schema.names if name not in present]:
        changed["no longer in the table"] = gone

    lines = [f"Role changed since the current version: {_entry(names, how)}." for how, names in changed.items()]
    if kept:
        entries = "; ".join(_entry(names, role) for role, names in kept.items())
        lines.append(f"Kept from the current version: {entries}. --number, --category or --timestamp sets a role anew.")
    return lines


def _entry(names: Sequence[str], note: str) -> str:
    return f"{listing(names)} ({note})"
