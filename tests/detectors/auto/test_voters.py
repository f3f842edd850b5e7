"""The members' parts, each against scikit-learn or a float64 twin."""

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.ensemble import ExtraTreesClassifier

from odlib.detectors.auto.encoder import Encoder
from odlib.detectors.auto.folds import MemberPlan
from odlib.detectors.auto.voters.base import MemberData
from odlib.detectors.auto.voters.boosted_trees import BoostedTrees
from odlib.detectors.auto.voters.pnn import CondensedPNN
from odlib.detectors.auto.voters.random_trees import RandomTrees
from odlib.kernels.density import Patterns
from odlib.kernels.tiles import apply, to_tiles
from odlib.options import MethodOptions
from tests.paper_parts import clouds, examples_of


def member_data(examples):
    known = [np.flatnonzero(examples.y == k) for k in range(len(examples.outlier))]
    plan = MemberPlan(0, known, np.empty(0, int), kept=True)
    return MemberData(examples, plan, Encoder(()), MethodOptions(), np.random.default_rng(0))


def vote_of(voter, x):
    tiles = to_tiles(x)
    return voter(tiles, tiles)


def test_an_encoder_starts_with_asinh():
    x = np.random.default_rng(0).standard_cauchy((100, 3)).astype(np.float32) ** 3
    np.testing.assert_allclose(apply(Encoder(()), x), np.arcsinh(x.astype(float)), atol=1e-5)


def test_a_networks_vote_is_the_bent_log_ratio_of_its_sides():
    rng, outlier = np.random.default_rng(0), np.array([False, True, True, False])
    centres, classes, code = rng.normal(size=(20, 3)), np.arange(20) % 4, 3 * rng.normal(size=(64, 3))
    found = vote_of(CondensedPNN(Patterns.from_arrays(centres, 0.0, 0.8, classes, 4), outlier), code)
    vote, shares = found.score, found.class_support / 0.4
    kernels = -np.square(code[:, None] - centres).sum(axis=2) / (2 * 0.8**2)
    normal, outlying = (logsumexp(kernels[:, side[classes]], axis=1) for side in (~outlier, outlier))
    np.testing.assert_allclose(vote, 6 * np.arcsinh((outlying - normal) / 6), atol=1e-3)
    np.testing.assert_allclose(shares[2], np.exp(logsumexp(kernels[:, classes == 2], axis=1) - outlying), atol=1e-3)


def test_random_trees_match_scikit_learn():
    data, new = member_data(clouds([200, 60, 30], [False, True, True], apart=1)), clouds([128], [False], seed=1).x
    settings = {"criterion": "entropy", "max_features": 0.4, "max_leaf_nodes": 2048}
    theirs = ExtraTreesClassifier(48, random_state=data.tree_data.seed, **settings)
    wanted = theirs.fit(data.examples.x, data.examples.y).predict_proba(new)
    np.testing.assert_allclose(vote_of(RandomTrees.fit(data), new).class_support.T, wanted, atol=1e-6)


def test_boosted_trees_match_scikit_learn(monkeypatch):
    """They are copied from its private `_predictors`, so this fails if that changes in name or meaning."""
    from sklearn.ensemble import HistGradientBoostingClassifier as Booster

    fit, margins = Booster.fit, []
    monkeypatch.setattr(Booster, "fit", lambda self, x, y: margins.append(fit(self, x, y).decision_function(x)))
    examples = clouds([900, 100], apart=1)
    ours = vote_of(BoostedTrees.fit(member_data(examples)), examples.x).score[:1000]
    assert np.ptp(ours - margins[0]) < 1e-4


def test_boosted_trees_can_split_inside_a_tail():
    x = np.sort(np.random.default_rng(0).lognormal(size=(20_000, 1)), axis=0).astype(np.float32)
    is_outlier = np.arange(20_000) >= 19_988
    margin = vote_of(BoostedTrees.fit(member_data(examples_of(x, is_outlier * 1))), x).score[:20_000]
    assert np.sum(margin >= np.median(margin[is_outlier])) <= 16


def test_a_wide_table_is_narrowed_to_its_telling_columns():
    examples = clouds([500, 40], columns=200)
    columns = member_data(examples_of(examples.x[:, ::-1], examples.y)).tree_data.columns
    assert len(columns) == 32 and {198, 199} <= set(columns)


@pytest.mark.parametrize("sizes", [[200_000, 150_000, 1], [200_000, 40, 1]])
def test_trees_learn_from_a_bounded_sample_that_keeps_small_kinds(sizes):
    kept = np.bincount(member_data(clouds(sizes, [False, True, True])).tree_data.examples.y)
    assert kept.sum() <= 151_000 and kept[1] >= 40 and kept[2] == 1
