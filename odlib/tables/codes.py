"""Telling a column of codes, most of which look like numbers, from a number column with some bad cells.

Taken for numbers, codes lose every row that has a letter. Taken for codes, numbers no longer show how far out they lie.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.tables.counters import has_reference_name
from odlib.tables.names import snake_case

FEW_VALUES = 12
_SHORT_LIST = 100  # distinct codes
_LEAST_CELLS = 5
# Shares of a column's cells. The less that the cells and the numbers look like codes, the more it takes.
_SHARE_BESIDE_CODES = 0.01
_SHARE_BESIDE_QUANTITIES = 0.02
_SHARE_OF_ANY_TEXT = 0.04
_CODE_SHAPES = (
    r"\pL[\pL\d ./_-]*\d[\pL\d ./_-]*",  # V57
    r"\d[\d.-]*\p{Lu}[\p{Lu}\d.-]*",  # 85123A
    r"\d{3,}\p{Ll}",  # 401a, but not a unit or a slip such as 12kg or 12x
    r"\d+[-/]\d+",  # 12345-6789
    r"\d+(\.\d+){2,}",  # 10.2.1
)
_CODE = f"^({'|'.join(_CODE_SHAPES)})$"


def are_codes(name: str, numbers: np.ndarray, others: pa.Array) -> bool:
    """Whether a column holds codes. `others` are its written cells that are no numbers."""
    cells = len(numbers) + len(others)

    def fill(found: pa.Array, share: float) -> bool:
        return len(found) >= max(_LEAST_CELLS, share * cells)

    if not len(others) or are_measured(numbers):
        return False
    if has_reference_name(name) or snake_case(name).endswith("code"):
        return len(others) >= max(3, cells / 1000)

    distinct = len(np.unique(numbers))
    pattern = r"\d" if distinct <= FEW_VALUES else _CODE  # beside 1, 2 and 3, "4+" is one more level
    shaped = others.filter(pc.match_substring_regex(others, pattern))
    is_short_list = distinct <= min(_SHORT_LIST, len(numbers) / 4) and _are_mostly_whole(numbers)
    # Among many numbers, one text that comes again and again marks a failure.
    if is_short_list or distinct <= FEW_VALUES or (_repeat_apart(numbers) and len(pc.unique(others)) > 1):
        return fill(shaped, _SHARE_BESIDE_CODES) or fill(others, _SHARE_OF_ANY_TEXT)
    return fill(shaped, _SHARE_BESIDE_QUANTITIES) and len(pc.unique(shaped)) > 2


def are_measured(numbers: np.ndarray) -> bool:
    """Whether these are fractions that repeat seldom and only by chance, as no codes are."""
    seldom_repeat = len(np.unique(numbers)) > len(numbers) / 10
    return seldom_repeat and not _are_mostly_whole(numbers) and not _repeat_apart(numbers)


def _are_mostly_whole(numbers: np.ndarray) -> bool:
    return bool(np.count_nonzero(numbers == np.floor(numbers)) >= len(numbers) / 2)


def _repeat_apart(numbers: np.ndarray) -> bool:
    """Whether values recur while those next to them never occur. A quantity repeats only where it fills its range."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if len(values) <= FEW_VALUES:
        return False
    gaps = np.diff(values)
    with_neighbour = np.mean(gaps / 1.5 < gaps.min())
    repeated = np.mean(counts > 1)
    return bool(repeated > 2 * with_neighbour + 0.2)
