"""The account of a training table: the rows that were read and lost, and what was learned about their values."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TrainingSummary:
    read: int = 0
    rejected: dict[str, int] = field(default_factory=dict)  # by cause
    by_class: dict[str, tuple[int, int]] = field(default_factory=dict)  # rows read and rows lost
    warnings: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()  # options that may give a better model
    empty: tuple[int, ...] = ()  # for each feature, the rows read that had no usable value
    learned_rules: tuple[dict[str, Any], ...] = ()  # expectations that training drew from the rows, as in a suite
