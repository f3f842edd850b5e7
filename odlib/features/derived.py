"""A column that was derived from an entity's other rows, as a feature."""

from dataclasses import dataclass, replace

import numpy as np

from odlib.features.context import EncodingContext
from odlib.history.base import DerivedScale
from odlib.kernels.checks import check_that
from odlib.kernels.lanes import WIDTH, asinh, kernel, load, maximum, minimum, store, where
from odlib.kernels.tiles import Tiles

_LEAST_SPREAD = 0.1  # or a count that training seldom saw above 0 would stand hundreds of deviations out
_Z_STEPS = np.array([1, 2, 3, 4, 6, 9, 14, 25, 50, 100, 1e3, 1e5])


@dataclass(frozen=True)
class DerivedEncoder:
    """(asinh(x / unit) - centre) / scale. Counts and gaps span orders of size, and a row may have no past."""

    unit: float
    empty: float  # the value that stands for an empty cell
    centre: float
    scale: float
    low: float = -1e18  # the feature is kept between these
    high: float = 1e18

    @classmethod
    def fit(cls, values: np.ndarray, given: DerivedScale, context: EncodingContext) -> DerivedEncoder:
        usual = values[context.representative].astype(np.float64).clip(-1e30, 1e30)
        bent = np.arcsinh(np.where(np.isnan(usual), given.empty, usual) / given.unit)
        spread = float(bent.std())
        # A value far from zero, such as a mean temperature, varies little on this scale.
        least = _LEAST_SPREAD if np.mean(bent == np.median(bent)) > 0.5 else 1e-6
        encoder = cls(given.unit, given.empty, float(np.median(bent)), max(spread, least))
        if context.targets is not None or given.odd_side == "both":
            return encoder
        return replace(encoder, low=0.0) if given.odd_side == "high" else replace(encoder, high=0.0)

    def check(self) -> None:
        check_that(self.unit > 0 and self.scale > 0, "a derived column's scale is out of range")

    @property
    def width(self) -> int:
        return 1

    def z_curve(self, weight: float) -> tuple[np.ndarray, np.ndarray]:
        """Knots from the feature back to the size of the value, times the weight."""
        values = np.concatenate([-_Z_STEPS, [0], _Z_STEPS])
        return (np.arcsinh(values / self.unit) - self.centre) / self.scale, weight * np.abs(values)

    def write(self, values: np.ndarray, out: Tiles, first: int) -> None:
        values = np.ascontiguousarray(values, np.float32)
        _encode(values, self.empty, 1 / self.unit, self.centre, 1 / self.scale, (self.low, self.high), out, first)


@kernel
def _encode(
    values: np.ndarray,
    empty: float,
    per_unit: float,
    centre: float,
    per_scale: float,
    bounds: tuple[float, float],
    out: Tiles,
    first: int,
) -> None:
    whole = len(values) // WIDTH
    if whole < len(out):
        out[whole, first, : len(values) - whole * WIDTH] = values[whole * WIDTH :]
    for tile in range(len(out)):
        line = tile * out.shape[1] + first
        value = load(values, tile) if tile < whole else load(out, line)
        value = where(value == value, value, empty) * per_unit
        feature = (asinh(minimum(maximum(value, -1e18), 1e18)) - centre) * per_scale
        store(out, line, minimum(maximum(feature, bounds[0]), bounds[1]))
