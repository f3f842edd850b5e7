import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.datasets import make_classification
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from odlib.estimators.networks import PNN, PNNEnsemble
from odlib.estimators.reducers import HybridReducer, StackedAutoencoder


@pytest.fixture(scope="module")
def table():
    return make_classification(600, 6, n_informative=3, weights=[0.92], class_sep=2.5, flip_y=0, random_state=1)


@parametrize_with_checks([PNN(), PNN(sigma=0.3), PNNEnsemble(), StackedAutoencoder(), HybridReducer()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1.7e9, 1), (0, 1e-30), (0, 1e20)])
def test_decision_function_is_the_log_density_ratio(table, offset, unit):
    X, y = table
    asked = np.concatenate([X[:40] + 0.1, X[:5] * 50])
    logs = [logsumexp(-cdist(asked, X[y == k], "sqeuclidean") / 0.18, axis=1, b=1 / (y == k).sum()) for k in (0, 1)]
    fitted = PNN(sigma=0.3 * unit).fit(X * unit + offset, y)
    np.testing.assert_allclose(fitted.decision_function(asked * unit + offset), logs[1] - logs[0], rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(fitted.log_density(asked * unit + offset)[:, 0], logs[0] - np.log(0.3 * unit), rtol=1e-4)


def test_ensemble_gives_the_papers_two_probabilities(table):
    fitted = PNNEnsemble(4).fit(*table)
    assert set(fitted.predict_proba(table[0]).round(3).ravel()) == {0.269, 0.731}
    assert len(fitted.sigmas_) == 4


def test_grid_search_over_a_pipeline(table):
    pipeline = make_pipeline(StackedAutoencoder(epochs=30), PNNEnsemble())
    grid = {"stackedautoencoder__dimension": np.array([1, 4]), "pnnensemble__shards": [1, 3]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3, error_score="raise").fit(*table)
    assert search.best_params_["stackedautoencoder__dimension"] == 4
    assert search.best_score_ > 0.9


def test_hybrid_reducer_feeds_an_isolation_forest():
    X = np.random.default_rng(0).normal(size=(400, 8))
    X[:12] += 5
    pipeline = make_pipeline(HybridReducer(3), IsolationForest(random_state=0)).fit(X)
    assert roc_auc_score(np.arange(400) < 12, -pipeline.score_samples(X)) > 0.9
    assert list(pipeline[0].get_feature_names_out()) == ["hybridreducer0", "hybridreducer1", "hybridreducer2"]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (PNN(sigma=0), "'sigma' cannot be 0"),
        (PNNEnsemble(0), "'shards' cannot be 0"),
        (StackedAutoencoder(activation="gelu"), "'activation' cannot be 'gelu'"),
        (HybridReducer(7), "7 dimensions from 6"),
        (HybridReducer(pca_weight=0, ae_weight=0), "both 0"),
    ],
)
def test_a_bad_parameter_is_named(table, estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*table)
