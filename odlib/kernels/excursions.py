"""How far a row's values stand from their columns' medians."""

from dataclasses import dataclass

import numpy as np

from odlib.kernels.checks import check_array
from odlib.kernels.lanes import fma, kernel, load, maximum, minimum, splat, sqrt, store
from odlib.kernels.tiles import Tiles, empty_tiles


@dataclass(frozen=True)
class ColumnScales:
    """Two scales for each column, both about 1 for a Gaussian one. Neither is below the unit of the encoding."""

    medians: np.ndarray
    deviations: np.ndarray
    reaches: np.ndarray  # from the tail, so that a heavy-tailed column does not drown the others
    shared: float = 0.8  # heavy tails tend to show in several columns at once, and a broken value in one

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
