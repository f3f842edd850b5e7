import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.detectors.base import Detection, HeldOut
from odlib.model.decision import Decision
from odlib.options import FitOptions, ThresholdOptions
from odlib.stats.calibration import Calibration
from odlib.stats.thresholds import ScoreQuantiles, best_f_threshold
from tests.paper_parts import examples_of


def scores(normals, outliers, seed):
    y = np.repeat([0, 1], [normals, outliers])
    return np.random.default_rng(seed).normal(size=len(y)) + 3 * y, y


def verdict(decision, score):
    return decision(Detection(score, np.zeros(len(score), int), np.ones(len(score), int)), np.zeros(len(score)))


@pytest.fixture(scope="module")
def decision():
    """For a table with 1% outliers, from a sample with 9%, of whose normal rows only half were held out."""
    score, y = scores(20_000, 2000, 0)
    examples, rows = examples_of(score[:, None], y, weights=np.where(y, 1, 9.9)), np.arange(10_000, 22_000)
    options = FitOptions(method="pnn", label="label")
    return Decision.fit(HeldOut(rows, Detection(score[rows])), np.zeros(len(rows)), examples, options)


def test_probability_is_calibrated_to_the_table_not_the_sample(decision):
    score, y = scores(198_000, 2000, 1)
    probability, exact = verdict(decision, score).probability, 1 / (1 + 99 * np.exp(4.5 - 3 * score))
    assert probability.mean() == pytest.approx(0.01, rel=0.1)
    assert np.mean((probability - y) ** 2) < 1.03 * np.mean((exact - y) ** 2)


def test_the_default_threshold_has_about_the_best_f_score(decision):
    score, y = scores(198_000, 2000, 1)

    def f_score(flagged):
        return 2 * y[flagged].sum() / (flagged.sum() + y.sum())

    found = verdict(decision, score)
    assert f_score(found.is_outlier) > max(f_score(score > cut) for cut in np.arange(1, 5, 0.05)) - 0.01
    assert np.array_equal(found.kind, found.is_outlier)


def test_another_threshold_needs_no_training(decision):
    score, y = scores(198_000, 2000, 1)
    by_rate, by_share = (decision.retuned(ThresholdOptions(**{name: 0.02})) for name in ThresholdOptions.model_fields)
    assert verdict(by_rate, score).is_outlier[y == 0].mean() == pytest.approx(0.02, rel=0.15)
    assert verdict(by_share, score).is_outlier.mean() == pytest.approx(0.02, rel=0.15)
    assert decision.retuned(ThresholdOptions()) is decision


@given(st.lists(st.integers(0, 20), min_size=1, max_size=60), st.floats(0.001, 0.999))
def test_a_share_is_never_exceeded_and_no_lower_threshold_keeps_to_it(values, share):
    score = np.array(values, float)
    threshold = ScoreQuantiles.fit(score, np.ones(len(score))).threshold(share)
    assert np.mean(score > threshold) <= share + 1e-8
    assert np.mean(score >= threshold) > share


def test_separate_classes_are_cut_halfway_and_not_called_certain():
    score, is_outlier = np.array([0.0, 1, 2, 8, 9]), np.arange(5) > 2
    assert best_f_threshold(score, is_outlier * 1.0, np.ones(5)) == 5
    assert 0.5 < Calibration.fit(score, is_outlier, np.ones(5))(score)[-1] < 0.95


@given(st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=20))
def test_probability_stays_in_range_and_never_falls(decision, values):
    probability = decision.calibration(np.sort(values))
    assert probability.min() >= 0 and probability.max() <= 1 and np.diff(probability).min() > -1e-6
