"""A number, on the scale on which it is compared with an entity's other rows."""

from dataclasses import dataclass

import numpy as np

from odlib.history.events import Events, number_name
from odlib.kernels.checks import check_that


@dataclass(frozen=True)
class Quantity:
    """asinh((value - origin) / unit): straight near the origin, and like a logarithm far from it."""

    column: str
    per: str | None  # the column to divide it by, as a unit price is the value per quantity
    origin: float
    unit: float
    centre: float = 0.0  # on that scale
    spread: float = 1.0  # on that scale, among the rows of one entity

    def check(self) -> None:
        check_that(self.unit > 0 and self.spread > 0, "a quantity's scale is out of range")

    @property
    def name(self) -> str:
        return f"{self.column} per {self.per}" if self.per else self.column

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, self.per) if self.per else (self.column,)

    def values(self, events: Events) -> np.ndarray:
        values = events[number_name(self.column)].astype(np.float64)
        if self.per is None:
            return values
        divisors = events[number_name(self.per)]
        return values / np.where(divisors == 0, np.nan, divisors)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """In spreads from the centre."""
        return (np.arcsinh((values - self.origin) / self.unit) - self.centre) / self.spread

    def unscaled(self, scaled: np.ndarray) -> np.ndarray:
        return np.sinh(scaled * self.spread + self.centre) * self.unit + self.origin
