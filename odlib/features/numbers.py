"""A number column as features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from odlib.features.context import EncodingContext
from odlib.kernels.checks import check_that
from odlib.kernels.columns import by_type, column_at
from odlib.kernels.lanes import WIDTH, inlined, kernel, load_scaled, maximum, minimum, prefetch, store, where
from odlib.kernels.tiles import Tiles
from odlib.options import Scaling
from odlib.stats.scaling import RobustScale

LIMIT = 1e12  # deviations; squares of it still fit in float32
_ROUNDING = 1e-6  # relative; a value stored as float32 is still the same value
_PLACEHOLDER_ROWS = 5
_PLACEHOLDER_SHARE = 0.005  # without labels, a rarer wild value is what the model is there to find
_ONE_POPULATION = 100  # the most that its furthest value may be further out than its nearest
_MANY_VALUES = 20
_FEW_NEGATIVES = 2  # rows
_SETTLED_ROWS = 100  # values, before a constant or a sign is taken for a rule
_TOGETHER = 16  # columns that are read side by side
_SETTINGS = np.dtype(
    [(name, np.float64) for name in ("centre", "factor", "floor", "ceiling", "jump", "limit")]
    + [("flags_empty", np.int64), ("first", np.int64)]
)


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
    def fit(cls, values: np.ndarray, context: EncodingContext) -> NumberEncoder:
        present = values[~np.isnan(values)].astype(np.float64)
        has_empty = 0 < len(present) < len(values)
        if not len(present) or context.scaling == "none":
            return cls(0.0, 1.0, has_empty)
        if context.scaling != "robust":
            return cls(*_usable(*_plain_scale(present, context.scaling)), has_empty)
        scale = RobustScale.fit(present)
        placeholders = _placeholders(values.astype(np.float64), scale, context.targets)
        tame = scale.tame
        if negative := _negative_placeholder(tame):
            placeholders += (_widened(negative, negative),)
            tame = tame[tame >= 0]
        floor, ceiling = _bounds(tame, scale.deviation)
        centre, deviation = _usable(scale.median, scale.deviation)
        return cls(centre, deviation, has_empty or bool(placeholders), placeholders, floor, ceiling)

    def check(self) -> None:
        check_that(self.scale > 0 and isinstance(self.flags_empty, bool), "a number's scale is out of range")

    @property
    def width(self) -> int:
        return 1 + self.flags_empty

    def without_placeholders(self, values: np.ndarray) -> np.ndarray:
        for low, high in self.placeholders:
            values = np.where((values >= np.float64(low)) & (values <= np.float64(high)), np.nan, values)
        return values

    def write(self, values: np.ndarray, out: Tiles, first: int) -> None:
        NumberColumns.join([self], [first]).write([values], out)


@dataclass(frozen=True)
class NumberColumns:
    """Many number columns, encoded in one call."""

    encoders: Sequence[NumberEncoder]
    settings: np.ndarray  # a _SETTINGS record for each

    @classmethod
    def join(cls, encoders: Sequence[NumberEncoder], firsts: Sequence[int]) -> NumberColumns:
        """`firsts` holds each column's first feature."""
        records = [
            (each.centre, 1 / each.scale, each.floor, each.ceiling, each.jump, each.limit, each.flags_empty, first)
            for each, first in zip(encoders, firsts, strict=True)
        ]
        return cls(encoders, np.array(records, _SETTINGS))

    def write(self, columns: Sequence[np.ndarray], out: Tiles) -> None:
        cleaned = [each.without_placeholders(values) for each, values in zip(self.encoders, columns, strict=True)]
        for group in by_type(cleaned):
            check_that(len(group.like) <= len(out) * WIDTH, "a column is longer than its rows")
            _scale(group.addresses, group.like, self.settings[group.places], out)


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
    """The ranges of wild values that are routine: labelled normal or, without labels, often the very same."""
    often = _PLACEHOLDER_ROWS
    if targets is None:
        often = max(often, round(_PLACEHOLDER_SHARE * len(values)))
    else:
        values = values[targets == 0]
    ranges = []
    for wild in values[values < scale.tame[0]], values[values > scale.tame[-1]]:
        distinct, counts = np.unique(wild, return_counts=True)
        ranges += [_widened(value, value) for value in distinct[counts >= often]]
        # Normal rows of one order of size are a population of their own, such as wholesale orders among retail ones.
        rest = distinct[counts < often]
        if targets is not None and len(rest) >= often:
            distances = np.abs(rest / 2 - scale.median / 2)
            if distances.max() / _ONE_POPULATION < distances.min():
                ranges.append(_widened(rest[0], rest[-1]))
    # Widening must not reach the tame values, which it would where a column has a large offset.
    return tuple((low, high) for low, high in ranges if high < scale.tame[0] or low > scale.tame[-1])


