import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from odlib import OutlierClassifier, OutlierDetector
from odlib.estimators import weights as weighting
from odlib.estimators.weights import repeats_by_weight


@pytest.fixture
def X(payments):
    return payments().drop(columns=["id", "label"])


def test_a_weight_of_zero_removes_the_row(X):
    kept = np.arange(len(X)) % 3 > 0
    weighted = OutlierDetector().fit(X, sample_weight=kept)
    np.testing.assert_array_equal(weighted.score_samples(X), OutlierDetector().fit(X[kept]).score_samples(X))


def test_whole_weights_equal_repeated_rows_in_any_order(X):
    counts = np.random.default_rng(0).integers(4, size=len(X))
    repeated = X.loc[X.index.repeat(counts)].sample(frac=1, random_state=0)
    weighted = OutlierDetector().fit(X, sample_weight=counts)
    np.testing.assert_array_equal(weighted.score_samples(X), OutlierDetector().fit(repeated).score_samples(X))


def test_the_type_of_frame_changes_nothing(X):
    weights = np.random.default_rng(0).uniform(0.5, 3, len(X))
    times = pd.Timestamp("2027-01-01") + pd.to_timedelta(X["age"], "h")
    X = X.assign(shop=X["shop"].mask(X.index % 9 == 0), age=X["age"].mask(X.index % 7 == 0), at=times)
    polars = pl.from_pandas(X).cast({"age": pl.Int32, "at": pl.Datetime("ms")})
    scores = [OutlierDetector().fit(each, sample_weight=weights).score_samples(X) for each in (X, polars)]
    np.testing.assert_array_equal(*scores)


def test_light_rows_do_not_become_ordinary():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[:300] += 8
    weights = np.where(np.arange(1000) < 300, 1e-6, 1e-3)
    assert (OutlierDetector().fit_predict(X)[:300] == -1).mean() < 0.05
    assert (OutlierDetector().fit_predict(X, sample_weight=weights)[:300] == -1).mean() > 0.9


def test_weights_set_the_probability_between_and_within_classes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"side": rng.choice(["left", "right"], 2000), "noise": rng.normal(size=2000)})
    y = rng.random(2000) < 0.2
    weights = np.where(y, np.where(X["side"] == "left", 4.0, 0.5), 1.0)
    fitted = OutlierClassifier().fit(X, y, sample_weight=weights)
    later = X.assign(noise=rng.normal(size=2000))
    by_side = fitted.model_.score(later)["probability"].groupby(X["side"]).mean()
    np.testing.assert_allclose(by_side, [0.8 / 1.6, 0.1 / 0.9], atol=0.1)


def test_heavy_normal_rows_crowd_out_no_outlier(X, monkeypatch):
    monkeypatch.setattr(weighting, "_MOST_CELLS", 8000)
    y = (np.arange(len(X)) < 20).astype(int)
    weights = np.where(y, 1.0, 1e9)
    repeats = repeats_by_weight(X, y, weights, seed=0)
    sizes = np.bincount(y[repeats.rows])
    assert sizes.tolist() == [2000, 20]
    assert set(repeats.rows) == set(range(len(X)))
    np.testing.assert_allclose(sizes * repeats.class_weights, np.bincount(y, weights))


def test_rows_with_lists_can_be_weighted():
    lists = [[1], [2], [1]]
    frame = pd.DataFrame({"plain": lists, "arrow": pd.arrays.ArrowExtensionArray(pa.array(lists))})
    repeats = repeats_by_weight(frame, np.zeros(3, int), np.array([1.0, 2.0, 3.0]), seed=0)
    assert np.bincount(repeats.rows).tolist() == [4, 2]


def test_a_negative_weight_is_refused(X):
    with pytest.raises(ValueError, match=r"Negative values .*sample_weight"):
        OutlierDetector().fit(X, sample_weight=np.linspace(-1, 1, len(X)))


def test_a_few_heavy_rows_do_not_leak_into_the_held_out_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y = rng.random(1500) < 0.1  # nothing foretells it
    fitted = OutlierClassifier().fit(X, y, sample_weight=1 + (rng.random(1500) < 0.25))
    assert fitted.model_.quality.average_precision < 0.2
