"""The detection benchmark's part on event tables: what training prints, beside what later rows get."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from sklearn.metrics import average_precision_score

import odlib
from benchmarks.markdown import markdown
from benchmarks.trials import Trials, verdict

TIMES = {"handbook": "TX_DATETIME", "chargebacks": "time", "appointments": "AppointmentDay"}
ALLOWED_EXCESS = 0.15


def by_time(frame: pd.DataFrame, time: str, gap: str = "0D") -> tuple[pd.DataFrame, pd.DataFrame]:
    """The first 70% of the rows, and those that follow the gap."""
    cut = frame[time].quantile(0.7)
    return frame[frame[time] <= cut], frame[frame[time] > cut + pd.Timedelta(gap)]


def handbook_protocol(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One week to train on, and one a week later. A customer leaves the test once a fraud of theirs is known."""
    day = frame["TX_DATETIME"].dt.normalize()
    train = frame[day.between("2018-07-25", "2018-07-31")]
    frauds = frame[(frame["label"] == 1) & (day >= "2018-07-25")]
    first_fraud = day[frauds.index].groupby(frauds["CUSTOMER_ID"]).min()
    is_known = first_fraud.reindex(frame["CUSTOMER_ID"]).to_numpy() <= day - pd.Timedelta("8D")
    return train, frame[day.between("2018-08-08", "2018-08-14") & ~is_known]


def trial(train: pd.DataFrame, test: pd.DataFrame, delay: str | None) -> dict[str, Any]:
    model = odlib.fit(train, label="label", label_delay=delay)
    scored = model.score(test, missing="keep")
    return {
        "AP printed": model.quality.average_precision,
        "AP later": average_precision_score(test["label"], scored["score"]),
        "recall printed": model.quality.recall,
        "recall later": scored["is_outlier"][test["label"] == 1].mean(),
    }


def later_rows(trials: Trials) -> Iterator[str]:
    frames = {name: pd.read_parquet(trials.data / "events" / f"{name}.parquet") for name in TIMES}
    cases = {
        "chargebacks": (*by_time(frames["chargebacks"], TIMES["chargebacks"]), None),
        "appointments": (*by_time(frames["appointments"], TIMES["appointments"]), None),
        "handbook, first 70%": (*by_time(frames["handbook"], TIMES["handbook"], "7D"), "7d"),
        "handbook, its own protocol": (*handbook_protocol(frames["handbook"]), "7d"),
    }
    found = pd.DataFrame({name: trials.result(f"later_rows/{name}", trial, *case) for name, case in cases.items()}).T
    lines = ([name, *(f"{value:.3f}" for value in row)] for name, row in found.iterrows())
    yield markdown("What training prints, and what later rows get", ["table", *found.columns], lines)
    excess = (found["AP printed"] - found["AP later"]).max()
    yield verdict(
        f"printed AP at most {ALLOWED_EXCESS} above the real one; it is {excess:+.3f}", excess <= ALLOWED_EXCESS
    )
