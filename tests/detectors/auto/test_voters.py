"""The members' parts, each against scikit-learn or a float64 twin."""

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.ensemble import ExtraTreesClassifier

from odlib.detectors.auto import voters
from odlib.detectors.auto.encoder import Encoder
from odlib.detectors.auto.network import Network
from odlib.kernels.density import Patterns
from odlib.kernels.tiles import apply, to_tiles
from tests.paper_parts import clouds


def boosted(x, is_outlier, columns):
    return sum(apply(forest, x)[:, 0] for forest in voters.boosted_trees(x, columns, is_outlier, 0))


def test_an_encoder_starts_with_asinh():
    x = np.random.default_rng(0).standard_cauchy((100, 3)).astype(np.float32) ** 3
    np.testing.assert_allclose(apply(Encoder(()), x), np.arcsinh(x.astype(float)), atol=1e-5)


def test_a_networks_vote_is_the_bent_log_ratio_of_its_sides():
    rng, outlier = np.random.default_rng(0), np.array([False, True, True, False])
    centres, classes, code = rng.normal(size=(20, 3)), np.arange(20) % 4, 3 * rng.normal(size=(64, 3))
    vote, shares = Network(Patterns.from_arrays(centres, 0.0, 0.8, classes, 4), outlier)(to_tiles(code))
    kernels = -np.square(code[:, None] - centres).sum(axis=2) / (2 * 0.8**2)
    normal, outlying = (logsumexp(kernels[:, side[classes]], axis=1) for side in (~outlier, outlier))
    np.testing.assert_allclose(vote, 6 * np.arcsinh((outlying - normal) / 6), atol=1e-3)
    np.testing.assert_allclose(shares[2], np.exp(logsumexp(kernels[:, classes == 2], axis=1) - outlying), atol=1e-3)


def test_random_trees_match_scikit_learn():
    examples, new = clouds([200, 60, 30], [False, True, True], apart=1), clouds([128], [False], seed=1).x
    columns = np.array([0, 2, 4])
    theirs = ExtraTreesClassifier(48, criterion="entropy", max_features=0.4, max_leaf_nodes=2048, random_state=5)
    wanted = theirs.fit(examples.x[:, columns], examples.y).predict_proba(new[:, columns])
    ours = voters.RandomTrees.grow(examples.x, columns, examples.y, 5)
    np.testing.assert_allclose(ours(to_tiles(new)).T, wanted, atol=1e-6)
    assert np.all(voters.RandomTrees.abstaining()(to_tiles(new)) == 0.5)


def test_boosted_trees_match_scikit_learn(monkeypatch):
    from sklearn.ensemble import HistGradientBoostingClassifier as Booster

    fit, margins = Booster.fit, []
    monkeypatch.setattr(Booster, "fit", lambda self, x, y: margins.append(fit(self, x, y).decision_function(x)))
    examples = clouds([900, 100], apart=1)
    ours = boosted(examples.x, examples.is_outlier, np.array([1, 2, 3]))
    assert np.ptp(ours - margins[0]) < 1e-4


def test_boosted_trees_can_split_inside_a_tail():
    x = np.sort(np.random.default_rng(0).lognormal(size=(20_000, 1)), axis=0).astype(np.float32)
    is_outlier = np.arange(20_000) >= 19_988
    margin = boosted(x, is_outlier, np.arange(1))
    assert np.sum(margin >= np.median(margin[is_outlier])) <= 16


def test_a_wide_table_is_narrowed_to_its_telling_columns():
    examples = clouds([500, 40], columns=200)
    columns = voters.telling_columns(examples.x[:, ::-1], examples.is_outlier, 0)
    assert len(columns) == 32 and {198, 199} <= set(columns)


@pytest.mark.parametrize("sizes", [[200_000, 150_000, 1], [200_000, 40, 1]])
def test_trees_learn_from_a_bounded_sample_that_keeps_small_kinds(sizes):
    examples = clouds(sizes, [False, True, True])
    known = [np.flatnonzero(examples.y == k) for k in range(3)]
    kept = np.bincount(examples.y[voters.tree_rows(examples, known, np.random.default_rng(0))])
    assert kept.sum() <= 151_000 and kept[1] >= 40 and kept[2] == 1
