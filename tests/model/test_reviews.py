"""A review holds whatever the threshold."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import odlib
from odlib.options import NightOptions

THRESHOLDS = [
    {},
    {"false_alarm_rate": 0.6},
    {"false_alarm_rate": 1e-6},
    {"contamination": 0.3},
    {"contamination": 1e-4},
]


@pytest.fixture(scope="module")
def reviewed(payments):
    """Rows that a model gets right, and on either side some that it gets wrong."""
    rows = payments(300, 7)
    is_fraud = rows["label"] == "fraud"
    rows.loc[rows.index[is_fraud][:5], "label"] = "ok"
    rows.loc[rows.index[~is_fraud][:5], "label"] = "fraud"
    return rows


@pytest.mark.parametrize(
    "training",
    [
        {"label": "label"},
        {"label": "label", "method": "pnn", "false_alarm_rate": 0.1},
        {"exclude": ["label"], "method": "iforest", "contamination": 0.02},
        {"exclude": ["label"]},
    ],
    ids=str,
)
def test_reviewed_rows_keep_their_labels(payments, reviewed, training):
    learned = odlib.fit(payments(), ids=["id"], **training).learn(reviewed)
    is_fraud = reviewed["label"] == "fraud"
    for options in THRESHOLDS:
        scores = learned.score(reviewed, **options)
        threshold = learned.fitted.with_options(NightOptions(**options)).decision.threshold
        assert scores["is_outlier"].tolist() == is_fraud.tolist(), options
        assert (scores["kind"] == "fraud").tolist() == is_fraud.tolist()
        assert (scores["score"] > threshold).tolist() == is_fraud.tolist()


@pytest.mark.parametrize("share_wrong", [0.5, 1])
def test_thousands_of_reviews_each_keep_their_label(model, payments, share_wrong):
    rows = payments(5000, 9)
    is_wrong = np.random.default_rng(0).random(len(rows)) < share_wrong
    is_fraud = model.score(rows)["is_outlier"] ^ is_wrong
    learned = model.learn(rows.assign(label=np.where(is_fraud, "fraud", "ok")))
    assert learned.score(rows)["is_outlier"].equals(is_fraud)


def test_reviews_that_agree_with_the_model_hold_and_change_no_other_row(cli, model, payments, tmp_path):
    night = payments(400, 8)
    agreed = night[:200].assign(label=model.score(night[:200])["kind"])
    model.learn(agreed).save(tmp_path / "model")
    night.to_csv(tmp_path / "night.csv", index=False)
    cli("score", tmp_path / "night.csv", "--model", tmp_path / "model", "--out", tmp_path, "--false-alarm-rate", 0.5)

    scores = pd.read_parquet(tmp_path / "scores").sort_values("id")
    unreviewed = model.score(night, false_alarm_rate=0.5)
    assert unreviewed["is_outlier"][:200].mean() > 0.3
    assert scores["kind"][:200].tolist() == agreed["label"].tolist()
    np.testing.assert_array_equal(scores["score"][200:], unreviewed["score"][200:])


def test_a_pattern_moves_the_probability_by_the_stored_span(model, reviewed):
    cleared = reviewed[model.score(reviewed)["is_outlier"] & (reviewed["label"] == "ok")][:1]
    fitted = model.learn(cleared).fitted
    narrow = replace(fitted, reviews=replace(fitted.reviews, probability_span=0.1))
    assert odlib.Model(fitted).score(cleared)["probability"].item() == pytest.approx(0.05, abs=1e-4)
    assert odlib.Model(narrow).score(cleared)["probability"].item() == pytest.approx(0.4, abs=1e-4)

    uncalibrated = replace(fitted, decision=replace(fitted.decision, calibration=None))
    scores = odlib.Model(uncalibrated).score(cleared)
    assert scores["probability"].isna().all() and not scores["is_outlier"].any()


@pytest.mark.parametrize("options", THRESHOLDS, ids=str)
def test_the_reviews_of_a_format_1_model_hold(options):
    fitted = odlib.load(Path(__file__).parents[1] / "stored/format-1/models/auto-with-reviews").fitted
    retuned = fitted.with_options(NightOptions(**options))
    assert not fitted.reviews.misjudged(retuned.predict).any()
