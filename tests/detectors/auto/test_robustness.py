"""What users of other outlier tools report, for the default method with and without labels."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import odlib
from odlib.stats.metrics import average_precision

NUMBERS = ["a", "b", "c", "d", "skewed", "constant", "zero"]


def table(rows, seed, share=0.03):
    """Outliers are off in `a` and `b` only, so a supervised model has no use for the other columns."""
    rng = np.random.default_rng(seed)
    label = rng.random(rows) < share
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=NUMBERS[:4])
    frame.loc[label, ["a", "b"]] += 3.5
    shop = rng.choice(["food", "fuel", "books"], rows)
    return frame.assign(skewed=rng.lognormal(size=rows), constant=7.0, zero=0.0, shop=shop, label=label.astype(int))


def fit(frame, labelled):
    return odlib.fit(frame, label="label") if labelled else odlib.fit(frame, exclude=["label"])


def quality(model, frame):
    return average_precision(frame["label"].to_numpy() == 1, model.score(frame)["score"].to_numpy())


@cache
def trained(labelled):
    return fit(table(3000, 0), labelled)


@pytest.fixture(params=[True, False], ids=["labelled", "unlabelled"])
def labelled(request):
    return request.param


@pytest.mark.parametrize("column", NUMBERS)
@pytest.mark.parametrize("value", [1e9, -1e9])
def test_an_ordinary_row_with_one_wild_value_is_flagged(labelled, column, value):
    rows = table(50, 1, share=0).assign(**{column: value})
    scores = trained(labelled).score(rows)
    assert scores["is_outlier"].all()
    assert set(scores["kind"]) == {"unknown"}
    assert set(trained(labelled).explain(rows)["reason_1"]) == {column}


@given(st.lists(st.sampled_from([1e300, -1e300, 1e-300, 0.0, 1e38]), min_size=7, max_size=7))
def test_huge_values_give_finite_scores(labelled, values):
    row = table(1, 1).assign(**dict(zip(NUMBERS, values, strict=True)))
    scores = trained(labelled).score(row)
    assert np.isfinite(scores[["score", "novelty", "probability"][: 2 + labelled]].to_numpy()).all()
    assert scores["is_outlier"].all() or max(map(abs, values)) < 1


def test_a_huge_training_value_does_little_harm(labelled):
    frame, night = table(3000, 0), table(4000, 1)
    frame.loc[0, "a"] = 1e300
    model = fit(frame, labelled)
    assert quality(model, night) > quality(trained(labelled), night) - 0.1
    assert model.score(night[:20].assign(c=1e9))["is_outlier"].all()
    assert model.score(night[:20].assign(a=-1e9))["is_outlier"].all()


def test_a_row_scores_the_same_alone_and_among_its_copies(labelled):
    model, night = trained(labelled), table(100, 1, share=0.3)
    night.loc[0, "c"] = 1e9
    together = model.score(night)
    for n in range(6):
        pd.testing.assert_frame_equal(model.score(night.loc[[n]]), together.loc[[n]], check_exact=True)
        pd.testing.assert_frame_equal(model.score(night.loc[[n] * 500]), together.loc[[n] * 500], check_exact=True)


def test_a_column_s_unit_does_not_matter(labelled):
    def scaled(frame):
        return frame.assign(a=frame["a"] * 1e6, c=frame["c"] * 1e6)

    night = table(4000, 1)
    before = quality(trained(labelled), night)
    assert before > 0.4  # chance is 0.03
    assert quality(fit(scaled(table(3000, 0)), labelled), scaled(night)) == pytest.approx(before, abs=0.01)


def test_duplicate_rows_do_not_narrow_the_model(labelled):
    """With a collapsed sigma, any row that is no copy of a training row would look like an outlier."""
    distinct, night = table(600, 0, share=0.05), table(4000, 1)
    model = fit(distinct.loc[[*np.repeat(distinct.index, 5), *[0] * 1500]], labelled)
    assert quality(model, night) > quality(fit(distinct, labelled), night) - 0.1
    assert model.score(table(4000, 2, share=0))["is_outlier"].mean() < 0.02


def test_a_clean_night_stays_quiet(labelled):
    assert trained(labelled).score(table(20_000, 3, share=0))["is_outlier"].mean() < (0.005 if labelled else 0.01)


@pytest.mark.parametrize(("rows", "columns"), [(300, 5), (500, 100), (5000, 20)])
def test_without_labels_about_one_new_row_in_a_hundred_is_flagged(rows, columns):
    frame = pd.DataFrame(np.random.default_rng(0).standard_t(5, (rows + 10_000, columns)))
    assert 0.002 < odlib.fit(frame[:rows]).score(frame[rows:])["is_outlier"].mean() < 0.03


@pytest.mark.parametrize("rows", [2, 3, 20])
def test_tiny_and_all_but_constant_tables_train(rows):
    model = odlib.fit(pd.DataFrame({"a": [1.5] * (rows - 1) + [2.5], "b": 0.0}))
    assert model.score(pd.DataFrame({"a": [1.5, 1e9], "b": 0.0}))["is_outlier"].tolist() == [False, True]


def test_a_kind_never_seen_is_flagged_as_unknown(labelled):
    foreign = table(200, 4, share=0)
    foreign[["c", "d"]] -= 12
    scores = trained(labelled).score(foreign)
    assert (scores["kind"] == "unknown").mean() > 0.95


def test_flags_are_the_scores_above_the_threshold(labelled):
    night = table(2000, 5)
    night["c"] *= np.geomspace(1, 100, len(night))
    scores = trained(labelled).score(night)
    assert scores["is_outlier"].equals(scores["score"] > trained(labelled).fitted.decision.threshold)
