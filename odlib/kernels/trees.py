"""The one tree walker, for isolation forests, random forests and boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from odlib.kernels.checks import check_array, check_indices, check_starts, check_that
from odlib.kernels.lanes import any_lane, kernel, load, splat, store, where
from odlib.kernels.tiles import Tiles, empty_tiles

_WORTH_SKIPPING = 48  # below this many splits, a mispredicted branch costs more than the subtree
_GROUP = 8  # tiles that take each step together, and so share its branches
# A step is a split, with a bit for each child that is a split too, or the gate before a large left or right child.
_LEFT, _RIGHT, _GATE = 1, 2, 4


@dataclass(frozen=True)
class Tree:
    """A tree in scikit-learn's node arrays, where children follow their parent and `left` is negative at a leaf.

    Rows go left when x[feature] <= threshold.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    values: np.ndarray  # (nodes,) or (nodes, width), read at the leaves
    output: int = 0  # the first output column that the tree adds to


@dataclass(frozen=True)
class Forest:
    """The sum of trees' leaf values.

    A tree is evaluated as the nested expression `right if x > threshold else left`, children first, for whole tiles
    at once: one comparison and one blend a split, and no gather. A gate skips a large subtree that no row reaches.
    """

    steps: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray  # (width, steps, 2): the left and the right child's, where it is a leaf
    gates: np.ndarray  # (steps, 2): a gate's depth, and how many steps it guards
    starts: np.ndarray  # for each tree, its first step; then the number of steps
    outputs: np.ndarray  # for each tree
    depth: int

    @classmethod
    def from_trees(cls, trees: Sequence[Tree]) -> Forest:
        """Trees whose values all have the same width."""
        programs = [_compiled(tree) for tree in trees]
        exact = np.concatenate([program.thresholds for program in programs])
        rounded = exact.astype(np.float32)
        values = np.concatenate([program.values for program in programs])
        return cls(
            steps=np.concatenate([program.steps for program in programs]),
            features=np.concatenate([program.features for program in programs]).astype(np.int32),
            # Rounded down, a threshold sends every float32 the same way as the exact one.
            thresholds=np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            values=np.ascontiguousarray(values.transpose(2, 0, 1), np.float32),
            gates=np.concatenate([program.gates for program in programs]),
            starts=np.cumsum([0, *(len(program.steps) for program in programs)]),
            outputs=np.array([tree.output for tree in trees], np.int32),
            depth=max(program.depth for program in programs),
        )

    def check(self) -> None:
        """The walk must stay inside its tree and its stack, whichever subtrees it skips."""
        check_array(self.steps, np.uint8, None)
        check_array(self.outputs, np.int32, None)
        count = len(self.steps)
        trees = len(self.outputs)
        check_array(self.features, np.int32, count)
        check_array(self.thresholds, np.float32, count)
        check_array(self.values, np.float32, None, count, 2)
        check_array(self.gates, np.int32, count, 2)
        check_starts(self.starts, trees, count)
        check_indices(self.outputs, trees)
        check_indices(self.steps, 2 * _GATE)
        check_that(self.features.min() >= 0 and len(self.values), "a tree reads or writes nowhere")
        check_that(0 <= self.depth <= count, "a forest's depth is out of range")

        # A split of two leaves pushes a value, and one of two subtrees pops one. Each tree ends with one value.
        is_gate = self.steps >= _GATE
        pushes = (self.steps == 0).astype(int) - (self.steps == (_LEFT | _RIGHT))
        tree = np.repeat(np.arange(trees), np.diff(self.starts))
        height = np.cumsum(pushes) - tree
        check_indices(height[~is_gate] - 1, self.depth + 2)
        check_that((height[self.starts[1:] - 1] == 1).all(), "a tree's steps do not end in one value")

        gates = np.flatnonzero(is_gate)
        depths, lengths = self.gates[gates].T
        check_indices(depths, self.depth + 2)
        last_guarded = gates + lengths
        check_indices(last_guarded, count)
        guards_a_subtree = (lengths > 0) & (tree[last_guarded] == tree[gates])
        guards_a_subtree &= (height[last_guarded] == height[gates] + 1) & ~is_gate[last_guarded]
        check_that(guards_a_subtree.all(), "a tree's gate does not guard a subtree")

    @cached_property
    def _widths(self) -> tuple[int, int]:
        return int(self.features.max()) + 1, int(self.outputs.max()) + len(self.values)

    def __call__(self, x: Tiles) -> Tiles:
        reads, writes = self._widths
        if reads > x.shape[1]:
            raise ValueError(f"the forest reads {reads} columns, but the rows have {x.shape[1]}")
        out = empty_tiles(len(x), writes)
        stack, reached = empty_tiles(2, (self.depth + 3) * _GROUP)
        out.fill(0)
        for k, values in enumerate(self.values):
            shape = self.steps, self.features, self.thresholds, self.gates, self.starts
            _walk(x, *shape, values, self.outputs + k, stack, reached, out)
        return out


