"""The one tree walker, for isolation forests, random forests and boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from odlib.kernels.lanes import any_lane, kernel, load, splat, store, where
from odlib.kernels.tiles import Tiles, empty_tiles

_WORTH_SKIPPING = 24  # below this many splits, a mispredicted branch costs more than the subtree


@dataclass(frozen=True)
class Tree:
    """A tree in scikit-learn's node arrays. Rows go left when x[feature] <= threshold; `left` is negative at a leaf."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    values: np.ndarray  # (nodes,) or (nodes, width), read at the leaves
    output: int = 0  # the first output column that the tree adds to


@dataclass(frozen=True)
class Forest:
    """The sum of trees' leaf values.

    Leaves are numbered from the left and splits are listed depth first. Every row starts at leaf 0. A split moves the
    rows that stand at its leftmost leaf, and exceed its threshold, to the leftmost leaf of its right child. A whole
    tile so passes through a tree with no branch and no gather.
    """

    features: np.ndarray  # for each split
    thresholds: np.ndarray
    moves: np.ndarray  # (splits, 2): from which leaf, to which leaf
    sizes: np.ndarray  # splits in the subtree
    values: np.ndarray  # (width, splits): the value of the leaf moved to
    starts: np.ndarray  # for each tree, its first split; then the number of splits
    first_values: np.ndarray  # (width, trees): the value of leaf 0
    outputs: np.ndarray  # for each tree

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> "Forest":
        """Trees whose values all have the same width."""
        features, thresholds, moves, sizes, values, first_values = [], [], [], [], [], []
        for tree in trees:
            splits, leaves, move, size = _depth_first(tree.left.astype(np.int64), tree.right.astype(np.int64))
            leaf_values = tree.values.reshape(len(tree.left), -1)[leaves]
            features.append(tree.feature[splits])
            thresholds.append(tree.threshold[splits])
            moves.append(move)
            sizes.append(size)
            values.append(leaf_values[move[:, 1]])
            first_values.append(leaf_values[0])
        exact = np.concatenate(thresholds)
        rounded = exact.astype(np.float32)
        return cls(
            np.concatenate(features).astype(np.int32),
            # Rounded down, a threshold sends every float32 the same way as the exact one.
            np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            np.concatenate(moves).astype(np.float32),
            np.concatenate(sizes).astype(np.int32),
            np.ascontiguousarray(np.concatenate(values).T, np.float32),
            np.cumsum([0, *map(len, features)]),
            np.ascontiguousarray(np.transpose(first_values), np.float32),
            np.array([tree.output for tree in trees], np.int32),
        )

    def __call__(self, x: Tiles) -> Tiles:
        if self.features.max(initial=-1) >= x.shape[1]:
            raise ValueError(f"the forest reads column {self.features.max()}, but the rows have {x.shape[1]}")
        out = empty_tiles(len(x), int(self.outputs.max()) + len(self.values))
        out.fill(0)
        for k, (values, first_values) in enumerate(zip(self.values, self.first_values, strict=True)):
            shape = self.features, self.thresholds, self.moves, self.sizes, self.starts
            _walk(x, *shape, values, first_values, self.outputs + k, out)
        return out


@kernel
def _depth_first(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The split nodes depth first, the leaf nodes from the left, and each split's move and size."""
    count = len(left) // 2
    splits, leaves = np.empty(count, np.int64), np.empty(count + 1, np.int64)
    leftmost, below = np.empty(len(left), np.int64), np.zeros(len(left), np.int64)
    pending = np.zeros(len(left), np.int64)
    depth, split, leaf = 1, 0, 0
    while depth:
        depth -= 1
        node = pending[depth]
        leftmost[node] = leaf
        if left[node] < 0:
            leaves[leaf] = node
            leaf += 1
        else:
            splits[split] = node
            split += 1
            pending[depth], pending[depth + 1] = right[node], left[node]
            depth += 2
    moves, sizes = np.empty((split, 2), np.int64), np.empty(split, np.int64)
    for j in range(split - 1, -1, -1):
        node = splits[j]
        sizes[j] = below[node] = 1 + below[left[node]] + below[right[node]]
        moves[j, 0], moves[j, 1] = leftmost[node], leftmost[right[node]]
    return splits[:split], leaves[:leaf], moves, sizes


@kernel
def _walk(
    x: Tiles,
    features: np.ndarray,
    thresholds: np.ndarray,
    moves: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    first_values: np.ndarray,
    outputs: np.ndarray,
    out: Tiles,
) -> None:
    for tile in range(len(x)):
        first_line = tile * x.shape[1]
        for tree in range(len(outputs)):
            leaf, value = splat(0.0), splat(first_values[tree])
            j, end = np.uint64(starts[tree]), np.uint64(starts[tree + 1])
            while j < end:
                if sizes[j] >= _WORTH_SKIPPING and not any_lane(leaf == moves[j, 0]):
                    j += np.uint64(sizes[j])
                    continue
                moved = (load(x, first_line + features[j]) > thresholds[j]) & (leaf == moves[j, 0])
                leaf, value = where(moved, moves[j, 1], leaf), where(moved, values[j], value)
                j += np.uint64(1)
            line = tile * out.shape[1] + outputs[tree]
            store(out, line, load(out, line) + value)
