"""Teaching a trained model the labels that an analyst gave to some rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, listing
from odlib.kernels.tiles import from_tiles
from odlib.model.fitted import FittedModel
from odlib.model.outputs import input_names
from odlib.model.reference_sample import REVIEWED_NORMAL
from odlib.model.reviews import Reviews
from odlib.options import ReviewOptions
from odlib.tables.batches import Part, batch_rows
from odlib.tables.cells import read_labels
from odlib.tables.classes import MAX_CLASSES
from odlib.tables.names import plain, positions, require
from odlib.validation.filtering import filter_rows

MOST_ROWS = 100_000
_MANY_PATTERNS = 1000
_NORMAL_WORDS = {"normal", "ok", "inlier", "false alarm", "false positive"}
_NEGATIVES, _POSITIVES = {"0", "false", "no"}, {"1", "true", "yes"}
_UNDECIDED = "unknown"


@dataclass(frozen=True)
class ReviewedRows:
    """The rows of a table that have a label and can be scored."""

    x: np.ndarray
    labels: np.ndarray
    unlabelled: int
    rejected: Counter[str]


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
    wanted = input_names((*schema.names, schema.label or "label"), tuple(present), schema)
    if label is None:
        label = next((name for name in (wanted[-1], "label") if positions((name,), tuple(present))), wanted[-1])
    if plain(label) in map(plain, wanted[:-1]):
        raise OdlibError(f"The column {label!r} is a feature. Put the labels in another, and give --label.")
    if not positions((label,), tuple(present)):
        raise OdlibError(f"{place} has no column {label!r}. Add the labels under that name, or name theirs by --label.")
    require(wanted[:-1], present, place)
    return *wanted[:-1], label


def read_reviewed(
    parts: Iterable[Part], columns: tuple[str, ...], model: FittedModel, options: ReviewOptions
) -> ReviewedRows:
    """`columns` are from `columns_of`."""
    xs, labels, unlabelled, rejected = [], [], 0, Counter[str]()
    schema = model.schema.reading(options.missing, options.date_format)
    undecided = () if _UNDECIDED in model.classes.names else (_UNDECIDED,)
    for batch in (batch for part in parts for batch in part.batches(columns, batch_rows(len(columns)))):
        found = read_labels(batch.column(columns[-1]))
        labelled = found.among(pa.array(undecided, pa.string())) == len(undecided)
        renamed = dict(zip(columns, model.schema.names, strict=False))
        cells = {ours: batch.column(theirs) for theirs, ours in renamed.items()}
        decimals = {ours: batch.decimals[theirs] for theirs, ours in renamed.items() if theirs in batch.decimals}
        rows, rejections = filter_rows(replace(batch, cells=cells, decimals=decimals), schema)
        if rejections.causes is not None:
            rejected.update(rejections.causes[rejections.mask & labelled])
        unlabelled += int(np.sum(~labelled))
        if len(kept := np.flatnonzero(labelled & ~rejections.mask)):
            xs.append(from_tiles(model.encoding(rows[kept]), len(kept)))
            labels += found[kept].text().to_pylist()
        if len(labels) > MOST_ROWS:
            raise OdlibError(f"There are more than {MOST_ROWS:,} labelled rows. Train a new model on them instead.")
    if not labels:
        causes = f"Its labelled rows have: {listing(rejected, 3)}. Mend them" if rejected else "Label some rows"
        raise OdlibError(f"No row has both a label in {columns[-1]!r} and values that can be scored. {causes}.")
    return ReviewedRows(np.concatenate(xs), np.array(labels, object), unlabelled, rejected)


def learn(model: FittedModel, reviewed: ReviewedRows, options: ReviewOptions) -> LearnResult:
    """Patterns are placed anew from all reviews so far, so neither their order nor a repeat of them matters."""
    known, counts = model.kinds.names, Counter(reviewed.labels.tolist())
    meant = {label: _kind_meant(label, model, options.normal) for label in sorted(counts)}
    names = known + tuple(dict.fromkeys(kind for kind in meant.values() if kind is not None and kind not in known))
    if len(names) > MAX_CLASSES:
        raise OdlibError(f"The labels would make more than {MAX_CLASSES} classes. Check --label, or merge rare ones.")
    codes = {label: REVIEWED_NORMAL if kind is None else names.index(kind) for label, kind in meant.items()}

    before = model.reviews or Reviews(reviewed.x[:0], np.empty(0, np.int32))
    reviews = before.adding(reviewed.x, np.array([codes[label] for label in reviewed.labels]))
    changed = not np.array_equal(reviews.y, before.y)
    if changed:
        trained = replace(model, reviews=None, version=None)
        reviews = replace(reviews, new_kinds=names[len(model.classes.names) :])
        model = replace(trained, reviews=reviews.taught(trained.predict, model.reference_sample, model.decision))

    roles = {label: "normal" if kind is None else "outlier" for label, kind in meant.items()}
    roles |= {label: "new outlier kind" for label, kind in meant.items() if kind in names[len(known) :]}
    lines = [
        f"Rows: {counts.total():,} labelled, {len(reviews.y) - len(before.y):,} of them new to the model; "
        f"{reviewed.unlabelled:,} without a label and {reviewed.rejected.total():,} rejected were left out",
        *(f"  {rows:,} {cause}" for cause, rows in reviewed.rejected.most_common(8)),
        "Labels",
        *(f"  {label!r}: {role}, {counts[label]:,} rows" for label, role in roles.items()),
    ]
    if unmet := np.count_nonzero(reviews.misjudged(model.predict)):
        lines.append(f"Warning: {unmet:,} reviewed rows cannot be told from rows of another class, and stay misjudged")
    if (patterns := model.reviews and model.reviews.patterns) and len(patterns.centres) > _MANY_PATTERNS:
        lines.append(
            f"Warning: {len(patterns.centres):,} patterns now slow scoring. Train again with the reviewed rows"
        )
    return LearnResult(model, changed, tuple(lines))


def _kind_meant(label: str, model: FittedModel, normal: tuple[str, ...]) -> str | None:
    """The outlier kind that a label names, or None if it means a normal row. People vary a known name's case."""
    kinds = model.kinds
    alike = [name for name in kinds.names if plain(name) == plain(label)]
    name = alike[0] if len(alike) == 1 else label
    is_kind = name in kinds.named(outlier=True)
    if plain(label) in map(plain, read_labels(pa.array(normal, pa.string())).text().drop_null().to_pylist()):
        if name in model.classes.named(outlier=True):
            raise OdlibError(f"{name!r} was trained as an outlier. To make it normal, train again with --normal.")
        return None
    if name in kinds.names:
        return name if is_kind else None
    word, trained = plain(label.replace("_", " ").replace("-", " ")), model.classes.named(outlier=True)
    # Beside classes 1 to 5, a 0 is one more.
    if word in _NORMAL_WORDS or (
        word in _NEGATIVES and not (word == "0" and len(trained) > 1 and trained[0].isdigit())
    ):
        return None
    return trained[0] if word in _POSITIVES and len(trained) == 1 else name