@dataclass(frozen=True)
class _Program:
    """One tree, with an entry for each step."""

    steps: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray
    gates: np.ndarray
    depth: int


def _compiled(tree: Tree) -> _Program:
    left = tree.left.astype(np.int64)
    right = tree.right.astype(np.int64)
    nodes, steps, gates, depth = _steps(left, right)
    # A tree that is one leaf becomes a split with that leaf on both sides.
    children = np.where(left[nodes, None] < 0, 0, np.column_stack([left[nodes], right[nodes]]))
    values = tree.values.reshape(len(left), -1)[children]
    return _Program(steps, tree.feature[nodes].clip(0), tree.threshold[nodes], values, gates, depth)


@kernel
def _steps(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Each step's node, kind and gate, and the tree's depth. A subtree is its children's steps and then its own."""
    length = np.zeros(len(left), np.int64)  # without the gate before it
    for node in range(len(left) - 1, -1, -1):
        if left[node] >= 0:
            length[node] = 1
            for child in (left[node], right[node]):
                length[node] += length[child] + (length[child] >= _WORTH_SKIPPING)
    count = max(length[0], 1)
    nodes, steps, gates = np.zeros(count, np.int64), np.zeros(count, np.uint8), np.zeros((count, 2), np.int32)
    first, depth = np.zeros(len(left), np.int64), np.zeros(len(left), np.int64)
    for node in range(len(left)):
        if left[node] >= 0:
            j = first[node]
            for child, gate in ((left[node], _GATE | _LEFT), (right[node], _GATE | _RIGHT)):
                if length[child] >= _WORTH_SKIPPING:
                    nodes[j], steps[j], gates[j, 0], gates[j, 1] = node, gate, depth[node], length[child]
                    j += 1
                first[child], depth[child] = j, depth[node] + 1
                j += length[child]
            nodes[j] = node
            steps[j] = _LEFT * (length[left[node]] > 0) + _RIGHT * (length[right[node]] > 0)
    return nodes, steps, gates, int(depth.max())


@kernel
def _walk(
    x: Tiles,
    steps: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    gates: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    outputs: np.ndarray,
    stack: np.ndarray,  # the values of finished subtrees
    reached: np.ndarray,  # by depth: 1 for the rows that reach the subtree being evaluated
    out: Tiles,
) -> None:
    columns = x.shape[1]
    reached[:_GROUP] = 1
    for first in range(0, len(x), _GROUP):
        tiles = min(_GROUP, len(x) - first)
        for tree in range(len(outputs)):
            top, j, end = 0, np.uint64(starts[tree]), np.uint64(starts[tree + 1])
            while j < end:
                step, line, threshold = steps[j], first * columns + features[j], thresholds[j]
                left, right = values[j, 0], values[j, 1]
                # Tests of bits: equalities would compile to a jump table, which processors predict far worse.
                if step & _GATE:
                    side, above, busiest = np.float32(step & _RIGHT > 0), gates[j, 0] * _GROUP, splat(0.0)
                    for t in range(tiles):
                        here = load(reached, above + t) * where(load(x, line + t * columns) > threshold, side, 1 - side)
                        store(reached, above + _GROUP + t, here)
                        busiest += here
                    if not any_lane(busiest > 0.0):
                        top, j = top + _GROUP, j + np.uint64(gates[j, 1])
                elif step & _LEFT:
                    if step & _RIGHT:
                        top -= _GROUP
                        for t in range(tiles):
                            goes_right = load(x, line + t * columns) > threshold
                            later = load(stack, top + _GROUP + t)
                            store(stack, top + t, where(goes_right, later, load(stack, top + t)))
                    else:
                        for t in range(tiles):
                            goes_right = load(x, line + t * columns) > threshold
                            store(stack, top + t, where(goes_right, right, load(stack, top + t)))
                elif step & _RIGHT:
                    for t in range(tiles):
                        goes_right = load(x, line + t * columns) > threshold
                        store(stack, top + t, where(goes_right, load(stack, top + t), left))
                else:
                    top += _GROUP
                    for t in range(tiles):
                        store(stack, top + t, where(load(x, line + t * columns) > threshold, right, left))
                j += np.uint64(1)
            for t in range(tiles):
                line = (first + t) * out.shape[1] + outputs[tree]
                store(out, line, load(out, line) + load(stack, top + t))
