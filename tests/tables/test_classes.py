import pytest

import odlib
from odlib.tables.classes import Classes


@pytest.mark.parametrize(
    ("counts", "outliers"),
    [
        ({"fraud": 210, "ok": 90}, ["fraud"]),
        ({"Anomaly": 210, "Normal": 90}, ["Anomaly"]),
        ({"TRUE_POSITIVE": 210, "false-positive": 90}, ["TRUE_POSITIVE"]),
        ({"1": 210, "legit": 90}, ["1"]),
        ({"0": 50, "1": 50}, ["1"]),
        ({"0": 900, "no": 20, "1": 50, "yes": 300}, ["1", "yes"]),
        ({"ok": 75, "fraud": 20, "odd": 5}, ["fraud", "odd"]),
        ({"ok": 88, "false alarm": 6, "stolen": 6}, ["stolen"]),
        ({"bad": 210, "good": 90}, ["bad"]),
        ({"FAIL": 210, "PASS": 90}, ["FAIL"]),
        ({"0": 700, "1": 300, "2": 1}, ["1", "2"]),
        # Codes have no usual meaning.
        ({"1": 95, "-1": 5}, ["-1"]),
        ({"1": 5, "-1": 95}, ["1"]),
        ({"0": 5, "1": 90, "2": 5}, ["0", "2"]),
        ({"1": 99, "-1": 1}, ["-1"]),
        ({"m": 95, "f": 5}, ["f"]),
    ],
)
def test_a_usual_meaning_beats_the_counts(counts, outliers):
    assert Classes.fit(counts, "y", ()).named(outlier=True) == outliers


@pytest.mark.parametrize(
    "counts",
    [
        {"1": 210, "0": 90},
        {"1": 210, "0": 90, "2": 1},
        {"1": 210, "0": 20, "2": 5},
        {"confirmed": 210, "cleared": 90},
        {"true": 97, "false": 3},
        {"Yes": 60, "No": 35, "maybe": 5},
        {"Y": 210, "N": 90},
        {"fraud": 210, "not fraud": 90},
        {"stolen": 210, "ok": 90},
        {"stolen": 65, "ok": 30, "testing": 5},
        {"unchecked": 960, "ok": 36, "fraud": 4},
    ],
)
def test_labels_in_doubt_need_normal(counts):
    with pytest.raises(odlib.OdlibError, match="--normal"):
        Classes.fit(counts, "y", ())
    for normal in counts:
        assert Classes.fit(counts, "y", (normal,)).named(outlier=False) == [normal]


def test_sizes_do_not_decide_where_few_rows_are_labelled(payments):
    history = payments(1000).assign(label=["positive"] * 210 + ["negative"] * 90 + [None] * 700)
    with pytest.raises(odlib.OdlibError, match=r"Most rows have no label.*--normal"):
        odlib.fit(history, label="label")
    for counts in {"a": 95, "b": 5}, {"a": 70, "fraud": 30}, {"ok": 70, "b": 30}:
        assert Classes.fit(counts, "y", (), unlabelled=900).named(outlier=False) == [next(iter(counts))]


def test_a_model_of_mostly_fraud_labels_flags_fraud(payments):
    history = payments(2000)
    is_fraud = history["label"] == "fraud"
    history["label"] = history["label"].where(is_fraud | (history.index < 50))
    assert history["label"].value_counts().idxmax() == "fraud"

    night = payments(1000, 1)
    flagged = odlib.fit(history, label="label", ids=["id"]).score(night)["is_outlier"]
    assert flagged[night["label"] == "fraud"].mean() > 0.9
    assert flagged[night["label"] == "ok"].mean() < 0.05
