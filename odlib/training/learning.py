"""Teaching a trained model the labels that an analyst gave to some rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from odlib.errors import OdlibError, listing
from odlib.labels.meanings import is_decided, kinds_meant
from odlib.labels.reading import label_column
from odlib.model.fitted import FittedModel
from odlib.model.lineage import Lineage
from odlib.model.outputs import VERDICT, input_names
from odlib.model.reference_sample import REVIEWED_NORMAL
from odlib.model.reviews import ReviewedValues, Reviews
from odlib.options import ReviewOptions
from odlib.tables.batches import Part, batch_rows
from odlib.tables.cells import read_labels
from odlib.tables.classes import MAX_CLASSES
from odlib.tables.names import plain, positions, require
from odlib.tables.schema import Column, Rows, Schema
from odlib.training.carried_reviews import encode_values
from odlib.validation.filtering import filter_rows

MOST_ROWS = 100_000
_MANY_PATTERNS = 1000
_CAUSES_SHOWN = 8


@dataclass(frozen=True)
class ReviewedRows:
    """The rows of a table that have a label and can be scored."""

    rows: Rows
    labels: np.ndarray
    unlabelled: int
    rejected: Counter[str]  # by cause


@dataclass(frozen=True)
class LearnResult:
    """A model with the reviews in it, and the account of them that the user reads."""

    model: FittedModel
    changed: bool
    lines: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(self.lines)


def columns_of(model: FittedModel, present: Sequence[str], label: str | None, place: str) -> tuple[str, ...]:
    """The features' names in a reviewed table, then the label's. An alerts table renames inputs named like ours."""
    schema = model.schema
    present = tuple(present)
    *features, trained_label = input_names((*schema.names, schema.label or "label"), present, schema)
    no_feature = tuple(name for name in present if plain(name) != VERDICT or VERDICT not in map(plain, features))
    label = label_column(no_feature, label, trained_label) or label or trained_label

    if plain(label) in map(plain, features):
        raise OdlibError(f"The column {label!r} is a feature. Put the labels in another, and give --label.")
    if not positions((label,), present):
        raise OdlibError(f"{place} has no column {label!r}. Add the labels under that name, or name theirs by --label.")
    if not positions(tuple(features), present):
        raise OdlibError(f"{place} has none of the model's columns. Give --out to find its rows among the alerts.")
    require(features, present, place)
    if absent := [name for name in model.derived_names if not positions((name,), present)]:
        raise OdlibError(
            f"{place} lacks the columns that were derived from each row's entities, such as {absent[0]!r}. "
            "Review the alerts table, which has them, or give --out."
        )
    return *features, *model.derived_names, label


def has_values(model: FittedModel, present: Sequence[str]) -> bool:
    """Whether a table has all the columns that the model reads."""
    wanted = (*input_names(model.schema.names, tuple(present), model.schema), *model.derived_names)
    return len(positions(wanted, tuple(present))) == len(wanted)


def read_reviewed(
    parts: Iterable[Part], columns: tuple[str, ...], model: FittedModel, options: ReviewOptions
) -> ReviewedRows:
    """`columns` are from `columns_of`."""
    *features, label = columns
    schema = model.schema.reading(options.missing, options.date_format)
    derived = (Column(name, "number", optional=True) for name in model.derived_names)
    schema = replace(schema, features=(*schema.features, *derived))
    trained_name = dict(zip(features, schema.names, strict=True))
    schema = _renamed(schema, features)
    typed: list[Rows] = []
    labels: list[str] = []
    unlabelled = 0
    rejected: Counter[str] = Counter()

    size = batch_rows(len(columns))
    for batch in chain.from_iterable(part.batches(columns, size) for part in parts):
        batch_labels = read_labels(batch.column(label))
        is_labelled = is_decided(batch_labels, model.classes)
        unlabelled += int(np.count_nonzero(~is_labelled))

        rows, rejections = filter_rows(batch, schema)
        if rejections.causes is not None:
            rejected.update(rejections.causes[rejections.mask & is_labelled])

        kept = np.flatnonzero(is_labelled & ~rejections.mask)
        if len(kept):
            values = {trained_name[name]: column for name, column in rows[kept].values.items()}
            typed.append(Rows(len(kept), values))
            labels += batch_labels[kept].text().to_pylist()
        if len(labels) > MOST_ROWS:
            raise OdlibError(f"There are more than {MOST_ROWS:,} labelled rows. Train a new model on them instead.")

    if not labels:
        remedy = f"Its labelled rows have: {listing(rejected, 3)}. Mend them" if rejected else "Label some rows"
        raise OdlibError(f"No row has both a label in {label!r} and values that can be scored. {remedy}.")
    return ReviewedRows(Rows.join(typed), np.array(labels, object), unlabelled, rejected)


def learn(model: FittedModel, reviewed: ReviewedRows, options: ReviewOptions) -> LearnResult:
    """Patterns are placed anew from all reviews so far, so neither their order nor a repeat of them matters."""
    meant = kinds_meant(sorted(set(reviewed.labels)), model, options)
    new_kinds = sorted({kind for kind in meant.values() if kind is not None and kind not in model.kinds.names})
    names = (*model.kinds.names, *new_kinds)
    if len(names) > MAX_CLASSES:
        raise OdlibError(f"The labels would make more than {MAX_CLASSES} classes. Check --label, or merge rare ones.")
    code_of = {label: REVIEWED_NORMAL if kind is None else names.index(kind) for label, kind in meant.items()}
    codes = np.array([code_of[label] for label in reviewed.labels])

    values = ReviewedValues.from_rows(reviewed.rows, [meant[label] for label in reviewed.labels])
    x, _ = encode_values(values, model)
    earlier = model.reviews or Reviews(x[:0], np.empty(0, np.int32))
    if earlier.values:
        values = earlier.values.followed_by(values)
    values = values.latest(encode_values(values, model)[0])
    reviews = replace(earlier.with_rows(x, codes), values=values)
    # Reviews of format 1 gain their values by being learned again.
    gains_values = len(values.kinds) > (len(earlier.values.kinds) if earlier.values else 0)
    changed = gains_values or not np.array_equal(reviews.y, earlier.y)
    in_doubt = reviews
    if changed:
        trained = replace(model, reviews=None, version=None, lineage=Lineage("learn", _saved_ancestor(model)))
        reviews = replace(reviews, new_kinds=names[len(model.classes.names) :])
        reviews, in_doubt = reviews.with_patterns(trained.predict, trained.reference_sample, trained.decision)
        model = replace(trained, reviews=reviews)

    lines = chain(
        _describe_rows(reviewed, new_rows=len(reviews.y) - len(earlier.y)),
        _describe_labels(reviewed, meant, new_kinds),
        _warnings(model, reviews, in_doubt),
    )
    return LearnResult(model, changed, tuple(lines))


def _renamed(schema: Schema, names: Sequence[str]) -> Schema:
    features = (replace(column, name=name) for column, name in zip(schema.features, names, strict=True))
    return replace(schema, features=tuple(features))


def _saved_ancestor(model: FittedModel) -> str | None:
    """The version that these reviews are added to, though others may have been learned since it was loaded."""
    is_learned = model.lineage is not None and model.lineage.made_by == "learn"
    return model.version or (model.lineage.parent if model.lineage and is_learned else None)


def _describe_rows(reviewed: ReviewedRows, new_rows: int) -> Iterator[str]:
    yield (
        f"Rows: {len(reviewed.labels):,} labelled, {new_rows:,} of them new to the model; "
        f"{reviewed.unlabelled:,} without a label and {reviewed.rejected.total():,} rejected were left out"
    )
    for cause, rows in reviewed.rejected.most_common(_CAUSES_SHOWN):
        yield f"  {rows:,} {cause}"


def _describe_labels(reviewed: ReviewedRows, meant: dict[str, str | None], new_kinds: list[str]) -> Iterator[str]:
    counts = Counter(reviewed.labels)
    yield "Labels"
    for label, kind in meant.items():
        if kind is None:
            meaning = "normal"
        elif kind in new_kinds:
            meaning = "new outlier kind"
        else:
            meaning = "outlier"
        yield f"  {label!r}: {meaning}, {counts[label]:,} rows"


def _warnings(model: FittedModel, reviews: Reviews, in_doubt: Reviews) -> Iterator[str]:
    misjudged = np.count_nonzero(in_doubt.misjudged(model.predict))
    if misjudged:
        yield f"Warning: {misjudged:,} reviewed rows cannot be told from rows of another class, and stay misjudged"
    patterns = len(reviews.patterns.centres) if reviews.patterns else 0
    if patterns > _MANY_PATTERNS:
        yield f"Warning: {patterns:,} patterns now slow scoring. Train again with the reviewed rows"
