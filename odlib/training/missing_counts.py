"""Which cells are empty together, counted in every row of a training table and for each label.

A sample would not do: outliers may be a few rows in millions. The columns' kinds are not known yet, so a blank cell
and a word such as `NA`, which is empty unless its column is a category, are counted apart.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.tables.batches import Batch
from odlib.tables.cells import Cells, as_arrow, as_text, means_empty, read_labels

_MOST_PATTERNS = 1000
_TEXT_TYPES = pa.string(), pa.large_string(), pa.binary(), pa.large_binary()


class Hole(NamedTuple):
    column: str
    is_word: bool


class Pattern(NamedTuple):
    label: str | None
    holes: frozenset[Hole]


@dataclass(frozen=True)
class MissingCounts:
    """How many rows have each pattern of holes.

    Where patterns are too many to hold, each hole is counted `separately`, as if no row had two. Sums of those counts
    overstate the rows, so a bound that they meet is met.
    """

    rows: Counter[Pattern] = field(default_factory=Counter)
    separately: bool = False

    @classmethod
    def from_batch(cls, batch: Batch, names: Iterable[str], label: str | None) -> "MissingCounts":
        masks: dict[Hole, np.ndarray] = {}
        for name in names:
            if name != label:
                masks |= _hole_masks(name, batch.column(name))
        if not masks:
            return cls()
        holes = list(masks)
        is_hole = np.column_stack(list(masks.values()))
        counted = is_hole.any(axis=1)
        if batch.broken is not None:  # a malformed line is rejected whatever is optional
            counted &= batch.broken.is_null().to_numpy(zero_copy_only=False)

        labels = read_labels(pa.nulls(batch.size, pa.string()) if label is None else batch.column(label))
        parts = []
        for code in np.unique(labels.codes[counted]):
            spelled = None if code < 0 else labels.names[code].as_py()
            parts.append(cls._from_rows(spelled, holes, is_hole[counted & (labels.codes == code)]))
        return cls.total(parts)

    @classmethod
    def _from_rows(cls, label: str | None, holes: list[Hole], is_hole: np.ndarray) -> "MissingCounts":
        packed = np.packbits(is_hole, axis=1)
        as_bytes = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
        _, firsts, sizes = np.unique(as_bytes, return_index=True, return_counts=True)
        rows: Counter[Pattern] = Counter()
        if len(firsts) > _MOST_PATTERNS:
            for hole, size in zip(holes, is_hole.sum(axis=0).tolist(), strict=True):
                if size:
                    rows[Pattern(label, frozenset([hole]))] = size
            return cls(rows, separately=True)
        for first, size in zip(firsts, sizes.tolist(), strict=True):
            together = frozenset(holes[n] for n in np.flatnonzero(is_hole[first]))
            rows[Pattern(label, together)] = size
        return cls(rows)

    @classmethod
    def total(cls, parts: Iterable["MissingCounts"]) -> "MissingCounts":
        """The same however the table was divided."""
        rows: Counter[Pattern] = Counter()
        separately = False
        for part in parts:
            rows.update(part.rows)
            separately |= part.separately
        if not separately and len(rows) <= _MOST_PATTERNS:
            return cls(rows)
        singles: Counter[Pattern] = Counter()
        for pattern, size in rows.items():
            for hole in pattern.holes:
                singles[Pattern(pattern.label, frozenset([hole]))] += size
        return cls(singles, separately=True)


def _hole_masks(name: str, cells: Cells) -> dict[Hole, np.ndarray]:
    """Only those holes that the column has."""
    if isinstance(cells, np.ndarray):
        masks = {Hole(name, False): np.isnan(cells)}
    elif (array := as_arrow(cells)).type in _TEXT_TYPES:
        is_blank, is_word = _empty_text(as_text(array))
        masks = {Hole(name, False): is_blank, Hole(name, True): is_word}
    else:
        masks = {Hole(name, False): array.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)}
    return {hole: mask for hole, mask in masks.items() if mask.any()}


def _empty_text(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The masks of the blank cells, and of the words for "no value"."""
    is_blank = text.is_null().to_numpy(zero_copy_only=False, writable=True)
    is_word = np.zeros(len(text), bool)
    # Text that sorts from "-0" to "9" begins like a number. Passing over it saves most of the time.
    may_be_empty = pc.or_(pc.less(text, "-0"), pc.greater_equal(text, ":")).fill_null(False)
    rows = np.flatnonzero(may_be_empty.to_numpy(zero_copy_only=False))
    distinct = text.filter(may_be_empty).dictionary_encode()
    codes = distinct.indices.to_numpy()
    is_blank[rows] = pc.equal(pc.utf8_trim_whitespace(distinct.dictionary), "").to_numpy(zero_copy_only=False)[codes]
    is_word[rows] = means_empty(distinct.dictionary).to_numpy(zero_copy_only=False)[codes]
    return is_blank, is_word & ~is_blank
