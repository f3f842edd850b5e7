import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import odlib
from odlib.datasets import card_payments
from odlib.drift import recent_nights
from odlib.drift.measures import counts_differ, stability_index
from odlib.model.profile import NumericProfile

NUMBERS = ["bell", "skewed", "flat", "count", "mostly_zero", "flag"]


def table(rows, seed, day=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "bell": rng.normal(1e9, 3, rows),
            "skewed": rng.lognormal(0, 1.5, rows),
            "flat": rng.random(rows),
            "count": rng.poisson(0.7, rows),
            "mostly_zero": rng.exponential(1, rows) * (rng.random(rows) < 0.02),
            "flag": rng.integers(2, size=rows),
            "fixed": 0.1,
            "holes": np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
            "shop": rng.choice(["food", "fuel", "books"], rows, p=[0.6, 0.3, 0.1]),
            "town": [f"t{n}" for n in rng.zipf(1.5, rows)],
            "at": pd.Timestamp("2026-01-01") + pd.to_timedelta(day + rng.random(rows) * (1 if day else 21), "D"),
        }
    )


@pytest.fixture(scope="module")
def trained():
    return odlib.fit(table(4000, 0))


def moved(model, night, **options):
    found = model.drift(night, **options)
    return found.column[found.drifted & (found.role != "score")].tolist()


@pytest.mark.parametrize("rows", [1, 25, 100, 1000, 20_000])
def test_ten_undisturbed_nights_report_nothing(trained, rows):
    for night in range(1, 11):
        found = trained.drift(table(rows, night, day=30 + night))
        assert found.column.tolist() == [*table(1, 0), "score"]
        assert not found.drifted.any(), found[found.drifted].finding


def test_a_wide_table_with_little_training_reports_nothing():
    def wide(rows, seed):
        values = np.random.default_rng(seed).normal(size=(rows, 300))
        values[:, ::3], values[:, 1::3] = np.exp(2 * values[:, ::3]), values[:, 1::3] > 2.3
        return pd.DataFrame(values)

    model = odlib.fit(wide(300, 0), method="iforest")
    assert not any(model.drift(wide(rows, seed)).drifted.any() for seed in range(1, 6) for rows in (60, 2000))


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("name", NUMBERS)
def test_half_a_deviation_is_reported_on_a_small_night(trained, name, sign):
    night = table(200, 1)
    night[name] = night[name] + sign * table(4000, 0)[name].std() / 2
    assert moved(trained, night) == [name]
    assert sign * trained.drift(night).set_index("column").mean_shift[name] > 0.3


def test_the_measures_of_a_shifted_bell(trained):
    night = table(20_000, 1).assign(bell=lambda rows: rows.bell + 1.5)
    found = trained.drift(night).set_index("column").loc["bell"]
    assert found.mean_shift == pytest.approx(0.5, abs=0.05)
    assert found.psi == pytest.approx(0.25, abs=0.05)
    assert found.finding == f"mean up {found.mean_shift:.2f} deviations; PSI {found.psi:.2f}"


@pytest.mark.parametrize(
    "change",
    [
        {"bell": lambda rows: 1e9 + (rows.bell - 1e9) * 2},
        {"fixed": 0.2},
        {"holes": np.nan},
        {"holes": lambda rows: rows.holes.ffill().bfill()},
        {"shop": lambda rows: rows.shop.replace({"fuel": "books", "books": "fuel"})},
        {"town": "t17"},
    ],
)
def test_other_changes_are_reported(trained, change):
    assert moved(trained, table(500, 1).assign(**change)) == list(change)


def test_a_narrower_float_is_no_change(trained):
    narrow = dict.fromkeys(["skewed", "flat", "count", "mostly_zero", "fixed"], np.float32)
    assert moved(trained, table(2000, 1).astype(narrow)) == []


def test_unseen_levels_are_counted_and_named(trained):
    night = table(1000, 1)
    night.loc[:49, "shop"] = ["toys", "bikes"] * 25
    found = trained.drift(night).set_index("column")
    assert found.drifted["shop"] and found.unseen_share["shop"] == 0.05
    assert list(found.unseen_levels["shop"]) == ["bikes", "toys"]
    # New towns turn up every night, about as often as training could tell.
    assert not found.drifted["town"] and found.unseen_share["town"] > 0.02


def test_the_missing_share_counts_rejected_rows_on_both_sides():
    past, night = table(2000, 0), table(1000, 1)
    past.loc[:59, "flat"] = night.loc[:29, "flat"] = night.loc[100:179, "skewed"] = np.nan
    model = odlib.fit(past)
    found = model.drift(night).set_index("column")
    assert found.training_missing_share["flat"] == found.missing_share["flat"] == 0.03
    assert found.missing_share["skewed"] == 0.08 and found.rows_compared["flat"] == 890
    assert moved(model, night) == ["skewed"]


