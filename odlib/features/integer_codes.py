"""Whole numbers that name things, such as a branch or a product, and whose order therefore says little.

The evidence is never certain, so such a column stays a number, and gets a category's features as well.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.features.categories import CategoryEncoder
from odlib.features.context import EncodingContext
from odlib.features.numbers import NumberEncoder
from odlib.kernels.checks import check_array, check_that
from odlib.kernels.lookup import look_up
from odlib.kernels.tiles import Tiles
from odlib.stats.keys import label_clustering
from odlib.tables.cells import read_levels

_LEAST_REPEATED = 0.5  # of the rows have a value that another has too
_LEAST_VALUES = 3
_VALUES_FOR_A_SHAPE = 7  # with fewer, any frequencies can be a measurement's
_WIDE_GAP = 20  # steps, between neighbouring values
_UNEVEN = 1.0  # the variance of the square roots of the counts. Chance alone gives a quarter
_RELATED = 0.25  # the correlation of neighbouring values' frequencies
_TREND = 0.3  # the share of what the values say of the labels that a straight line says too
_STRONG = 0.05  # the clustering of labels that outweighs frequencies shaped like a measurement's
_FEW_VALUES = 12  # up to so many, too few are neighbours to tell whether neighbours agree
# That labels stray so far from a straight line. Missing a code costs more than taking a rating for one.
_BY_CHANCE = 0.3
_OFF_THE_LINE = 0.2  # the share of what few values say of the labels that a straight line must miss
_STRETCHES = 6
_SHAPED = 4.0  # the F statistic of the frequencies, between stretches of the range


@dataclass(frozen=True)
class CodeEncoder:
    """A number's features, and then a category's."""

    number: NumberEncoder
    values: np.ndarray  # the codes that training saw, commonest first
    table: np.ndarray  # (features, values + 2); the last two columns are for an unseen code and an empty cell

    @classmethod
    def fit(cls, values: np.ndarray, context: EncodingContext) -> tuple[CodeEncoder, np.ndarray]:
        """Also gives the training rows' own (features, rows) of the category, as `CategoryEncoder.fit` does."""
        category, by_row = CategoryEncoder.fit(read_levels(values), context)
        return cls(NumberEncoder.fit(values, context), category.levels.astype(np.float64), category.table), by_row

    def check(self) -> None:
        check_array(self.values, np.float64, None)
        check_array(self.table, np.float32, None, len(self.values) + 2)
        check_that(isinstance(self.number, NumberEncoder), "a code lacks its number")

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.values)

    @property
    def width(self) -> int:
        return self.number.width + len(self.table)

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Each row's column in the table."""
        numbers = values.astype(np.float64) + 0.0  # which turns -0 into 0
        known = pc.index_in(numbers, self._known).fill_null(len(self.values)).to_numpy()
        return known + np.isnan(numbers)

    def write(self, values: np.ndarray, out: Tiles, first: int) -> None:
        self.number.write(values, out, first)
        look_up(self.codes(values), self.table, out, first + self.number.width)


def are_integer_codes(values: np.ndarray, context: EncodingContext) -> bool:
    """Whether the values are whole, repeat, and show by their labels, gaps or frequencies that they have no order."""
    present = ~np.isnan(values)
    numbers = values[present].astype(np.float64)
    if (numbers != np.floor(numbers)).any() or np.abs(numbers).max(initial=0) >= 2**53:
        return False
    distinct, levels, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(distinct) < _LEAST_VALUES or counts[counts > 1].sum() < _LEAST_REPEATED * len(numbers):
        return False
    has_a_shape = _have_a_shape(counts)
    if context.targets is not None and context.learns_outliers:
        targets = context.targets[present]
        labelled = ~np.isnan(targets)
        if len(distinct) <= _FEW_VALUES and _labels_follow_no_line(numbers[labelled], targets[labelled]):
            return True
        # A measurement may pile up at its bounds, where its rows are of another sort than those next to them.
        judged = labelled & (levels > 0) & (levels < len(distinct) - 1)
        if _labels_ignore_the_order(levels[judged], targets[judged], _STRONG if has_a_shape else 0.0):
            return True
    if has_a_shape:
        return False
    return _lie_far_apart(distinct, counts) or _neighbours_are_unrelated(counts)


def _labels_ignore_the_order(levels: np.ndarray, targets: np.ndarray, least: float) -> bool:
    """Whether rows of one value share their labels by more than `least`, and no neighbour or trend explains that."""
    distinct, levels = np.unique(levels, return_inverse=True)
    clustering = label_clustering(levels, targets, ordered=True) if len(distinct) >= _LEAST_VALUES else 0.0
    return bool(clustering > least and np.corrcoef(levels, targets)[0, 1] ** 2 < _TREND * clustering)


def _labels_follow_no_line(numbers: np.ndarray, targets: np.ndarray) -> bool:
    """Cochran and Armitage's test of departure from a linear trend, in the values' shares of outliers."""
    from scipy.special import chdtrc

    _, levels, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(counts) < _LEAST_VALUES or not targets.var():
        return False
    # The added counts keep one outlier at a rare value from passing for evidence.
    excess = np.bincount(levels, targets - targets.mean())
    by_values = np.sum(excess**2 / (counts * targets.var() + 1))
    by_line = len(targets) * np.corrcoef(numbers, targets)[0, 1] ** 2
    missed = by_values - by_line
    return bool(missed > _OFF_THE_LINE * by_values and chdtrc(len(counts) - 2, missed) < _BY_CHANCE)


def _have_a_shape(counts: np.ndarray) -> bool:
    """Whether some stretches of the range have commoner values than others, as a measurement's middle has."""
    if len(counts) < 3 * _STRETCHES:
        return False
    stretches = np.array_split(np.log(counts), _STRETCHES)
    between = np.var([stretch.mean() for stretch in stretches], ddof=1) * len(counts) / _STRETCHES
    within = np.mean([stretch.var(ddof=1) for stretch in stretches])
    return bool(between > _SHAPED * within)


def _lie_far_apart(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether values recur while those near them never occur. A measurement repeats only where it fills its range."""
    gaps = np.diff(distinct).astype(np.int64)
    step = np.gcd.reduce(gaps) if len(distinct) >= _VALUES_FOR_A_SHAPE else 1
    return bool(np.median(gaps) >= _WIDE_GAP * step and np.median(counts) > 1)


def _neighbours_are_unrelated(counts: np.ndarray) -> bool:
    """Whether the values' frequencies differ much, and each says nothing of the next one's."""
    if len(counts) < _VALUES_FOR_A_SHAPE:
        return False
    inner = np.sort(counts[1:-1])[:-1]  # a measurement may pile up at its bounds, and at one default
    if np.sqrt(inner).var() < _UNEVEN:
        return False
    return max(_neighbour_correlation(np.log(each)) for each in (counts, counts[1:-1])) < _RELATED


def _neighbour_correlation(sizes: np.ndarray) -> float:
    centred = sizes - sizes.mean()
    return float(centred[:-1] @ centred[1:] / (centred @ centred))
