"""What training took in, and the account of it that the user reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from odlib.errors import listing
from odlib.tables.schema import Schema

if TYPE_CHECKING:
    from odlib.model import Model


@dataclass(frozen=True)
class Intake:
    read: int = 0
    rejected: dict[str, int] = field(default_factory=dict)  # by cause
    by_class: dict[str, tuple[int, int]] = field(default_factory=dict)  # rows read and rows lost
    warnings: tuple[str, ...] = ()
    empty: tuple[int, ...] = ()  # for each feature, the rows read that had no usable value


def roles(schema: Schema) -> dict[str, str]:
    """Each column's role, in words."""
    used = {c.name: f"{c.kind}{', optional' if c.optional else ''}" for c in schema.features}
    return used | {name: why if why in ("id", "label") else f"left out: {why}" for name, why in schema.left_out.items()}


def describe(model: "Model") -> Iterator[str]:
    intake, rejected = model.intake, sum(model.intake.rejected.values())
    yield "Columns"
    by_role: dict[str, list[str]] = {}
    for name, role in roles(model.schema).items():
        by_role.setdefault(role, []).append(name)
    for role, names in by_role.items():
        yield f"  {role} ({len(names)}): {listing(names, 60)}"
    yield f"Rows: {intake.read:,} read, {intake.read - rejected:,} kept, {rejected:,} rejected"
    for cause, rows in list(intake.rejected.items())[:8]:
        yield f"  {rows:,} {cause}"
    if intake.by_class:
        yield "Classes"
        normal = model.classes.named(outlier=False)
        for name, (read, lost) in intake.by_class.items():
            role = "normal" if name in normal else "outlier" if name in model.classes.names else "dropped"
            yield f"  {name!r}: {role}, {read:,} rows, {lost:,} lost"
    yield from (f"Warning: {warning}" for warning in intake.warnings)
    yield f"{'Held-out quality' if model.classes.names else 'Unsupervised'}: {model.quality}"
