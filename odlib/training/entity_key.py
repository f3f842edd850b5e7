"""Finding a column that repeats like an entity's key, and whose rows share their labels."""

from dataclasses import dataclass

import numpy as np

from odlib.stats.keys import has_many_small_levels, label_clustering
from odlib.tables.cells import Levels
from odlib.tables.schema import Schema, is_empty
from odlib.training.sampling import Sample

# Below these, a model gains little by remembering the keys. It remembers a number less easily than a level.
_LEAST_CLUSTERING = {"category": 0.05, "number": 0.25}


@dataclass(frozen=True)
class EntityKey:
    name: str
    keys: np.ndarray  # each row's, numbered from 0. A row with none has one of its own

    def half_of_the_keys(self, is_outlier: np.ndarray, seed: int) -> np.ndarray:
        """Marks the rows of every other key, in the order of their outliers, so that both halves have as many."""
        outliers = np.bincount(self.keys, is_outlier)
        shuffled = np.random.default_rng(seed).permutation(len(outliers))
        most_first = shuffled[np.argsort(-outliers[shuffled], kind="stable")]
        return np.isin(self.keys, most_first[1::2])


def find_key(sample: Sample, schema: Schema, targets: np.ndarray) -> EntityKey | None:
    """Of several such columns, the one whose rows agree most. `targets` is 1, 0, or NaN if unknown."""
    found = {}
    for name, values in sample.columns.items():
        column = schema.column(name)
        if column is None or column.kind not in _LEAST_CLUSTERING:
            continue
        present = ~is_empty(values)
        labelled = present & ~np.isnan(targets)
        raw = values.codes if isinstance(values, Levels) else values
        if present.mean() < 0.5 or not labelled.any() or (raw[present] != np.floor(raw[present])).any():
            continue
        _, levels, sizes = np.unique(raw[labelled], return_inverse=True, return_counts=True)
        if not has_many_small_levels(sizes):
            continue
        clustering = label_clustering(levels, targets[labelled], ordered=column.kind == "number")
        if clustering >= _LEAST_CLUSTERING[column.kind]:
            found[clustering, name] = EntityKey(name, _numbered(raw, present))
    return found[max(found)] if found else None


def _numbered(raw: np.ndarray, present: np.ndarray) -> np.ndarray:
    """In the order of first appearance, which no stored type or partitioning changes."""
    first_rows = np.arange(len(raw))
    _, firsts, levels = np.unique(raw[present], return_index=True, return_inverse=True)
    first_rows[present] = first_rows[present][firsts][levels]
    return np.unique(first_rows, return_inverse=True)[1]
