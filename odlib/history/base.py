"""What a model with entities adds to each row: columns that are derived from other rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from odlib.history.events import EventReader
from odlib.tables.classes import Classes
from odlib.tables.schema import Rows, Schema


@dataclass(frozen=True)
class DerivedScale:
    """How a derived column is encoded."""

    unit: float  # beyond it, values count by their logarithm
    empty: float  # the value that stands for an empty cell
    # For a z-score, which needs no other rows to show that it is odd: how much its size counts, from 0 to 1.
    z_weight: float = 0.0
    # Without labels, the only side of the usual value that is odd: being quiet, or new, must raise no alert.
    odd_side: Literal["high", "low", "both"] = "both"


@dataclass(frozen=True)
class Reason:
    """A derived column as the reason for some rows' scores."""

    phrase: str
    values: list[str]
    typical: list[str]


class EntityFeatures(Protocol):
    @property
    def entities(self) -> tuple[str, ...]: ...

    @property
    def names(self) -> tuple[str, ...]:
        """The derived columns."""

    @property
    def scales(self) -> Mapping[str, DerivedScale]:
        """The derived columns that the detector reads. The others are there for the analyst."""

    @property
    def replaced(self) -> tuple[str, ...]:
        """The input columns that the detector reads only through derived ones."""

    def reader(self, schema: Schema, classes: Classes) -> EventReader: ...

    def reason(self, name: str, rows: Rows, typical: float) -> Reason:
        """`typical` is the column's usual value among the normal training rows."""

    def describe(self) -> list[str]:
        """Lines for the account of a model."""
