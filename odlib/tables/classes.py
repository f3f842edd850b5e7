"""The classes in a label column, and which of them are outlier kinds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, listing
from odlib.tables.cells import Cells, read_labels
from odlib.tables.label_words import answer_is_yes, word_means_outlier
from odlib.tables.names import plain

MAX_CLASSES = 100
_RARE_SHARE = 0.1
_DOMINANT_SHARE = 0.9
_STRAY_SHARE = 0.03
_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...] = ()
    outlier: tuple[bool, ...] = ()

    @classmethod
    def fit(cls, counts: Mapping[str, int], label: str, normal: tuple[str, ...], unlabelled: int = 0) -> Classes:
        """`normal` names the normal classes. Without it a class's usual meaning decides, and failing that its size."""
        _check_class_limit(counts, label)
        merged = _merge_spellings(counts)
        sizes = {name: merged[name] for name in sorted(merged, key=_numbers_first)}
        if not sizes:
            raise OdlibError(f"The column {label!r} holds no labels. Label some rows, or train without --label.")
        if len(sizes) == 1 and normal:
            return cls(tuple(sizes), tuple(_all_but_normal(sizes, label, normal)))
        if len(sizes) == 1:
            raise OdlibError(
                f"The column {label!r} holds one class only, {listing(sizes)}. If these rows are all normal, name it "
                "with --normal. If they are the outliers and the unlabelled rows are normal, give --rest-normal. "
                "Otherwise label both normal rows and outliers, or train without --label."
            )

        outlier = _all_but_normal(sizes, label, normal) if normal else _inferred_outliers(sizes, label, unlabelled)
        if all(outlier) or not any(outlier):
            lacking = "normal" if all(outlier) else "an outlier kind"
            raise OdlibError(
                f"No class of {label!r} would be {lacking} ({_shares(sizes)}). "
                "Name the normal ones, and only those, with --normal."
            )
        return cls(tuple(sizes), tuple(outlier))

    def codes(self, cells: Cells, unseen: int = -1) -> np.ndarray:
        """Each row's class, or -1 where its label is empty. Case and spacing do not matter."""
        labels = read_labels(cells)
        code_of = {plain(name): code for code, name in enumerate(self.names)}
        level_codes = [code_of.get(plain(name or ""), unseen) for name in labels.names.to_pylist()]
        # An empty label has the level -1, which picks the last entry.
        return np.array([*level_codes, -1], np.int32)[labels.codes]

    @property
    def has_outliers(self) -> bool:
        return any(self.outlier)

    def only(self, codes: Sequence[int]) -> Classes:
        names = tuple(self.names[code] for code in codes)
        outlier = tuple(self.outlier[code] for code in codes)
        return Classes(names, outlier)

    def named(self, outlier: bool) -> list[str]:
        """The outlier kinds, or the normal classes."""
        return [name for name, flag in zip(self.names, self.outlier, strict=True) if flag == outlier]


def rare_classes(sizes: list[int]) -> list[bool]:
    """For each class, whether its size alone makes it an outlier kind: under 10% of the rows, or the rarer of two."""
    least_normal = max(sizes) if len(sizes) == 2 else _RARE_SHARE * sum(sizes)
    return [size < least_normal for size in sizes]


def count_classes(cells: Cells, label: str) -> Counter[str]:
    found = read_labels(cells).text().drop_null().value_counts()
    names = found.field("values").to_pylist()
    sizes = found.field("counts").to_pylist()
    counts = Counter(dict(zip(names, sizes, strict=True)))
    _check_class_limit(counts, label)
    return counts


def _all_but_normal(sizes: dict[str, int], label: str, normal: tuple[str, ...]) -> list[bool]:
    normal_codes = Classes(tuple(sizes)).codes(pa.array(normal))
    if absent := [name for name, code in zip(normal, normal_codes, strict=True) if code < 0]:
        raise OdlibError(f"The column {label!r} has no class {listing(absent)}. Its classes are {_shares(sizes)}.")
    return [code not in normal_codes for code in range(len(sizes))]


