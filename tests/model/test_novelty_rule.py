import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.detectors.novelty import UNPRECEDENTED
from odlib.model.novelty_rule import NoveltyRule

RULES = st.sampled_from([NoveltyRule(2.0, 6.0), NoveltyRule(2.0, 4.0, 3.0), NoveltyRule(-1.0, 5.0, 100.0)])
SCORES, NOVELTIES = st.floats(-1e30, 1e30), st.floats(0, 20)


def fitted(share, outlier_novelty):
    is_outlier = np.arange(100_000) < share * 100_000
    return NoveltyRule.fit(0.0, np.where(is_outlier, outlier_novelty, 0.3), is_outlier, np.ones(100_000))


@given(RULES, SCORES, SCORES, NOVELTIES, NOVELTIES)
def test_the_score_never_falls_as_either_input_rises(rule, score, other_score, novelty, other_novelty):
    low, high = rule(np.sort([score, other_score]), np.sort([novelty, other_novelty]))
    assert -np.inf < low <= high + 1e-12 < np.inf


@given(RULES, SCORES)
def test_an_unprecedented_row_is_flagged_and_a_familiar_one_left_to_the_detector(rule, score):
    strange, familiar = rule(np.array([score, score]), np.array([UNPRECEDENTED + 0.01, 1])) > rule.threshold
    assert strange
    assert familiar == (score > rule.cut)


@pytest.mark.parametrize(
    ("share", "outlier_novelty", "lifts"), [(0.05, 4, True), (0.05, 1, False), (0.001, 3.5, False)]
)
def test_novel_rows_outrank_certain_ones_only_where_outliers_are_common_and_novel(share, outlier_novelty, lifts):
    novel, certain = fitted(share, outlier_novelty)(np.array([-2.0, 6.0]), np.array([3.9, 1.0]))
    assert (novel > certain) == lifts


@pytest.mark.parametrize(("outliers", "lifts"), [(600, True), (30, False)])
def test_the_lift_needs_most_outliers_to_be_novel_and_enough_of_them_to_show_it(outliers, lifts):
    of_normal = -np.log10(np.linspace(0, 1, 23 * outliers + 1)[1:])
    novelty = np.r_[of_normal, np.where(np.arange(outliers) < 0.72 * outliers, 2.3, 1)]
    is_outlier = np.arange(len(novelty)) >= len(of_normal)
    assert (NoveltyRule.fit(0.0, novelty, is_outlier, np.ones(len(novelty))).lifted < 2.3) == lifts


def test_a_row_is_of_unknown_kind_if_the_detector_passes_it_or_no_kind_was_as_strange():
    unknown = fitted(0.05, 7).is_unknown(np.array([-3.0, 3.0, 3.0]), np.array([6.5, 6.5, 12]))
    assert unknown.tolist() == [True, False, True]
