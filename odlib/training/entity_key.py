"""Finding a column that repeats like an entity's key, and whose rows share their labels."""

import shlex
from dataclasses import dataclass, replace

import numpy as np

from odlib.errors import listing
from odlib.options import TableOptions
from odlib.stats.keys import LEAST_KEYED_SHARE, has_many_small_levels, label_clustering
from odlib.tables.cells import Levels
from odlib.tables.schema import Column, Schema, Values, is_empty
from odlib.training.sampling import Sample
from odlib.training.survey import TrainingSetup
from odlib.training.time_column import find_time

# Below these, a model gains little by remembering the keys. It remembers a number less easily than a level.
_LEAST_CLUSTERING = {"category": 0.05, "number": 0.25}
_CROWD = 0.2  # of the rows
_UNEVEN = 0.15  # of the range
_LONG_KEY = 1e6
# For hints
_MANY_KEYS, _HINTED = 150, 3
_LEAST_REPEATED = 0.1  # of the rows
_SMOOTH = 0.3


@dataclass(frozen=True)
class EntityKey:
    name: str
    keys: np.ndarray  # each row's, numbered from 0. A row with none has one of its own
    other_names: tuple[str, ...]  # further columns that are keys, but whose rows agree less

    def half_of_the_keys(self, is_outlier: np.ndarray, seed: int) -> np.ndarray:
        """Marks the rows of every other key, in the order of their outliers, so that both halves have as many."""
        outliers = np.bincount(self.keys, is_outlier)
        shuffled = np.random.default_rng(seed).permutation(len(outliers))
        most_first = shuffled[np.argsort(-outliers[shuffled], kind="stable")]
        return np.isin(self.keys, most_first[1::2])


def find_key(sample: Sample, schema: Schema, targets: np.ndarray) -> EntityKey | None:
    """Of several such columns, the one whose rows agree most. `targets` is 1, 0, or NaN if unknown."""
    columns = sample.columns
    clustering = {name: _clustering(values, schema.column(name), targets) for name, values in columns.items()}
    names = sorted((name for name in columns if clustering[name]), key=lambda name: (-clustering[name], name))
    return EntityKey(names[0], _numbered(columns[names[0]]), tuple(names[1:])) if names else None


def with_keys_as_categories(sample: Sample, setup: TrainingSetup) -> Schema:
    """Numbers that prove to be keys become categories. As a number, each new key would be out of range."""
    targets = sample.targets(setup.classes)
    features = []
    for column in setup.schema.features:
        values = sample.rows.values[column.name]
        is_guessed_number = column.kind == "number" and not column.chosen
        is_key = is_guessed_number and _clustering(values, column, targets)
        features.append(replace(column, kind="category") if is_key else column)
    return replace(setup.schema, features=tuple(features))


def entity_hints(sample: Sample, schema: Schema, options: TableOptions) -> tuple[str, ...]:
    """For a model without entities: the options that would give it some, if any columns look like keys."""
    if schema.entities:
        return ()
    counts = {name: _count_keys(values, schema.column(name)) for name, values in sample.columns.items()}
    keys = sorted((name for name in counts if counts[name] >= _MANY_KEYS), key=lambda name: (-counts[name], name))
    time = find_time(sample, schema, options) if keys else None
    keys = [name for name in keys if not time or name != time.column.name][:_HINTED]
    if not keys:
        return ()
    subject = f"{listing(keys)} {'looks like an entity' if len(keys) == 1 else 'look like entities'}"
    flags = " ".join(f"--entity {shlex.quote(name)}" for name in keys)
    if time is None or time.is_doubtful:
        return (f"{subject}. With {flags}, each row is compared with its group.",)
    flags = f"--time {shlex.quote(time.column.name)} {flags}"
    return (f"{subject}, and {time.column.name!r} like the time. With {flags}, each row is judged against their past.",)


def _count_keys(values: Values, column: Column | None) -> int:
    """How many values a column repeats in the way that keys are repeated, or 0."""
    raw = _raw(values)
    if column is None or column.kind not in _LEAST_CLUSTERING or _has_fractions(raw[:100]):
        return 0
    distinct, sizes = np.unique(raw[~is_empty(values)], return_counts=True)
    if len(distinct) < _MANY_KEYS or np.sum(sizes[sizes > 1]) < _LEAST_REPEATED * len(raw):
        return 0
    if column.kind == "number" and (_has_fractions(distinct) or not _look_issued(raw[~is_empty(values)])):
        return 0
    # A measurement with few values fills its range too, but unevenly, while neighbouring keys have nothing in common.
    if column.kind == "number" and np.ptp(sizes[1:-1]) and np.corrcoef(sizes[:-1], sizes[1:])[0, 1] > _SMOOTH:
        return 0
    return len(distinct) if has_many_small_levels(sizes) else 0


def _clustering(values: Values, column: Column | None, targets: np.ndarray) -> float:
    """How far rows with one value share their labels, or 0 if the column is no key."""
    if column is None or column.kind not in _LEAST_CLUSTERING:
        return 0.0
    raw = _raw(values)
    if _has_fractions(raw[:100]) or _has_fractions(raw):  # the first few spare most measurements the rest
        return 0.0
    has_key = rows_with_a_key(values)
    labelled = has_key & ~np.isnan(targets)
    _, levels, sizes = np.unique(raw[labelled], return_inverse=True, return_counts=True)
    if has_key.mean() < LEAST_KEYED_SHARE or not has_many_small_levels(sizes):
        return 0.0
    if column.kind == "number" and not _look_issued(raw[has_key]):
        return 0.0
    clustering = label_clustering(levels, targets[labelled], ordered=column.kind == "number")
    return clustering if clustering >= _LEAST_CLUSTERING[column.kind] else 0.0


def _has_fractions(numbers: np.ndarray) -> bool:
    return bool((numbers > np.floor(numbers)).any())


def rows_with_a_key(values: Values) -> np.ndarray:
    """Marks the rows whose value is neither empty nor shared by a crowd, as "guest" is."""
    _, levels, sizes = np.unique(_raw(values), return_inverse=True, return_counts=True)
    return ~is_empty(values) & (sizes[levels] <= _CROWD * len(levels))


def _look_issued(numbers: np.ndarray) -> bool:
    """Keys are handed out evenly over their range, or are very long. Measurements crowd around a usual value."""
    distinct = np.unique(numbers[np.isfinite(numbers)]).astype(np.float64)
    evenly = np.linspace(distinct[0], distinct[-1], len(distinct))
    is_even = np.abs(distinct - evenly).max() < _UNEVEN * np.ptp(distinct)
    return bool(distinct[0] >= _LONG_KEY or (distinct[0] >= 0 and is_even))


def _raw(values: Values) -> np.ndarray:
    return values.codes if isinstance(values, Levels) else values


def _numbered(values: Values) -> np.ndarray:
    """In the order of first appearance, which no stored type or partitioning changes."""
    raw = _raw(values)
    present = rows_with_a_key(values)
    first_rows = np.arange(len(raw))
    _, firsts, levels = np.unique(raw[present], return_index=True, return_inverse=True)
    first_rows[present] = first_rows[present][firsts][levels]
    return np.unique(first_rows, return_inverse=True)[1]
