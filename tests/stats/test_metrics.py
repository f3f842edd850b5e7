import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from benchmarks import published
from odlib.stats.metrics import ClassMeasures, FlagMeasures, average_precision, confusion, roc_auc
from odlib.stats.significance import critical_p, holm, paired_tests


@pytest.mark.parametrize(
    ("method", "f_score", "g_mean"), [("sae-pnn", 0.6400, 0.6414), ("pnn", 0.6068, 0.6107), ("knn", 0.3897, 0.3922)]
)
def test_the_papers_confusion_matrices_give_its_f_score_and_g_mean(method, f_score, g_mean):
    measures = ClassMeasures.from_confusion(np.array(published.TABLE_6[method]))
    assert (round(measures.f_score, 4), round(measures.g_mean, 4)) == (f_score, g_mean)


def test_the_papers_table_5_gives_its_tables_8_to_10():
    by_method = np.transpose([rows[0] for rows in published.TABLE_5.values()])
    tests = paired_tests(dict(zip(published.SINGLE_KIND_METHODS, by_method, strict=True)))
    assert [round(test.t, 2) for test in tests] == list(published.TABLE_8)
    assert [test.p for test in tests] == pytest.approx(published.TABLE_9, abs=1e-6)
    assert tuple(test.significant for test in tests) == published.TABLE_10
    assert critical_p(15) == pytest.approx(0.024710429)
    assert [(test.first, test.second) for test in tests if test.significant_holm] == [("sae-pnn", "pnn")]


def test_holm_never_lets_a_larger_p_pass_before_a_smaller_one():
    assert holm(np.array([0.04, 0.01, 0.011, 0.9])) == pytest.approx([0.08, 0.04, 0.04, 0.9])


def test_t_tests_of_equal_methods_and_of_too_few_tables():
    (test,) = paired_tests({"a": [0.5, 0.7, np.nan], "b": [0.5, 0.7, 0.1]})
    assert (test.tables, test.t, test.p, test.significant) == (2, 0, 0.5, False)
    assert paired_tests({"a": [0.5], "b": [0.7]}) == paired_tests({"a": [0.5, 0.6]}) == []


@given(st.integers(2, 200), st.integers(0, 99))
def test_weighted_measures_equal_scikit_learns(rows, seed):
    rng = np.random.default_rng(seed)
    truth, weights = np.append([True, False], rng.random(rows - 2) < 0.2), rng.uniform(0.1, 5, rows)
    score = (rng.normal(size=rows) + truth).round(1)
    flags = FlagMeasures.from_flags(truth, score > 0.5, weights)
    ours = roc_auc(truth, score, weights), average_precision(truth, score, weights)
    theirs = (f(truth, score, sample_weight=weights) for f in (metrics.roc_auc_score, metrics.average_precision_score))
    assert ours == pytest.approx(tuple(theirs))
    assert (flags.precision, flags.recall, flags.f1) == pytest.approx(
        metrics.precision_recall_fscore_support(
            truth, score > 0.5, average="binary", sample_weight=weights, zero_division=0
        )[:3]
    )
    assert flags.accuracy == pytest.approx(metrics.accuracy_score(truth, score > 0.5, sample_weight=weights))
    assert flags.balanced_accuracy == pytest.approx(metrics.roc_auc_score(truth, score > 0.5, sample_weight=weights))


def test_the_detection_rate_is_equation_12():
    truth, flagged = np.arange(110) < 10, np.isin(np.arange(110), [*range(8), *range(20, 25)])
    assert confusion(truth, flagged, 2).tolist() == [[95, 5], [2, 8]]
    assert FlagMeasures.from_flags(truth, flagged).detection_rate == pytest.approx(0.95 * 0.8)


@pytest.mark.parametrize("rows", [0, 5])
def test_without_outliers_ranking_measures_are_undefined(rows):
    truth, score = np.zeros(rows, bool), np.arange(rows, dtype=float)
    assert np.isnan(
        [roc_auc(truth, score), average_precision(truth, score), FlagMeasures.from_flags(truth, truth).recall]
    ).all()
