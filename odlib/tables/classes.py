"""The classes in a label column, and which of them are outlier kinds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, listing
from odlib.tables.cells import Cells, read_labels
from odlib.tables.names import plain

MAX_CLASSES = 100
_RARE = 0.1


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...] = ()
    outlier: tuple[bool, ...] = ()

    @classmethod
    def fit(cls, counts: Mapping[str, int], label: str, normal: tuple[str, ...]) -> "Classes":
        """A class under 10% of the labelled rows is an outlier kind, and of two the rarer is, unless `normal` says."""
        _within_limit(counts, label)
        counts = _merged(counts)
        names = sorted(counts, key=lambda name: (not name.isdigit(), len(name) * name.isdigit(), name))
        if len(names) < 2:
            found = f"one class only, {names[0]!r}" if names else "no labels"
            raise OdlibError(
                f"The column {label!r} holds {found}. Label both normal rows and outliers, or train without --label."
            )
        shares = ", ".join(f"{name!r} {counts[name] / sum(counts.values()):.1%}" for name in names[:12])
        if normal:
            chosen = cls(tuple(names)).codes(pa.array(normal))
            if unknown := [given for given, code in zip(normal, chosen, strict=True) if code < 0]:
                raise OdlibError(f"The column {label!r} has no class {listing(unknown)}. Its classes are {shares}.")
            outlier = [code not in chosen for code in range(len(names))]
        else:
            outlier = rare_classes([counts[name] for name in names])
        if all(outlier) or not any(outlier):
            raise OdlibError(
                f"No class of {label!r} is {'common enough to be normal' if all(outlier) else 'left as an outlier'} "
                f"({shares}). Name the normal ones, and only those, with --normal."
            )
        return cls(tuple(names), tuple(outlier))

    def codes(self, cells: Cells, unseen: int = -1) -> np.ndarray:
        """Each row's class, or -1 where its label is empty. Case and spacing do not matter."""
        labels, known = read_labels(cells), {plain(name): code for code, name in enumerate(self.names)}
        found = [known.get(plain(name or ""), unseen) for name in labels.names.to_pylist()]
        return np.array([*found, -1], np.int32)[labels.codes]

    def only(self, codes: Sequence[int]) -> "Classes":
        return Classes(tuple(self.names[k] for k in codes), tuple(self.outlier[k] for k in codes))

    def named(self, outlier: bool) -> list[str]:
        return [name for name, flag in zip(self.names, self.outlier, strict=True) if flag == outlier]


def rare_classes(sizes: list[int]) -> list[bool]:
    """For each class, whether its size alone makes it an outlier kind."""
    least = max(sizes) if len(sizes) == 2 else _RARE * sum(sizes)
    return [size < least for size in sizes]


def count_classes(cells: Cells, label: str) -> Counter[str]:
    found = read_labels(cells).text().drop_null().value_counts()
    counts = Counter(dict(zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)))
    _within_limit(counts, label)
    return counts


def _merged(counts: Mapping[str, int]) -> Counter[str]:
    """Labels typed as "ok" and "OK" are one class, spelled in the commoner way."""
    spelling: dict[str, str] = {}
    merged: Counter[str] = Counter()
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        merged[spelling.setdefault(plain(name), name)] += counts[name]
    return merged


def _within_limit(counts: Mapping[str, int], label: str) -> None:
    if len(counts) > MAX_CLASSES:
        raise OdlibError(
            f"The column {label!r} has more than the limit of {MAX_CLASSES} classes, such as {listing(counts, 3)}. "
            "Check that it is the label, or merge its rare classes."
        )
