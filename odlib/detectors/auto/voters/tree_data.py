"""The rows and columns that a member's trees are grown on."""

from dataclasses import dataclass

import numpy as np

from odlib.detectors.auto.voters.boosting import Boosted
from odlib.features.base import Examples
from odlib.stats.sampling import at_most

_LEAST_ROWS, _MOST_ROWS = 30_000, 100_000
_NORMALS_PER_OUTLIER = 20
_MOST_CELLS = 3_000_000
_CELLS_OF_A_COLUMN = 3  # at most. A category has many features, and its levels need the rows
_NARROW = 128  # columns


@dataclass(frozen=True)
class TreeData:
    examples: Examples
    columns: np.ndarray  # those that tell outliers from normal rows
    seed: int

    @classmethod
    def draw(cls, examples: Examples, known: list[np.ndarray], rng: np.random.Generator) -> TreeData:
        """`known` holds, for each class, the rows that the member may learn from."""
        thinned = examples.take(_thinned_rows(examples, known, rng))
        seed = int(rng.integers(2**31))
        return cls(thinned, _telling_columns(thinned, seed), seed)


def _thinned_rows(examples: Examples, known: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Normal rows add little once they far outnumber the outliers."""
    wanted = np.clip(_NORMALS_PER_OUTLIER * examples.is_outlier.sum(), _LEAST_ROWS, _MOST_ROWS)
    cells_in_a_row = min(examples.x.shape[1], _CELLS_OF_A_COLUMN * len(np.unique(examples.sources)))
    normals = min(wanted, max(_MOST_CELLS // cells_in_a_row, 4000))
    sizes = np.array([len(rows) for rows in known])
    caps = np.empty(len(known), int)
    for side, budget in (~examples.outlier, normals), (examples.outlier, normals // 2):
        by_size = budget * sizes[side] // sizes[side].sum()
        equal_share = budget // side.sum() + 1
        caps[side] = np.maximum(by_size, equal_share)
    return np.concatenate([at_most(rows, cap, rng) for rows, cap in zip(known, caps, strict=True)])


def _telling_columns(examples: Examples, seed: int) -> np.ndarray:
    """All columns of a narrow table. Of a wide one, where trees would split on noise, the best in a short trial."""
    every_column = np.arange(examples.x.shape[1])
    if len(every_column) <= _NARROW:
        return every_column
    settings = {"max_iter": 30, "learning_rate": 0.2, "max_features": 0.5, "min_samples_leaf": 20}
    gains = Boosted.fit(examples.x, examples.is_outlier, seed, **settings).gains
    if not gains.any():  # too few rows to judge by
        return every_column
    count = int(np.clip(3 * np.sqrt(examples.is_outlier.sum()), 32, _NARROW))
    return np.sort(np.argsort(-gains, kind="stable")[:count])
