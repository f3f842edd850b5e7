"""How far a row's values stand from their columns' medians."""

from dataclasses import dataclass

import numpy as np

from odlib.kernels.checks import check_array
from odlib.kernels.lanes import fma, kernel, load, maximum, minimum, splat, sqrt, store
from odlib.kernels.tiles import Tiles, empty_tiles

_GAUSSIAN_REACH = 3.3  # the deviations that one Gaussian value in 1,000 exceeds
_BROKEN = 30  # reaches; a value beyond this widens the deviation no further
_STEP = 6  # the most deviations that a column's usual step away from its median may be


@dataclass(frozen=True)
class ColumnScales:
    """Two scales for each column, both about 1 for a Gaussian one. Neither is below the unit of the encoding."""

    medians: np.ndarray
    deviations: np.ndarray
    reaches: np.ndarray  # from the tail, so that a heavy-tailed column does not drown the others
    shared: float = 0.8  # heavy tails tend to show in several columns at once, and a broken value in one

    @classmethod
    def fit(cls, rows: np.ndarray) -> "ColumnScales":
        medians = np.median(rows[:4000], axis=0)
        gaps = np.abs(np.subtract(rows.T, medians[:, None], order="C"))
        far = max(len(rows) - 1 - max(len(rows) // 1000, 1), 0)
        reaches = np.maximum(np.partition(gaps, far)[:, far] / _GAUSSIAN_REACH, 1)
        np.minimum(gaps, _BROKEN * reaches[:, None], out=gaps)
        deviations = np.maximum(np.sqrt(np.einsum("cr,cr->c", gaps, gaps) / len(rows)), 1)
        # In a column that is nearly always the same, any other value would stand hundreds of deviations out.
        steps = gaps.sum(axis=1) / np.count_nonzero(gaps, axis=1).clip(1).astype(np.float32)
        deviations = np.maximum(deviations, steps / _STEP)
        return cls(medians, deviations, np.maximum(reaches, deviations))

    def check(self) -> None:
        for array in self.medians, self.deviations, self.reaches:
            check_array(array, np.float32, len(self.medians))

    def excursions(self, x: Tiles) -> Tiles:
        """Two columns: each row's length in reaches, and its largest z-score less most of its second largest."""
        if x.shape[1] != len(self.medians):
            raise ValueError(f"there are scales for {len(self.medians)} columns, not {x.shape[1]}")
        out = empty_tiles(len(x), 2)
        _measure(x, self.medians, 1 / self.deviations, 1 / self.reaches, self.shared, out)
        return out


@kernel
def _measure(
    x: Tiles, medians: np.ndarray, per_deviation: np.ndarray, per_reach: np.ndarray, shared: float, out: Tiles
) -> None:
    columns = len(medians)
    for tile in range(len(x)):
        total, first, second = splat(0.0), splat(0.0), splat(0.0)
        for column in range(columns):
            gap = abs(load(x, tile * columns + column) - medians[column])
            z, reaches = gap * per_deviation[column], gap * per_reach[column]
            total, first, second = fma(reaches, reaches, total), maximum(first, z), maximum(second, minimum(first, z))
        store(out, 2 * tile, sqrt(total))
        store(out, 2 * tile + 1, fma(second, -shared, first))
