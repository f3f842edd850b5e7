"""The account of a model that training prints."""

from collections.abc import Iterator

from odlib.errors import listing
from odlib.model.fitted import FittedModel
from odlib.tables.classes import Classes
from odlib.tables.roles import Role
from odlib.tables.schema import Schema


def roles(schema: Schema) -> dict[str, str]:
    """Each column's role, in words."""
    found = {}
    for column in schema.features:
        found[column.name] = f"{Role(column)}, optional" if column.optional else str(Role(column))
    for column in schema.others:
        found[column.name] = str(Role(column, schema.left_out[column.name]))
    return found


def describe(model: FittedModel) -> Iterator[str]:
    summary = model.training_summary
    rejected = sum(summary.rejected.values())
    yield "Columns"
    by_role: dict[str, list[str]] = {}
    for name, role in roles(model.schema).items():
        by_role.setdefault(role, []).append(name)
    for role, names in by_role.items():
        yield f"  {role} ({len(names)}): {listing(names, 60)}"
    if model.entities:
        yield from model.entities.describe()
    yield f"Rows: {summary.read:,} read, {summary.read - rejected:,} kept, {rejected:,} rejected"
    for cause, rows in list(summary.rejected.items())[:8]:
        yield f"  {rows:,} {cause}"
    if summary.by_class:
        yield "Classes"
        for name, (read, lost) in summary.by_class.items():
            yield f"  {name!r}: {_class_role(name, model.classes)}, {read:,} rows, {lost:,} lost"
    yield from (f"Warning: {warning}" for warning in summary.warnings)
    yield from (f"Hint: {hint}" for hint in summary.hints)
    yield from _describe_quality(model)
    if model.lineage and model.lineage.nights:
        yield f"Nights: {' to '.join(model.lineage.nights)}"
    if model.lineage and model.lineage.comparison:
        yield model.lineage.comparison
    if model.reviews:
        yield f"Reviews: {len(model.reviews.y):,} rows. The quality above was measured without them"


def _describe_quality(model: FittedModel) -> Iterator[str]:
    if not model.classes.has_outliers:
        yield f"{'Normal rows only' if model.options.get('rest_normal') else 'Unsupervised'}: {model.quality}"
        return
    if model.quality.held_out:
        yield f"Held out: {model.quality.held_out}"
    for quality in filter(None, (model.quality, model.quality.other_keys)):
        subject = f" on {quality.keys}" if quality.keys else ""
        yield f"Held-out quality{subject}: {quality}"


def _class_role(name: str, classes: Classes) -> str:
    if name not in classes.names:
        return "dropped"
    return "normal" if name in classes.named(outlier=False) else "outlier"
