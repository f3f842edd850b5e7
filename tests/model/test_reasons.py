import numpy as np
import pandas as pd
import pytest

import odlib

NAMES = ["reason_1", "reason_2", "reason_3"]


@pytest.mark.parametrize("method", ["auto", "pnn", "knn", "rf", "iforest", "pca-iforest", "sae-pnn"])
def test_every_method_names_the_columns_that_mark_fraud(payments, method):
    model = odlib.fit(payments(), label="label", ids=["id"], method=method)
    fraud = payments(seed=1).query("label == 'fraud'")
    assert model.explain(fraud)["reason_1"].isin(["amount", "distance"]).mean() > 0.75


def test_reasons_come_from_the_model_not_from_z_scores():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"idle": rng.normal(size=3000), "telling": rng.uniform(size=3000)})
    model = odlib.fit(frame.assign(label=frame["telling"] > 0.93), label="label")
    row = pd.DataFrame({"idle": [2.2], "telling": [0.98]})
    assert model.explain(row).loc[0, "reason_1"] == "telling"


def test_values_and_typical_values_of_every_type_are_given_as_text():
    rng = np.random.default_rng(0)
    hours = pd.to_timedelta(rng.integers(50, size=999) * 168 + rng.choice([9, 10, 10, 10, 11], 999), "h")
    frame = pd.DataFrame(
        {
            "items": rng.choice([1, 2, 3], 999),
            "shop": rng.choice(["food", "food", "fuel", "books"], 999),
            "abroad": rng.random(999) < 0.02,
            "at": pd.Timestamp("2024-01-01") + hours,
        }
    )
    night = pd.DataFrame({"items": 2, "shop": "food", "abroad": False, "at": [pd.Timestamp("2025-01-06 10:00")] * 4})
    night.loc[0, "items"], night.loc[1, "shop"], night.loc[2, "abroad"] = 500, "<casino>", True
    night.loc[3, "at"] = pd.Timestamp("2025-01-06 23:30")
    reasons = odlib.fit(frame).explain(night)
    assert reasons.iloc[:3, :3].to_numpy().tolist() == [
        ["items", "500", "2"],
        ["shop", "<casino>", "food"],
        ["abroad", "True", "False"],
    ]
    assert reasons.iloc[3, :2].tolist() == ["at", "2025-01-06 23:30:00"]
    assert reasons.loc[3, "reason_1_typical"].endswith("10:00:00")
    assert reasons["reason_2"].isna().all()


def test_a_time_of_day_is_given_without_a_date():
    rng = np.random.default_rng(0)
    history = pd.DataFrame({"at": rng.choice(["9:30 AM", "1:15 PM", "1:15 PM", "4:45 PM"], 500)})
    reasons = odlib.fit(history).explain(pd.DataFrame({"at": ["3:07 AM"]}))
    assert reasons.iloc[0, :3].tolist() == ["at", "03:07:00", "13:15:00"]


def test_several_wild_columns_of_a_wide_row_are_all_named():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 150))).add_prefix("x")
    night = frame[:70].assign(x3=1e9, x77=-1e9, x149=500)
    assert all(set(row) == {"x3", "x77", "x149"} for row in odlib.fit(frame).explain(night)[NAMES].to_numpy())


def test_a_row_s_reasons_do_not_depend_on_its_batch_or_on_saving(model, model_folder, payments):
    night = payments(1500, seed=2).set_index("id")
    night.iloc[5, 0] = np.nan
    reasons = model.explain(night)
    assert reasons.index.equals(night.index)
    assert reasons["reason_1"].isna().to_numpy().nonzero()[0].tolist() == [5]
    pd.testing.assert_frame_equal(odlib.load(model_folder).explain(night[::-7]), reasons[::-7])
    assert model.explain(night[:0]).shape == (0, 9)
    assert model.explain(night[5:6]).isna().all(axis=None)
