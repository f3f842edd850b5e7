"""A number column as features."""

from dataclasses import dataclass

import numpy as np

from odlib.features.context import EncodingContext
from odlib.kernels.checks import check_that
from odlib.kernels.lanes import WIDTH, kernel
from odlib.kernels.tiles import Tiles
from odlib.options import Scaling
from odlib.stats.scaling import RobustScale

LIMIT = 1e12  # deviations; squares of it still fit in float32
_ROUNDING = 1e-6  # relative; a value stored as float32 is still the same value
_PLACEHOLDER_ROWS = 5
_PLACEHOLDER_SHARE = 0.005  # without labels, a rarer wild value is what the model is there to find
_SETTLED_ROWS = 100  # values, before a constant or a sign is taken for a rule


@dataclass(frozen=True)
class NumberEncoder:
    """(x - centre) / scale. An empty cell stands at the centre, and sets a second feature if training saw any."""

    centre: float
    scale: float
    flags_empty: bool
    placeholders: tuple[tuple[float, float], ...] = ()  # ranges of wild values that stand for an empty cell
    # Beyond these a value is of a sort that training never saw, however near it is, and is moved out by the jump.
    floor: float = -np.inf
    ceiling: float = np.inf
    jump: float = 1e4  # deviations
    limit: float = LIMIT

    @classmethod
    def fit(cls, values: np.ndarray, context: EncodingContext) -> "NumberEncoder":
        present = values[~np.isnan(values)].astype(np.float64)
        has_empty = 0 < len(present) < len(values)
        if not len(present) or context.scaling == "none":
            return cls(0.0, 1.0, has_empty)
        if context.scaling != "robust":
            return cls(*_usable(*_plain_scale(present, context.scaling)), has_empty)
        scale = RobustScale.fit(present)
        placeholders = _placeholders(values.astype(np.float64), scale, context.targets)
        floor, ceiling = _bounds(scale)
        centre, deviation = _usable(scale.median, scale.deviation)
        return cls(centre, deviation, has_empty or bool(placeholders), placeholders, floor, ceiling)

    def check(self) -> None:
        check_that(self.scale > 0 and isinstance(self.flags_empty, bool), "a number's scale is out of range")

    @property
    def width(self) -> int:
        return 1 + self.flags_empty

    def write(self, values: np.ndarray, out: Tiles, first: int) -> None:
        for low, high in self.placeholders:
            values = np.where((values >= np.float64(low)) & (values <= np.float64(high)), np.nan, values)
        values = np.ascontiguousarray(values)
        bounds = self.floor, self.ceiling, self.jump, self.limit
        _scale(values, self.centre, 1 / self.scale, *bounds, self.flags_empty, out, first)


def _plain_scale(present: np.ndarray, scaling: Scaling) -> tuple[float, float]:
    """The papers' scalings. They work in smaller units, so that nothing overflows."""
    low = present.min()
    high = present.max()
    if low == high:
        return low, 0.0
    if scaling == "minmax":
        return low, min(high / 2 - low / 2, np.finfo(float).max / 2) * 2
    unit = max(-low, high)
    return (present / unit).mean() * unit, (present / unit).std() * unit


def _usable(centre: float, scale: float) -> tuple[float, float]:
    """A constant is scaled by its own size."""
    scale = scale or abs(centre)
    return float(centre), float(scale) if scale > 1e-300 else 1.0


def _placeholders(
    values: np.ndarray, scale: RobustScale, targets: np.ndarray | None
) -> tuple[tuple[float, float], ...]:
    """On each side, the wild values that are routine: labelled normal or, without labels, often the very same."""
    ranges = []
    for is_wild in values < scale.tame[0], values > scale.tame[-1]:
        if targets is None:
            distinct, counts = np.unique(values[is_wild], return_counts=True)
            often = max(_PLACEHOLDER_SHARE * len(values), _PLACEHOLDER_ROWS)
            ranges += [_widened(value, value) for value in distinct[counts >= often]]
        elif len(routine := values[is_wild & (targets == 0)]) >= _PLACEHOLDER_ROWS:
            ranges.append(_widened(routine.min(), routine.max()))
    # Widening must not reach the tame values, which it would where a column has a large offset.
    below = scale.tame[0]
    above = scale.tame[-1]
    return tuple((low, high) for low, high in ranges if high < below or low > above)


def _bounds(scale: RobustScale) -> tuple[float, float]:
    """A constant may not change, and a column that was never negative may not become so."""
    tame = scale.tame
    if len(tame) < _SETTLED_ROWS:
        return -np.inf, np.inf
    if not scale.deviation:
        return _widened(tame[0], tame[0])
    if tame[0] < 0:
        return -np.inf, np.inf
    # A thin tail may simply not have reached 0 yet, so it is allowed to go as far again.
    tail = float(tame[max(len(tame) // 100, 20)] - tame[0])
    return min(float(tame[0]) - tail, 0.0) - _ROUNDING * float(scale.deviation), np.inf


def _widened(low: float, high: float) -> tuple[float, float]:
    low = float(low)
    high = float(high)
    return low - _ROUNDING * abs(low) - 1e-12, high + _ROUNDING * abs(high) + 1e-12


@kernel
def _scale(
    values: np.ndarray,
    centre: float,
    factor: float,
    floor: float,
    ceiling: float,
    jump: float,
    limit: float,
    flags_empty: bool,
    out: Tiles,
    first: int,
) -> None:
    for tile in range(len(out)):
        cells = values[tile * WIDTH : (tile + 1) * WIDTH]
        line = out[tile, first]
        for lane in range(len(cells)):
            value = cells[lane]
            scaled = (value - centre) * factor
            scaled = scaled - jump if value < floor else scaled
            scaled = scaled + jump if value > ceiling else scaled
            scaled = scaled if scaled == scaled else 0.0
            scaled = scaled if scaled < limit else limit
            line[lane] = scaled if scaled > -limit else -limit
        if flags_empty:
            line = out[tile, first + 1]
            for lane in range(len(cells)):
                line[lane] = cells[lane] != cells[lane]
