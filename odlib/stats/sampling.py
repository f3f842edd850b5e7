"""Ways to divide rows: shards of the inliers, stratified folds, a hold-out part, and a sample true to the table."""

import numpy as np

UNLABELLED = -1  # the class of a row that has no label

NEVER_HELD_OUT = -1
Seed = int | np.random.Generator | np.random.SeedSequence


def inlier_shards(inliers: np.ndarray, count: int, seed: Seed) -> list[np.ndarray]:
    """Deal row numbers at random into `count` shards of equal size (Eq. 4), or fewer if a shard would be empty."""
    dealt = np.random.default_rng(seed).permutation(inliers)
    return [np.sort(shard) for shard in np.array_split(dealt, max(1, min(count, len(dealt))))]


def stratified_folds(y: np.ndarray, count: int, seed: Seed, copies: np.ndarray | None = None) -> np.ndarray:
    """Each row's fold, with every class spread evenly, and rows with the same number in `copies` kept together.

    Unlabelled rows and the row of a class of one get NEVER_HELD_OUT, so `folds != k` always holds every class.
    """
    if copies is not None:
        _, firsts, groups = np.unique(copies, return_index=True, return_inverse=True)
        return stratified_folds(y[firsts], count, seed)[groups]
    folds = np.full(len(y), NEVER_HELD_OUT)
    dealt = 0  # each class starts where the last one ended, so that small classes do not pile up in the first folds
    for rows in _shuffled_classes(y, seed):
        folds[rows] = (dealt + np.arange(len(rows))) % count
        dealt += len(rows)
    return folds


def hold_out(y: np.ndarray, share: float, seed: Seed, most: int | None = None) -> np.ndarray:
    """A mask of `share` of each class, but at most `most` rows of it. A class of two or more is on both sides."""
    held = np.zeros(len(y), bool)
    for rows in _shuffled_classes(y, seed):
        held[rows[: int(np.clip(round(share * len(rows)), 1, len(rows) - 1))][:most]] = True
    return held


def in_proportion(weights: np.ndarray, seed: Seed, most: int | None = None) -> np.ndarray:
    """Row numbers of a sample in which rare classes are as rare as in the table, though training kept more of them."""
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(rng.random(len(weights)) * weights.max() < weights)
    return rows if most is None or len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def _shuffled_classes(y: np.ndarray, seed: Seed) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    members = (np.flatnonzero(y == k) for k in np.unique(y[y != UNLABELLED]))
    return [rng.permutation(rows) for rows in members if len(rows) > 1]


def uniform_by_position(position: int, rows: int, seed: int) -> np.ndarray:
    """A number in [0, 1) for each row, from its place in the table alone, so that no partitioning changes a sample."""
    state = (np.arange(position, position + rows, dtype=np.uint64) + np.uint64(seed << 32)) * 0x9E3779B97F4A7C15
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64 (Steele, Lea and Flood)
        state = (state ^ (state >> shift)) * factor
    return (state >> 11) * 2.0**-53


def at_most(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))
