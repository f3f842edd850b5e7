"""Random samples of rows, and shards of the inliers."""

import numpy as np

UNLABELLED = -1  # the class of a row that has no label

Seed = int | np.random.Generator | np.random.SeedSequence


def inlier_shards(inliers: np.ndarray, count: int, seed: Seed) -> list[np.ndarray]:
    """Deal row numbers at random into `count` shards of equal size (Eq. 4), or fewer if a shard would be empty."""
    dealt = np.random.default_rng(seed).permutation(inliers)
    return [np.sort(shard) for shard in np.array_split(dealt, max(1, min(count, len(dealt))))]


def in_proportion(weights: np.ndarray, seed: Seed, most: int | None = None) -> np.ndarray:
    """Row numbers of a sample in which rare classes are as rare as in the table, though training kept more of them."""
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(rng.random(len(weights)) * weights.max() < weights)
    return rows if most is None else at_most(rows, most, rng)


def uniform_by_position(position: int, rows: int, seed: int) -> np.ndarray:
    """A number in [0, 1) for each row, from its place in the table alone, so that no partitioning changes a sample."""
    places = np.arange(position, position + rows, dtype=np.uint64) + np.uint64(seed << 32)
    # SplitMix64 (Steele, Lea and Flood)
    state = places * 0x9E3779B97F4A7C15
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return (state >> 11) * 2.0**-53


def at_most(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))
