from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import odlib
from odlib.features.combinations import Combinations
from odlib.features.context import EncodingContext
from odlib.features.level_effects import LevelEffects, Term
from odlib.stats.metrics import roc_auc
from odlib.stats.splitters import StratifiedFolds


def requests(seed, rows=2500):
    """Each role is denied one resource, so neither column alone says anything. Resources are integer codes."""
    random = np.random.default_rng(seed)
    role, resource, site = random.integers(15, size=(3, rows))
    codes = np.random.default_rng(0).choice(90_000, 15, replace=False)
    columns = {"role": [chr(65 + n) for n in role], "resource": codes[resource], "site": [chr(97 + n) for n in site]}
    return pd.DataFrame({**columns, "denied": role == resource})


def context_for(targets):
    splits = StratifiedFolds().cross_fitting(targets.astype(int), 5, 0)
    return EncodingContext("robust", np.ones(len(targets), bool), targets=targets.astype(float), cross_fitting=splits)


@pytest.fixture(scope="module")
def trained():
    return odlib.fit(requests(0), label="denied")


def test_a_pair_that_decides_the_label_is_found_and_named(trained):
    tonight = requests(1)
    assert [pair.columns for pair in trained.fitted.encoding.combinations.pairs] == [("resource", "role")]
    assert average_precision_score(tonight.denied, trained.score(tonight).score) > 0.99
    denied = tonight[tonight.denied]
    reasons = trained.explain(denied).loc[denied.index]
    assert set(reasons.reason_1) == {"resource with role"}
    assert list(reasons.reason_1_value) == [f"{row.resource} with {row.role}" for row in denied.itertuples()]


def test_a_score_depends_on_neither_the_batch_nor_the_stored_type(trained, tmp_path):
    tonight = requests(1, 200)
    tonight.loc[:5, "resource"] = 7
    tonight.loc[3:9, "role"] = "unseen"
    expected = trained.score(tonight).score
    assert expected.notna().all()
    trained.save(tmp_path)
    for kind in str, np.float32:
        assert odlib.load(tmp_path).score(tonight[::-3].astype({"resource": kind})).score.equals(expected[::-3])


def test_no_pair_is_kept_where_the_levels_act_apart():
    random = np.random.default_rng(0)
    codes = dict(zip("abcdef", random.integers(30, size=(6, 5000)), strict=True))
    log_odds = sum(random.normal(0, 0.5, 30)[each] for each in codes.values())
    assert Combinations.fit(codes, context_for(log_odds + random.logistic(size=5000) > 3)) is None


def test_a_training_row_does_not_see_its_own_label():
    random = np.random.default_rng(0)
    first, second = random.integers(25, size=(2, 6000))
    by_chance = random.random(6000) < 0.05
    _, by_row = Combinations.fit({"a": first, "b": second}, context_for((first == second) | by_chance))
    assert roc_auc(by_chance[first != second], by_row[0, first != second]) < 0.55


def test_effects_are_those_of_a_penalised_logistic_regression():
    random = np.random.default_rng(0)
    keys = random.integers(20, size=(2, 2000))
    targets = (random.normal(size=20)[keys[0]] + random.logistic(size=2000) > 2).astype(float)
    terms = [Term.from_keys(each, np.zeros(2000, bool)) for each in keys]
    model = LevelEffects.fit(terms, targets, np.arange(2000))
    log_odds = model.usual + model.offset + model.effects[0][keys[0]] + model.effects[1][keys[1]]
    indicators = np.hstack(np.eye(20)[keys])
    expected = LogisticRegression(alpha=3).fit(indicators, targets).decision_function(indicators)
    np.testing.assert_allclose(log_odds, expected, atol=0.05)


def test_a_damaged_combination_is_refused(trained):
    combined = trained.fitted.encoding.combinations
    with pytest.raises(ValueError, match="no effects of its own"):
        replace(combined, singles=()).check()
    with pytest.raises(ValueError, match="shape"):
        replace(combined.pairs[0], keys=combined.pairs[0].keys[1:]).check()