def _inferred_outliers(sizes: dict[str, int], label: str, unlabelled: int) -> list[bool]:
    """Sizes alone would mislead: where only suspect rows were labelled, the outliers are the larger class."""
    answers = _answers(sizes)
    yes = [name for name in sizes if answers[name] is True]
    no = [name for name in sizes if answers[name] is False]
    if no and _rows_of(yes, sizes) > _rows_of(no, sizes):
        raise OdlibError(
            f"In {label!r}, {yes[0]!r} would usually mark an outlier, but it outnumbers {no[0]!r} ({_shares(sizes)}). "
            f"Say which is normal: --normal {no[0]} or --normal {yes[0]}."
        )

    usual = {name: word_means_outlier(name) if answer is None else answer for name, answer in answers.items()}
    rare = dict(zip(sizes, rare_classes(list(sizes.values())), strict=True))
    normal_by_name = [name for name in sizes if usual[name] is False]
    normal_by_size = [name for name in sizes if usual[name] is None and not rare[name]]
    for name in normal_by_size:
        if normal_by_name and sizes[name] > _rows_of(normal_by_name, sizes):
            raise OdlibError(
                f"In {label!r}, {name!r} outnumbers {listing(normal_by_name)}, and may or may not be normal too "
                f"({_shares(sizes)}). Name each normal class with --normal. A row that nobody judged needs no label."
            )

    labelled = sum(sizes.values())
    could_be_normal = [name for name in sizes if usual[name] is not True]
    size_decides = bool(normal_by_size) and len(could_be_normal) > 1
    if size_decides and unlabelled > labelled and max(sizes.values()) < _DOMINANT_SHARE * labelled:
        raise OdlibError(
            f"Most rows have no label in {label!r}, so the sizes of its classes do not show which are normal "
            f"({_shares(sizes)}). Name each normal class with --normal."
        )
    return [name not in normal_by_name + normal_by_size for name in sizes]


def _answers(sizes: dict[str, int]) -> dict[str, bool | None]:
    """Whether each class says yes or no. A stray 2 does not make plain codes of 0 and 1."""
    alone = {name: answer_is_yes(name, ()) for name in sizes}
    others = [name for name in sizes if alone[name] is None]
    has_both = {True, False} <= set(alone.values())
    if has_both and _rows_of(others, sizes) < _STRAY_SHARE * sum(sizes.values()):
        return alone
    return {name: answer_is_yes(name, sizes) for name in sizes}


def _rows_of(names: list[str], sizes: dict[str, int]) -> int:
    return sum(sizes[name] for name in names)


def _shares(sizes: dict[str, int]) -> str:
    total = sum(sizes.values())
    shares = [f"{name!r} {size / total:.1%}" for name, size in sizes.items()]
    return ", ".join(shares[:_CLASSES_SHOWN])


def _numbers_first(name: str) -> tuple[bool, int, str]:
    """A sort key that puts 2 before 10, and both before words."""
    digits = len(name) if name.isdigit() else 0
    return not name.isdigit(), digits, name


def _merge_spellings(counts: Mapping[str, int]) -> Counter[str]:
    """Labels typed as "ok" and "OK" are one class, spelled in the commoner way."""
    spellings: dict[str, str] = {}
    merged: Counter[str] = Counter()
    commonest_first = sorted(counts, key=lambda name: (-counts[name], name))
    for name in commonest_first:
        spelling = spellings.setdefault(plain(name), name)
        merged[spelling] += counts[name]
    return merged


def _check_class_limit(counts: Mapping[str, int], label: str) -> None:
    if len(counts) > MAX_CLASSES:
        raise OdlibError(
            f"The column {label!r} has more than the limit of {MAX_CLASSES} classes, such as {listing(counts, 3)}. "
            "Check that it is the label, or merge its rare classes."
        )
