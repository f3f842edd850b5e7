"""From scikit-learn's classes, which are any distinct values, to odlib's named normal classes and outlier kinds."""

from typing import Any

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, listing
from odlib.tables.cells import read_labels
from odlib.tables.classes import Classes
from odlib.tables.label_words import answer_is_yes, word_means_outlier
from odlib.tables.names import plain


def class_names(classes: np.ndarray) -> list[str]:
    """The classes as text. They are numbered if training would merge two, or take one for an empty label."""
    names = read_labels(pa.array([str(value) for value in classes])).text().to_pylist()
    if None in names or len(set(map(plain, names))) < len(names):
        return [f"class {code}" for code in range(len(classes))]
    return names


def normal_classes(classes: np.ndarray, sizes: np.ndarray, normal: Any) -> np.ndarray:
    """For each class, whether it is normal: as given, or else as `odlib.fit` decides."""
    if normal is not None:
        return _named_classes(classes, np.atleast_1d(normal).tolist())
    names = class_names(classes)
    try:
        decided = Classes.fit(dict(zip(names, sizes.tolist(), strict=True)), "y", normal=())
    except OdlibError:
        # A classifier must take any balance of classes, so it goes on where `odlib.fit` would ask.
        by_name = np.array([answer_is_yes(name, names) is False or word_means_outlier(name) is False for name in names])
        return by_name if 0 < by_name.sum() < len(names) else np.arange(len(names)) == sizes.argmax()
    return np.isin(names, decided.named(outlier=False))


def _named_classes(classes: np.ndarray, normal: list[Any]) -> np.ndarray:
    known = classes.tolist()
    is_normal = np.array([value in normal for value in known])
    if any(value not in known for value in normal) or is_normal.all() or not is_normal.any():
        raise OdlibError(f"'normal' cannot be {normal}. Name some, but not all, of the classes {listing(known)}.")
    return is_normal
