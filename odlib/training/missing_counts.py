"""Which cells are empty together, counted in every row of a training table and for each label.

A sample would not do: outliers may be a few rows in millions. The columns' kinds are not known yet, so a blank cell
and a word such as `NA`, which is empty unless its column is a category, are counted apart.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.tables.batches import Batch
from odlib.tables.cells import Cells, as_arrow, as_text, means_empty, read_labels
from odlib.tables.long_text import shortened

_MOST_PATTERNS = 1000
_MOST_HOLES = 500_000  # in all patterns together
_MOSTLY = 0.9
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
    def from_batch(cls, batch: Batch, names: Iterable[str], label: str | None) -> MissingCounts:
        masks: dict[Hole, np.ndarray] = {}
        mostly_empty = {}
        for name in names:
            if name == label:
                continue
            cells = batch.column(name)
            if isinstance(cells, pa.StringArray | pa.NullArray) and cells.null_count > _MOSTLY * batch.size:
                mostly_empty[name] = cells
            else:
                masks |= _hole_masks(name, cells)
        masks |= _mostly_empty_masks(mostly_empty)
        if not masks:
            return cls()
        holes = list(masks)
        is_hole = np.stack(list(masks.values())).T
        counted = is_hole.any(axis=1)
        if batch.broken is not None:  # a malformed line is rejected whatever is optional
            counted &= batch.broken.is_null().to_numpy(zero_copy_only=False)

        labels = read_labels(pa.nulls(batch.size, pa.string()) if label is None else batch.column(label))
        by_label = {}
        for code in np.unique(labels.codes[counted]):
            by_label[code] = _distinct_rows(is_hole[counted & (labels.codes == code)])
        pattern_count = sum(len(patterns) for patterns, _ in by_label.values())
        hole_count = sum(int(patterns.sum()) for patterns, _ in by_label.values())
        separately = pattern_count > _MOST_PATTERNS or hole_count > _MOST_HOLES

        rows: Counter[Pattern] = Counter()
        for code, (patterns, sizes) in by_label.items():
            spelled = None if code < 0 else labels.names[code].as_py()
            if separately:
                for hole, size in zip(holes, np.einsum("p,ph->h", sizes, patterns).tolist(), strict=True):
                    if size:
                        rows[Pattern(spelled, frozenset([hole]))] += size
            else:
                for pattern, size in zip(patterns, sizes.tolist(), strict=True):
                    rows[Pattern(spelled, frozenset(holes[n] for n in np.flatnonzero(pattern)))] += size
        return cls(rows, separately)

    @classmethod
    def total(cls, parts: Iterable[MissingCounts]) -> MissingCounts:
        """The same however the table was divided."""
        rows: Counter[Pattern] = Counter()
        separately = False
        for part in parts:
            rows.update(part.rows)
            separately |= part.separately
        hole_count = sum(len(pattern.holes) for pattern in rows)
        if not separately and len(rows) <= _MOST_PATTERNS and hole_count <= _MOST_HOLES:
            return cls(rows)
        singles: Counter[Pattern] = Counter()
        for pattern, size in rows.items():
            for hole in pattern.holes:
                singles[Pattern(pattern.label, frozenset([hole]))] += size
        return cls(singles, separately=True)


def _distinct_rows(is_hole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct row of a mask, and how often it occurs."""
    packed = np.packbits(is_hole, axis=1)
    as_bytes = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, firsts, sizes = np.unique(as_bytes, return_index=True, return_counts=True)
    return is_hole[firsts], sizes


def _hole_masks(name: str, cells: Cells) -> dict[Hole, np.ndarray]:
    """Only those holes that the column has."""
    if isinstance(cells, np.ndarray):
        masks = {Hole(name, False): np.isnan(cells)}
    elif isinstance(cells, pa.DictionaryArray) and cells.dictionary.type in _TEXT_TYPES:
        is_blank, is_word = _empty_text(cells.dictionary)
        codes = cells.indices.cast(pa.int32()).fill_null(-1).to_numpy()  # an empty cell picks what is appended
        masks = {
            Hole(name, False): np.append(is_blank, True)[codes],
            Hole(name, True): np.append(is_word, False)[codes],
        }
    elif (array := as_arrow(cells)).type in _TEXT_TYPES:
        is_blank, is_word = _empty_text(array)
        masks = {Hole(name, False): is_blank, Hole(name, True): is_word}
    else:
        masks = {Hole(name, False): array.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)}
    return {hole: mask for hole, mask in masks.items() if mask.any()}


def _mostly_empty_masks(columns: Mapping[str, pa.Array]) -> dict[Hole, np.ndarray]:
    """Their few cells are judged together: JSON Lines may have thousands of such columns, and each call has a cost."""
    if not columns:
        return {}
    arrays = [cells if cells.type == pa.string() else cells.cast(pa.string()) for cells in columns.values()]
    joined = pa.chunked_array(arrays)
    is_blank = joined.is_null().to_numpy().copy()
    is_word = np.zeros_like(is_blank)
    filled = np.flatnonzero(~is_blank)
    is_blank[filled], is_word[filled] = _empty_text(joined.drop_null().combine_chunks())
    masks = {}
    for is_word_mask, table in (False, is_blank), (True, is_word):
        by_column = table.reshape(len(columns), -1)
        for name, mask, has_any in zip(columns, by_column, by_column.any(axis=1), strict=True):
            if has_any:
                masks[Hole(name, is_word_mask)] = mask
    return masks


def _empty_text(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The masks of the blank cells, and of the words for "no value"."""
    text = as_text(shortened(cells))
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