def _negative_placeholder(tame: np.ndarray) -> float | None:
    """The one negative whole number, such as -1 or -999, that a measurement repeats."""
    negatives = tame[tame < 0]
    repeats_one = len(negatives) >= _PLACEHOLDER_ROWS and negatives[0] == negatives[-1] == round(negatives[0])
    return float(negatives[0]) if repeats_one and len(np.unique(tame)) > _MANY_VALUES else None


def _bounds(tame: np.ndarray, deviation: float) -> tuple[float, float]:
    """A constant may not change, and a column that was hardly ever negative may not become so."""
    if len(tame) < _SETTLED_ROWS:
        return -np.inf, np.inf
    if not deviation:
        return _widened(tame[0], tame[0])
    if tame[_FEW_NEGATIVES] < 0:
        return -np.inf, np.inf
    # A thin tail may simply not have reached 0 yet, so it is allowed to go as far again.
    tail = float(tame[max(len(tame) // 100, 20)] - tame[0])
    return min(float(tame[0]) - tail, 0.0) - _ROUNDING * float(deviation), np.inf


def _widened(low: float, high: float) -> tuple[float, float]:
    low = float(low)
    high = float(high)
    return low - _ROUNDING * abs(low) - 1e-12, high + _ROUNDING * abs(high) + 1e-12


@inlined
def _scale_line(values: np.ndarray, line: int, own: Any, out: Tiles, tile: int) -> None:
    """One line of a column, by its own settings."""
    first = tile * out.shape[1] + own.first
    prefetch(values, line + 2)
    prefetch(out, first + out.shape[1])
    scaled = load_scaled(values, line, own.centre, own.factor)
    is_present = scaled == scaled
    # Only the sign of a difference matters here, and the factor keeps a tiny one from being rounded to 0.
    if own.floor > -np.inf:
        scaled = where(load_scaled(values, line, own.floor, 1e300) < 0.0, scaled - own.jump, scaled)
    if own.ceiling < np.inf:
        scaled = where(load_scaled(values, line, own.ceiling, 1e300) > 0.0, scaled + own.jump, scaled)
    store(out, first, where(is_present, maximum(minimum(scaled, own.limit), -own.limit), 0.0))
    if own.flags_empty:
        store(out, first + 1, where(is_present, 0.0, 1.0))


@kernel
def _scale(addresses: np.ndarray, like: np.ndarray, settings: np.ndarray, out: Tiles) -> None:
    whole, rest = divmod(len(like), WIDTH)
    for first in range(0, len(addresses), _TOGETHER):
        for tile in range(whole):
            for n in range(first, min(first + _TOGETHER, len(addresses))):
                _scale_line(column_at(addresses[n], like), tile, settings[n], out, tile)
    if rest:
        padded = np.zeros(WIDTH, like.dtype)
        for n in range(len(addresses)):
            values = column_at(addresses[n], like)
            for lane in range(rest):
                padded[lane] = values[whole * WIDTH + lane]
            _scale_line(padded, 0, settings[n], out, whole)
