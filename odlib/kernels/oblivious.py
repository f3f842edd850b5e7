"""Oblivious trees: all nodes of a level ask the same question, so the answers are the bits of the leaf's number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from odlib.kernels.checks import check_array, check_that
from odlib.kernels.instructions import pick
from odlib.kernels.lanes import kernel, load, prefetch, splat, store
from odlib.kernels.tiles import Tiles, empty_tiles

DEPTH = 5
LEAVES = 2**DEPTH


@dataclass(frozen=True)
class ObliviousForest:
    """The sum of the trees' leaf values. Bit n of a leaf's number says whether x[features[n]] > thresholds[n]."""

    features: np.ndarray  # (trees, DEPTH), int32
    thresholds: np.ndarray  # (trees, DEPTH), float32
    values: np.ndarray  # (trees, LEAVES), float32

    def check(self) -> None:
        check_array(self.features, np.int32, None, DEPTH)
        check_array(self.thresholds, np.float32, len(self.features), DEPTH)
        check_array(self.values, np.float32, len(self.features), LEAVES)
        check_that(len(self.features) and self.features.min() >= 0, "a tree reads nowhere")

    @cached_property
    def _reads(self) -> int:
        return int(self.features.max()) + 1

    @cached_property
    def _fetched(self) -> np.ndarray:
        """For each tree, a column of the next tile to fetch meanwhile: the processor cannot foresee their order."""
        return np.resize(np.unique(self.features), len(self.features))

    def __call__(self, x: Tiles) -> Tiles:
        if self._reads > x.shape[1]:
            raise ValueError(f"the forest reads {self._reads} columns, but the rows have {x.shape[1]}")
        out = empty_tiles(len(x), 1)
        _sum_leaves(x, self.features, self.thresholds, self.values, self._fetched, out)
        return out


@kernel
def _sum_leaves(
    x: Tiles, features: np.ndarray, thresholds: np.ndarray, values: np.ndarray, fetched: np.ndarray, out: Tiles
) -> None:
    for tile in range(len(x)):
        first, total = tile * x.shape[1], splat(0.0)
        for tree in range(len(values)):
            prefetch(x, first + x.shape[1] + fetched[tree])
            bits = (
                load(x, first + features[tree, 0]) > thresholds[tree, 0],
                load(x, first + features[tree, 1]) > thresholds[tree, 1],
                load(x, first + features[tree, 2]) > thresholds[tree, 2],
                load(x, first + features[tree, 3]) > thresholds[tree, 3],
                load(x, first + features[tree, 4]) > thresholds[tree, 4],
            )
            total += pick(values, tree * LEAVES, bits)
        store(out, tile, total)
