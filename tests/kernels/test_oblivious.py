import numpy as np
import pytest

from odlib.kernels.oblivious import DEPTH, LEAVES, ObliviousForest
from odlib.kernels.oblivious_boosting import Boosting
from odlib.kernels.tiles import apply


def plain_sum(forest, x):
    leaves = (x[:, forest.features] > forest.thresholds) @ 2 ** np.arange(DEPTH)
    return forest.values[np.arange(len(forest.values)), leaves].sum(axis=1, dtype=np.float64)


def test_the_kernel_sums_each_trees_leaf():
    rng = np.random.default_rng(0)
    for trees, columns, rows in (1, 1, 1), (3, 7, 65), (40, 12, 500):
        x = rng.integers(-3, 4, (rows, columns)).astype(np.float32)
        features = rng.integers(columns, size=(trees, DEPTH), dtype=np.int32)
        thresholds = rng.integers(-2, 3, (trees, DEPTH)).astype(np.float32)
        forest = ObliviousForest(features, thresholds, rng.standard_normal((trees, LEAVES), np.float32))
        np.testing.assert_allclose(apply(forest, x)[:, 0], plain_sum(forest, x), atol=1e-5)
    with pytest.raises(ValueError, match="reads 12 columns"):
        apply(forest, x[:, :11])


def test_each_level_takes_the_split_that_lowers_the_loss_most():
    rng = np.random.default_rng(1)
    x = rng.integers(6, size=(900, 4)).astype(np.float32)
    gradients, hessians = rng.standard_normal(900, np.float32), rng.random(900, np.float32)
    forest = Boosting(1, 0.5, 4, penalty=2).fit(x, lambda sums: (gradients, hessians), rng)

    def totals(leaves):
        return np.bincount(leaves, gradients, LEAVES), np.bincount(leaves, hessians, LEAVES) + 2

    def gain(leaves):
        gradient, hessian = totals(leaves)
        return np.sum(gradient**2 / hessian)

    leaves = np.zeros(900, int)
    for level, (feature, threshold) in enumerate(zip(forest.features[0], forest.thresholds[0], strict=True)):
        best = max(gain(leaves + (column > cut) * 2**level) for column in x.T for cut in range(6))
        leaves += (x[:, feature] > threshold) * 2**level
        assert gain(leaves) == pytest.approx(best, rel=1e-4)
    np.testing.assert_allclose(forest.values[0], -0.5 * np.divide(*totals(leaves)), atol=1e-6)


def test_boosting_follows_an_interaction_on_new_rows():
    rng = np.random.default_rng(2)
    x = rng.standard_normal((6000, 5), np.float32)
    x[:, 4] = 7
    y = np.sin(x[:, 0]) * x[:, 1] + x[:, 2]
    forest = Boosting(80, 0.3, 4).fit(x[:5000], lambda sums: (sums - y[:5000], np.ones_like(sums)), rng)
    assert np.std(apply(forest, x[5000:])[:, 0] - y[5000:]) < 0.2 * np.std(y)
