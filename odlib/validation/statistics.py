"""What validation gathers from each batch, to judge the whole table. All of it adds up, in any order."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from odlib.validation.row_sample import RowSample


@dataclass(frozen=True)
class RuleCounts:
    """What one of the user's rules has seen."""

    considered: int = 0
    failed: int = 0
    total: float = 0.0
    values: frozenset[Any] = frozenset()  # the extremes, or the distinct values
    arguments: dict[str, Any] = field(default_factory=dict)  # the rule's bounds or set, in the form of `values`

    def __add__(self, other: RuleCounts) -> RuleCounts:
        return RuleCounts(
            considered=self.considered + other.considered,
            failed=self.failed + other.failed,
            total=self.total + other.total,
            values=self.values | other.values,
            arguments=self.arguments or other.arguments,
        )


@dataclass(frozen=True)
class ValidationStats:
    read: int = 0
    causes: Counter[str] = field(default_factory=Counter)  # rejected rows
    counts_by_rule: tuple[RuleCounts, ...] = ()  # for each of the user's rules
    sample: RowSample | None = None  # for the generated suite
    empty: np.ndarray | int = 0  # for each feature, the rows without a usable value, rejected ones included

    @property
    def rejected(self) -> int:
        return self.causes.total()

    def __add__(self, other: ValidationStats) -> ValidationStats:
        pairs = zip_longest(self.counts_by_rule, other.counts_by_rule, fillvalue=RuleCounts())
        return ValidationStats(
            read=self.read + other.read,
            causes=self.causes + other.causes,
            counts_by_rule=tuple(mine + theirs for mine, theirs in pairs),
            sample=self.sample + other.sample if self.sample and other.sample else self.sample or other.sample,
            empty=self.empty + other.empty,
        )
