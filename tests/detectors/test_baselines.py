import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.neighbors import KNeighborsClassifier

from odlib.detectors.base import detect
from odlib.detectors.iforest import IsolationForest
from odlib.detectors.knn import NearestNeighbours
from odlib.detectors.pnn import ShardedPNN
from odlib.detectors.rf import RandomForest, copied_trees
from odlib.features.raw import Raw
from odlib.kernels.tiles import to_tiles
from odlib.kernels.trees import Forest
from odlib.stats.metrics import roc_auc
from tests.paper_parts import clouds, trained

quick = settings(max_examples=12)


def tied_rows(rows, columns, seed):
    return np.random.default_rng(seed).normal(size=(rows, columns)).round(1).astype(np.float32)


@quick
@given(st.integers(2, 600), st.integers(1, 12), st.integers(0, 99))
def test_isolation_scores_equal_scikit_learns(rows, columns, seed):
    x = tied_rows(rows, columns, seed)
    asked = np.concatenate([x, 3 * x])
    expected = -ensemble.IsolationForest(n_estimators=30, random_state=seed).fit(x).score_samples(asked)
    ours = IsolationForest.grow(x, seed, trees=30).score(to_tiles(asked))
    np.testing.assert_allclose(ours[: len(asked)], expected, atol=1e-6)


@quick
@given(st.integers(10, 600), st.integers(1, 12), st.integers(0, 99))
def test_random_forest_probabilities_equal_scikit_learns(rows, columns, seed):
    x, asked = tied_rows(rows, columns, seed), tied_rows(200, columns, seed + 1)
    fitted = ensemble.RandomForestClassifier(20, random_state=seed).fit(x, np.arange(rows) % 3)
    ours = RandomForest(Forest.from_trees(copied_trees(fitted)), np.array([False, True, True])).probabilities(
        to_tiles(asked)
    )
    np.testing.assert_allclose(ours[:200], fitted.predict_proba(asked), atol=1e-6)


@pytest.mark.parametrize("k", [1, 5, 35])
def test_neighbours_vote_as_scikit_learns_do(k):
    examples, asked = clouds([400, 60], apart=1.5), clouds([150, 150], apart=1.5, seed=1).x
    detector, _ = trained(NearestNeighbours, examples, Raw(), neighbours=k)
    shares = KNeighborsClassifier(k).fit(examples.x, examples.y).predict_proba(asked)
    np.testing.assert_array_equal(detect(detector, Raw(), asked).score.round(), (k * np.diff(shares)[:, 0]).round())


def test_cross_validation_takes_more_neighbours_for_noisy_labels():
    examples = clouds([400, 400], apart=1)
    assert trained(NearestNeighbours, examples, Raw())[0].k > 5


@pytest.mark.parametrize("detector", [NearestNeighbours, RandomForest])
def test_held_out_output_has_not_seen_its_labels(detector):
    _, held_out = trained(detector, examples := clouds([500, 100], apart=0), Raw(), trees=30)
    assert roc_auc(examples.is_outlier[held_out.rows], held_out.detection.score) < 0.6


@pytest.mark.parametrize("detector", [ShardedPNN, NearestNeighbours, RandomForest])
@pytest.mark.parametrize("sizes", [(1, 1), (40, 1), (2, 2)])
def test_classes_of_one_row_train(detector, sizes):
    fitted, held_out = trained(detector, examples := clouds(sizes, apart=30), Raw())
    assert np.isfinite(held_out.detection.score).all()
    assert (detect(fitted, Raw(), examples.x).score > 0).tolist() == examples.is_outlier.tolist()


def test_isolation_forest_keeps_the_given_threshold_and_names_the_commonest_classes():
    examples = clouds([50, 200, 3, 9], (False, False, True, True))
    _, held_out = trained(IsolationForest, examples, Raw(), score_threshold=0.6, trees=10)
    assert held_out.threshold == 0.6
    assert (set(held_out.detection.normal_class), set(held_out.detection.outlier_class)) == ({1}, {3})
