"""The rows that fine-tuning shows to one member, step by step."""

from dataclasses import dataclass

import numpy as np

from odlib.features.base import Examples
from odlib.stats.sampling import UNLABELLED

_PATTERNS, _LEAST_PER_CLASS = 48, 2
_NORMAL, _HARD, _OUTLIERS, _UNLABELLED = 80, 40, 40, 32


@dataclass(frozen=True)
class BatchLayout:
    """A batch is the PNN's patterns class by class, then the rows that it must classify, then unlabelled rows."""

    per_class: int
    patterns: slice
    hard: slice  # the first of the asked rows: normal ones that look like outliers
    asked: slice
    log_shares: np.ndarray  # of each class among the asked rows

    @classmethod
    def for_examples(cls, examples: Examples) -> BatchLayout:
        per_class = max(_PATTERNS // len(examples.outlier), _LEAST_PER_CLASS)
        end = per_class * len(examples.outlier)
        shares = shares_of_side(examples) * np.where(examples.outlier, _OUTLIERS, _HARD + _NORMAL)
        asked = slice(end, end + _HARD + _NORMAL + _OUTLIERS)
        return cls(per_class, slice(end), slice(end, end + _HARD), asked, np.log(shares / shares.sum()))

    def draw(self, examples: Examples, known: list[np.ndarray], steps: int, rng: np.random.Generator) -> np.ndarray:
        """(steps, batch) row numbers. Until they are replaced, the hard rows are any normal ones."""
        shares = shares_of_side(examples)
        parts = [np.tile(np.repeat(np.arange(len(known)), self.per_class), (steps, 1))]
        for side, count in (~examples.outlier, _HARD + _NORMAL), (examples.outlier, _OUTLIERS):
            parts.append(rng.choice(len(known), (steps, count), p=shares * side))
        classes = np.hstack(parts)
        sizes = np.array([len(rows) for rows in known])
        class_starts = np.cumsum(sizes) - sizes
        rows = np.concatenate(known)[class_starts[classes] + rng.integers(sizes[classes])]
        unlabelled = np.flatnonzero(examples.y == UNLABELLED)
        return np.hstack([rows, rng.choice(unlabelled, (steps, _UNLABELLED))]) if len(unlabelled) else rows


def shares_of_side(examples: Examples) -> np.ndarray:
    """Each class's share of its side, normal or outlier, by the root of its size: small classes get their turn."""
    roots = np.sqrt(examples.class_sizes)
    return roots / np.bincount(examples.outlier, roots)[examples.outlier.astype(int)]
