"""The detection benchmark's parts on entities: history against features made in SQL, and peer groups."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from sklearn.metrics import average_precision_score

import odlib
from benchmarks.later_rows import ALLOWED_EXCESS, by_time, handbook_protocol
from benchmarks.markdown import markdown
from benchmarks.trials import Trials, verdict
from benchmarks.window_sql import window_features


@dataclass(frozen=True)
class Events:
    time: str
    entities: tuple[str, ...]
    amount: str | None
    delay_days: int | None
    ids: tuple[str, ...] = ()


TABLES = {
    "handbook": Events("TX_DATETIME", ("CUSTOMER_ID", "TERMINAL_ID"), "TX_AMOUNT", 7, ("TRANSACTION_ID",)),
    "chargebacks": Events("time", ("card",), "amount", None),
    "appointments": Events("AppointmentDay", ("PatientId",), None, 1),
}


def read(trials: Trials, name: str) -> pd.DataFrame:
    return pd.read_parquet(trials.data / "events" / f"{name}.parquet")


def lightgbm_scores(frame: pd.DataFrame, events: Events, train: pd.Index, test: pd.Index) -> pd.Series:
    """Its leaves and its number of trees are chosen on the latest training rows."""
    delay = events.delay_days and f"{events.delay_days} days"
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        connection.register("events", frame.reset_index(names="row"))
        query = window_features("events", events.time, events.entities, events.amount, delay)
        table = connection.sql(query).df().set_index("row").sort_index()
    x = table.drop(columns=["label", *events.entities, *events.ids])
    for name in x.select_dtypes(["datetime", "datetimetz"]).columns.difference([events.time]):
        x[f"{name} hour"] = x[name].dt.hour
        x[f"{name} weekday"] = x[name].dt.weekday
    x = x.select_dtypes(exclude=["datetime", "datetimetz"])
    x = x.astype({name: float if pd.api.types.is_numeric_dtype(x[name]) else "category" for name in x})

    def peer(leaves: int, trees: int) -> LGBMClassifier:
        settings = {"learning_rate": 0.05, "colsample_bytree": 0.6, "reg_lambda": 5, "n_jobs": 1, "verbose": -1}
        return LGBMClassifier(num_leaves=leaves, n_estimators=trees, metric="average_precision", **settings)

    earlier, later = (part.index for part in by_time(frame.loc[train], events.time))
    validation = {"eval_set": [(x.loc[later], frame.label[later])], "callbacks": [early_stopping(50, verbose=False)]}
    tried = [peer(leaves, 600).fit(x.loc[earlier], frame.label[earlier], **validation) for leaves in (7, 31)]
    best = max(tried, key=lambda each: each.best_score_["valid_0"]["average_precision"])
    final = peer(best.num_leaves, max(best.best_iteration_, 20)).fit(x.loc[train], frame.label[train])
    return final.predict_proba(x.loc[test])[:, 1]


def history_trial(frame: pd.DataFrame, events: Events) -> dict[str, Any]:
    train, test = by_time(frame, events.time)
    options = {"time": events.time, "entities": events.entities, "ids": events.ids}
    delay = events.delay_days and f"{events.delay_days}d"
    model = odlib.fit(train, label="label", label_delay=delay, **options)
    unlabelled = odlib.fit(train.drop(columns="label"), **options)
    return {
        "odlib, printed": model.quality.average_precision,
        "odlib": average_precision_score(test.label, model.score(test, missing="keep").score),
        "odlib, no labels": average_precision_score(test.label, unlabelled.score(test, missing="keep").score),
    }


def peer_trial(frame: pd.DataFrame, events: Events) -> dict[str, Any]:
    train, test = by_time(frame, events.time)
    scores = lightgbm_scores(frame, events, train.index, test.index)
    return {"LightGBM on SQL": average_precision_score(test.label, scores)}


def history(trials: Trials) -> Iterator[str]:
    results = {}
    for name, events in TABLES.items():
        frame = read(trials, name)
        results[name] = trials.result(f"history/{name}", history_trial, frame, events)
        results[name] |= trials.result(f"history/{name}-peer", peer_trial, frame, events)
    found = pd.DataFrame(results).T
    excess = (found["odlib, printed"] - found["odlib"]).max()
    found.loc["mean"] = mean = found.mean()
    lines = ([name, *(f"{value:.3f}" for value in row)] for name, row in found.iterrows())
    yield markdown("Average precision on the latest 30% of the rows", ["table", *found.columns], lines)
    lead = mean["odlib"] - mean["LightGBM on SQL"]
    yield verdict(f"0.02 above LightGBM; it is {lead:+.3f}", lead >= 0.02)
    yield verdict("0.30 without labels", mean["odlib, no labels"] >= 0.30)
    yield verdict(f"printed at most {ALLOWED_EXCESS} above the real one; it is {excess:+.3f}", excess <= ALLOWED_EXCESS)


def peer_groups(trials: Trials) -> Iterator[str]:
    """A rejected row ranks last."""
    frame = read(trials, "sales_reports")
    inspected = frame.dropna(subset="label")
    found = {}
    for name, entities in ("no entity", None), ("`--entity Prod`", "Prod"):
        score = odlib.fit(frame.drop(columns="label"), entities=entities).score(inspected).score
        found[name] = average_precision_score(inspected.label.astype(int), score.fillna(score.min() - 1))
    lines = ([name, f"{value:.3f}"] for name, value in found.items())
    yield markdown("sales_reports without labels, on the inspected rows", ["options", "AP"], lines)
    yield verdict("0.65 with peer groups", found["`--entity Prod`"] >= 0.65)


def card_precision(test: pd.DataFrame, cards: int = 100) -> float:
    """The handbook's measure: each day's top cards, leaving out those that were caught on an earlier day."""
    caught: set[int] = set()
    precisions = []
    for _, day in test.groupby(test.TX_DATETIME.dt.date):
        by_card = day[~day.CUSTOMER_ID.isin(caught)].groupby("CUSTOMER_ID")[["score", "label"]].max()
        top = by_card.nlargest(cards, "score")
        precisions.append(top.label.mean())
        caught |= set(top.index[top.label == 1])
    return sum(precisions) / len(precisions)


def handbook_nights(trials: Trials) -> Iterator[str]:
    """The handbook's own protocol through the command line. Each night is scored before the next one's file exists."""
    frame = read(trials, "handbook")
    train, test = handbook_protocol(frame)
    day = frame.TX_DATETIME.dt.strftime("%F")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)

        def run(*arguments: str) -> None:
            subprocess.run([sys.executable, "-m", "odlib", *arguments], cwd=folder, check=True, capture_output=True)

        train.to_parquet(folder / "train.parquet")
        frame[day < "2018-07-25"].to_parquet(folder / "earlier.parquet")
        roles = "--label label --id TRANSACTION_ID --time TX_DATETIME --entity CUSTOMER_ID --entity TERMINAL_ID"
        run("train", "train.parquet", *roles.split(), "--label-delay=7d", "--history=earlier.parquet", "--model=model")
        for date in pd.date_range("2018-08-01", "2018-08-14").strftime("%F"):
            frame[day == date].to_parquet(folder / f"{date}.parquet")
            run("score", "{date}.parquet", "--model=model", "--out=out", "--date", date)
        test = test.merge(pd.read_parquet(folder / "out/scores", columns=["TRANSACTION_ID", "score"]))
    precision = average_precision_score(test.label, test.score)
    cards = card_precision(test)
    line = [f"{len(test):,}", test.label.sum(), f"{precision:.3f}", f"{cards:.3f}"]
    yield markdown("The handbook's protocol", ["rows", "frauds", "AP", "card precision at 100"], [line])
    yield verdict("AP of 0.75, and card precision above 0.291", precision >= 0.75 and cards > 0.291)