def test_the_profile_has_the_tables_class_balance(payments):
    model = odlib.fit(payments(20_000), label="label", ids=["id"], sample_rows=1500, method="pnn")
    assert not model.drift(payments(5000, seed=1)).drifted.any()


def test_the_default_models_score_drifts_only_with_its_rows(model, payments):
    assert not any(model.drift(payments(2000, seed)).drifted.any() for seed in range(1, 11))
    night = payments(2000, 1).assign(distance=lambda rows: rows.distance + 8, amount=lambda rows: rows.amount * 4)
    assert model.drift(night).drifted.tolist() == [True, False, True, False, True]


def test_the_score_of_a_model_that_learned_noise_does_not_drift():
    def noise(rows, seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(rng.normal(size=(rows, 10))).assign(label=rng.random(rows) < 0.04)

    assert not odlib.fit(noise(2000, 0), label="label").drift(noise(10_000, 1)).drifted.any()


finite = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(finite, min_size=1, max_size=60), st.lists(finite | st.just(np.nan), max_size=60), st.integers(1, 80))
def test_counting_matches_numpy_and_adds_up(past, night, copies):
    spread, night = NumericProfile.fit(np.array(past)), np.tile(np.array(night), copies)
    present = night[~np.isnan(night)]
    bins = np.bincount(np.searchsorted(spread.edges, present), minlength=len(spread.edges) + 1)
    steps = np.rint(
        (present.clip(spread.low, spread.high) - spread.mean) * (spread.deviation and 256 / spread.deviation)
    )
    assert spread.count(night).tolist() == [*bins, steps.sum(), np.sum(steps**2)]
    assert np.array_equal(spread.count(night[:7]) + spread.count(night[7:]), spread.count(night))


def test_the_stability_index_is_the_usual_one():
    before, now = np.array([5000, 3000, 2000]), np.array([2000, 3000, 5000])
    assert stability_index(before, now) == pytest.approx(0.6 * np.log(2.5), rel=1e-3)
    assert np.isfinite(stability_index(before, np.array([0, 0, 9])))


@given(st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90)), min_size=2, max_size=12))
def test_counts_differ_only_where_scipy_agrees(pairs):
    counts = np.array(pairs).T
    chance = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood").pvalue
    assert chance < 1e-4 if counts_differ(*counts, 1e-4) else chance > 1e-5


@pytest.mark.parametrize(
    ("rows", "flagged", "volume", "rate"),
    [
        (10_500, 95, "usual", "usual"),
        (3000, 30, "low", "usual"),
        (25_000, 250, "high", "usual"),
        (10_000, 300, "usual", "high"),
        (10_000, 5, "usual", "low"),
        (30, 1, "low", "usual"),
    ],
)
def test_volume_and_alert_rate_against_recent_nights(rows, flagged, volume, rate):
    recent = [recent_nights.NightCounts("", n, n, alerts) for n, alerts in ((9000, 80), (10_000, 105), (11_000, 120))]
    tonight = recent_nights.NightCounts("", rows, rows, flagged)
    assert recent_nights.volume(tonight, recent) == recent_nights.RangeCheck(volume, (9000, 11_000))
    assert recent_nights.alert_rate(tonight, recent).level == rate
    assert recent_nights.volume(tonight, recent[:2]) is None


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_a_night_is_compared_with_the_same_hours_of_the_week(zone):
    rng = np.random.default_rng(0)
    at = pd.Series(pd.Timestamp("2026-01-05", tz=zone) + pd.to_timedelta(np.sort(rng.random(28_000)) * 35, "D"))
    is_weekend = at.dt.day_of_week >= 5
    rows = pd.DataFrame({"at": at, "weekend": is_weekend, "day": at.dt.day_name()}).assign(
        amount=rng.normal(size=len(at)) + 2 * is_weekend, note=np.where(is_weekend, np.nan, rng.random(len(at)))
    )
    model = odlib.fit(rows[rows["at"].dt.month == 1], method="iforest", missing="keep")
    nights = [night for _, night in rows[rows["at"].dt.month == 2].groupby(rows["at"].dt.day)][:7]
    for night in nights:
        drift = model.drift(night).set_index("column").drifted
        assert not drift.drop("score").any(), night["at"].iloc[0]
    sunday = model.drift(nights[0].assign(weekend=False, amount=nights[0].amount - 2)).set_index("column")
    assert sunday.drifted[["weekend", "amount"]].all() and sunday.mean_shift["amount"] < -1


def test_scores_that_differ_by_the_weekday_do_not_drift_until_the_rows_change():
    payments = card_payments().drop(columns=["outcome", "payment_id"])
    model = odlib.fit(payments[:5000])
    nights = [night for _, night in payments[6000:9200].groupby(payments.paid_at.dt.date)]
    assert not any(model.drift(night).drifted.any() for night in nights)
    assert model.drift(nights[3].assign(amount=nights[3].amount * 8)).set_index("column").drifted["score"]
