"""What an analyst's labels mean to a trained model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, listing
from odlib.model.fitted import FittedModel
from odlib.options import LabelOptions
from odlib.tables.cells import Levels, read_labels
from odlib.tables.classes import MAX_CLASSES, Classes
from odlib.tables.label_words import answer_is_yes, word_means_outlier
from odlib.tables.names import plain

NORMAL_WORD, OUTLIER_WORD = "normal", "outlier"
_UNDECIDED = "unknown"  # the label of a row that the analyst could not judge


class Meaning(NamedTuple):
    name: str  # of the class that training takes it for
    is_outlier: bool | None  # None where there is no model to tell


def meanings(
    labels: Sequence[str], model: FittedModel, options: LabelOptions, earlier: Mapping[str, Meaning]
) -> dict[str, Meaning]:
    """The class of each late label. `earlier` says, by their plain form, how labels were taken before.

    A model's only outlier kind takes "fraud" and the like, or retraining would split it by who gave the label.
    """
    classes = model.classes
    given = set(map(plain, _as_labels((*options.normal, *options.new_kind))))
    settled = given | set(map(plain, classes.names))
    found = {label: earlier[plain(label)] for label in labels if plain(label) in earlier.keys() - settled}
    normal_classes = classes.named(outlier=False)
    outlier_kinds = classes.named(outlier=True)
    for label, kind in kinds_meant([label for label in labels if label not in found], model, options).items():
        if kind is None:
            same = [name for name in normal_classes if plain(name) == plain(label)]
            found[label] = Meaning([*same, *normal_classes, NORMAL_WORD][0], False)
        elif len(outlier_kinds) == 1 and word_means_outlier(label) and plain(label) not in given:
            found[label] = Meaning(outlier_kinds[0], True)
        else:
            found[label] = Meaning(kind, True)
    return found


def is_decided(labels: Levels, trained: Classes) -> np.ndarray:
    """The mask of the rows that have a label."""
    is_trained_class = _UNDECIDED in map(plain, trained.names)
    by_level = [is_trained_class or plain(name or "") != _UNDECIDED for name in labels.names.to_pylist()]
    # An empty label has the level -1, which picks the last entry.
    return np.array([*by_level, False])[labels.codes]


def kinds_meant(labels: Sequence[str], model: FittedModel, options: LabelOptions) -> dict[str, str | None]:
    """For each label, the outlier kind that it names, or None if it means a normal row.

    The options come first, then the model's own classes, then a label's usual meaning. Nothing else is guessed: a
    cleared row that was taken for a new kind would be flagged every night.
    """
    if len(labels) > MAX_CLASSES:
        raise OdlibError(f"The labels make more than {MAX_CLASSES} classes. Check --label, or merge rare ones.")
    known = _meanings_of_classes(model.kinds) | _meanings_given(model, options)

    trained_kinds = model.classes.named(outlier=True)
    unknown = []
    for label in labels:
        if plain(label) in known:
            continue
        answer = answer_is_yes(label, model.classes.names)
        is_outlier = word_means_outlier(label)
        if answer is not None:
            known[plain(label)] = _kind_answered(label, answer, model.classes)
        elif plain(label) == OUTLIER_WORD and len(trained_kinds) == 1:  # the workbook's own word names no new kind
            known[plain(label)] = trained_kinds[0]
        elif is_outlier is not None:
            known[plain(label)] = label if is_outlier else None
        else:
            unknown.append(label)
    if unknown:
        its_classes = f" Its classes are {listing(model.kinds.names)}." if model.kinds.names else ""
        raise OdlibError(
            f"The model does not know what is meant by {listing(unknown)}.{its_classes} Give each such label to "
            "--normal if it clears a row, or to --new-kind if it names a new kind of outlier."
        )
    return {label: known[plain(label)] for label in labels}


def _meanings_of_classes(classes: Classes) -> dict[str, str | None]:
    kinds = classes.named(outlier=True)
    return {plain(name): name if name in kinds else None for name in classes.names}


def _meanings_given(model: FittedModel, options: LabelOptions) -> dict[str, str | None]:
    """What --normal and --new-kind say. They cannot turn a trained class round."""
    trained = _meanings_of_classes(model.classes)
    learned = _meanings_of_classes(model.kinds)
    given: dict[str, str | None] = {}
    for label in _as_labels(options.normal):
        if kind := trained.get(plain(label)):
            raise OdlibError(f"{kind!r} was trained as an outlier. To make it normal, train again with --normal.")
        given[plain(label)] = None

    normal = set(given)
    for label in _as_labels(options.new_kind):
        key = plain(label)
        if key in normal:
            raise OdlibError(f"{label!r} is given to both --normal and --new-kind. Remove one.")
        if key in trained and trained[key] is None:
            raise OdlibError(f"{label!r} was trained as normal. To make it an outlier kind, train again with --normal.")
        given[key] = learned.get(key) or label
    return given


def _kind_answered(label: str, is_yes: bool, trained: Classes) -> str | None:
    """A yes or a no means what it did in training, however it was spelled there: under `is_valid`, yes is normal."""
    kinds = trained.named(outlier=True)
    is_outlier = is_yes
    for name in trained.names:
        trained_answer = answer_is_yes(name, trained.names)
        if trained_answer == is_yes:
            return name if name in kinds else None
        if trained_answer is not None:
            is_outlier = name not in kinds  # the opposite answer has the opposite meaning
    if not is_outlier:
        return None
    return kinds[0] if len(kinds) == 1 else label


def _as_labels(values: tuple[str, ...]) -> list[str]:
    """Values of an option, as a label column would give them: "1.0" is "1"."""
    return read_labels(pa.array(values, pa.string())).text().drop_null().to_pylist()
