"""Growing oblivious trees by gradient boosting, on histograms of binned columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from odlib.kernels.lanes import kernel
from odlib.kernels.oblivious import DEPTH, LEAVES, ObliviousForest

_BINS = 64

# From the rows' present sums to each row's gradient and hessian of the loss.
Derivatives = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Boosting:
    trees: int
    rate: float
    tried_columns: int  # drawn anew for each tree, with a bias to those that tell much by themselves
    penalty: float = 3.0  # on a leaf's squared value

    def fit(self, x: np.ndarray, derivatives: Derivatives, rng: np.random.Generator) -> ObliviousForest:
        """Trees for a (rows, columns) float32 matrix. The sums start at 0."""
        columns = np.ascontiguousarray(x.T)
        edges = np.array([_edges(column) for column in columns])
        bins = _binned(columns, edges)
        features = np.empty((self.trees, DEPTH), np.int32)
        cuts = np.empty((self.trees, DEPTH), np.int32)
        values = np.empty((self.trees, LEAVES), np.float32)
        sums = np.zeros(len(x), np.float32)
        chances = _chances(bins, *derivatives(sums), self.penalty)
        for tree in range(self.trees):
            tried = rng.choice(len(columns), min(self.tried_columns, len(columns)), replace=False, p=chances)
            gradients, hessians = derivatives(sums)
            leaves = _split(bins, tried, gradients, hessians, self.penalty, features[tree], cuts[tree])
            steps = np.bincount(leaves, gradients, LEAVES) / (np.bincount(leaves, hessians, LEAVES) + self.penalty)
            values[tree] = -self.rate * steps
            sums += values[tree][leaves]
        return ObliviousForest(features, edges[features, cuts], values)


def _edges(column: np.ndarray) -> np.ndarray:
    """Where a column may be split: between neighbouring values, at quantiles that lie closer in the tails."""
    ordered = np.sort(column)
    last = len(ordered) - 1
    shares = (1 - np.cos(np.linspace(0, np.pi, _BINS + 1)[1:-1])) / 2
    below = ordered[(shares * last).astype(int)]
    above = ordered[np.searchsorted(ordered, below, "right").clip(max=last)]
    return (below + above) / 2


def _chances(bins: np.ndarray, gradients: np.ndarray, hessians: np.ndarray, penalty: float) -> np.ndarray:
    """For each column: half by the gain of its best single split, and half equal, since some tell only in company."""
    gains = np.zeros((len(bins), _BINS - 1), np.float32)
    for own, by_cut in zip(bins, gains, strict=True):
        histogram = np.bincount(own, gradients, _BINS) + 1j * np.bincount(own, hessians, _BINS)
        _add_gains(histogram.astype(np.complex64), np.float32(penalty), by_cut)
    best = gains.max(axis=1).astype(np.float64) - gains.min()
    weights = best + (best.mean() or 1)
    return weights / weights.sum()


@kernel
def _binned(columns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each value, the number of its column's edges that lie below it."""
    bins = np.zeros(columns.shape, np.uint8)
    for column in range(len(columns)):
        values, counts = columns[column], bins[column]
        for edge in edges[column]:
            for row in range(len(values)):
                counts[row] += values[row] > edge
    return bins


@kernel
def _split(
    bins: np.ndarray,
    tried: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    penalty: float,
    features: np.ndarray,
    cuts: np.ndarray,
) -> np.ndarray:
    """Fills in one tree's features, and for each the last bin on the low side. Gives each row's leaf."""
    rows = bins.shape[1]
    leaves = np.zeros(rows, np.uint8)
    # A row's gradient and hessian travel as one complex number, so that one addition serves both.
    pairs = (gradients + np.complex64(1j) * hessians).astype(np.complex64)
    histogram = np.empty(LEAVES // 2 * _BINS, np.complex64)
    gains = np.empty(_BINS - 1, np.float32)
    for level in range(DEPTH):
        best = np.float32(-1)
        for column in tried:
            histogram[: _BINS << level] = 0
            own = bins[column]
            for row in range(rows):
                histogram[np.uint32(leaves[row] * _BINS + own[row])] += pairs[row]
            gains[:] = 0
            for leaf in range(1 << level):
                _add_gains(histogram[leaf * _BINS : (leaf + 1) * _BINS], np.float32(penalty), gains)
            if gains.max() > best:
                best, features[level], cuts[level] = gains.max(), column, gains.argmax()
        own, cut = bins[features[level]], cuts[level]
        for row in range(rows):
            leaves[row] |= (own[row] > cut) << level
    return leaves


@kernel
def _add_gains(histogram: np.ndarray, penalty: float, gains: np.ndarray) -> None:
    """For each cut, how far the loss falls when both sides of one leaf take their best values."""
    for cut in range(1, _BINS):
        histogram[cut] += histogram[cut - 1]
    whole = histogram[-1]
    for cut in range(_BINS - 1):
        low = histogram[cut]
        high = whole - low
        gains[cut] += low.real**2 / (low.imag + penalty) + high.real**2 / (high.imag + penalty)
