import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from odlib.detectors.base import detect
from odlib.detectors.pnn import ShardedPNN, SigmaCurve, class_probabilities, network_rows
from odlib.features.pca import PrincipalComponents
from odlib.features.raw import Raw
from odlib.options import MethodOptions
from odlib.stats.metrics import roc_auc
from tests.paper_parts import clouds, examples_of, trained

KINDS = (False, False, True, True)


def test_only_the_majority_class_is_sharded():
    examples = clouds([100, 300, 12, 1], KINDS)
    examples.y[:5] = -1
    shards = network_rows(examples, 3, seed=0)
    assert [np.bincount(examples.y[rows]).tolist() for rows in shards] == [[95, 100, 12, 1]] * 3
    assert set(np.concatenate(shards)) == set(range(5, 413))


def test_the_ensemble_follows_equations_2_and_7_to_9():
    examples, asked = clouds([100, 300, 12, 6], KINDS), clouds([20] * 4, KINDS, seed=1).x
    detector, _ = trained(ShardedPNN, examples, Raw(), shards=3)
    sigmas = SigmaCurve.measure(examples, seed=0).evenly_spaced(3)
    assert sigmas[1] - sigmas[0] == pytest.approx(sigmas[2] - sigmas[1]) and sigmas[0] < sigmas[2]
    summed = np.zeros((len(asked), 4))
    for rows, sigma in zip(network_rows(examples, 3, seed=0), sigmas, strict=True):
        kernel = np.exp(-cdist(asked, examples.x[rows], "sqeuclidean") / (2 * sigma**2)) / sigma
        summed += np.transpose([kernel[:, examples.y[rows] == k].mean(axis=1) for k in range(4)])
    least = summed.min(axis=1, keepdims=True)
    probabilities = softmax((summed - least) / (summed.max(axis=1, keepdims=True) - least), axis=1)
    np.testing.assert_allclose(class_probabilities(np.log(summed)), probabilities)

    found = detect(detector, Raw(), asked)
    np.testing.assert_allclose(found.score, np.log(summed[:, 2:].max(axis=1) / summed[:, :2].max(axis=1)), atol=1e-4)
    named = np.where(found.score > 0, found.outlier_class, found.normal_class)
    np.testing.assert_array_equal(named, probabilities.argmax(axis=1))


def test_the_plateau_is_the_unbroken_stretch_around_the_best():
    curve = SigmaCurve(np.arange(1.0, 9), np.array([0.9, 0.5, 0.89, 0.895, 0.91, 0.9, 0.7, 0.9]))
    assert curve.plateau == (4, 6)
    assert curve.evenly_spaced(5).tolist() == [4, 4.5, 5, 5.5, 6]
    assert curve.evenly_spaced(1).tolist() == [5]


def test_raw_columns_get_one_network_and_features_get_five():
    examples = clouds([200, 10])
    extractors = Raw(), PrincipalComponents.fit(examples, MethodOptions())
    kept = [np.bincount(trained(ShardedPNN, examples, each)[0].patterns.classes).tolist() for each in extractors]
    assert kept == [[200, 10], [200, 50]]


def test_held_out_rows_are_not_their_own_patterns():
    _, held_out = trained(ShardedPNN, examples := clouds([900, 100], apart=0), Raw(), sigma=0.05, shards=2)
    assert len(held_out.rows) == 1000
    assert roc_auc(examples.is_outlier, held_out.detection.score) < 0.6


def test_identical_rows_and_a_vanishing_sigma_give_finite_scores():
    same = examples_of(np.zeros((30, 2)), np.arange(30) // 27)
    for examples, options in (same, {}), (clouds([50, 5], columns=2), {"sigma": 1e-40}):
        detector, _ = trained(ShardedPNN, examples, Raw(), **options)
        assert np.isfinite(detect(detector, Raw(), np.array([[0, 0], [1e12, -3]])).score).all()
