"""The detection benchmark's parts that train on labels. `benchmarks.detection` runs them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import odlib
from benchmarks import published
from benchmarks.business import CatBoost
from benchmarks.markdown import markdown
from benchmarks.trials import PAPER_TABLES, SEED, TWO_CLASS_TABLES, Trials, folds, verdict
from odlib.stats.metrics import ClassMeasures, confusion

PEERS = {
    "CatBoost": CatBoost,
    "LightGBM": lambda: LGBMClassifier(reg_lambda=1, n_jobs=1, verbose=-1),
    "XGBoost": lambda: XGBClassifier(max_delta_step=1, enable_categorical=True, n_jobs=1),
}
NUMERIC_PEERS = PEERS | {
    "ExtraTrees": lambda: ExtraTreesClassifier(random_state=SEED),
    "15 nearest rows": lambda: make_pipeline(StandardScaler(), KNeighborsClassifier(15, weights="distance")),
}
LARGE, FEW = 5000, 10
ASKED_RATE = 0.01
# For each file: its label, and the columns that are ids or leak the label.
EXPORTS = {
    "fraud_oracle": ("FraudFound_P", ["PolicyNumber"]),
    "ai4i2020": ("Machine failure", ["UDI", "Product ID", "TWF", "HDF", "PWF", "OSF", "RNF"]),
    "secom_quarter": ("y", ["Unnamed: 0"]),
}


def trial(method: str, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    truth, rows, more = test["label"].to_numpy(), test.drop(columns="label"), {}
    if method in NUMERIC_PEERS:
        fitted = NUMERIC_PEERS[method]().fit(train.drop(columns="label"), train["label"])
        score = probability = fitted.predict_proba(rows)[:, 1]
    else:
        model = odlib.fit(train, label="label", normal=0, missing="keep")
        scored = model.score(rows)
        score, probability = scored["score"].to_numpy(float), scored["probability"].to_numpy(float)
        more = {"false_alarms": model.score(rows[truth == 0], false_alarm_rate=ASKED_RATE)["is_outlier"].mean()}
    return more | {
        "ap": average_precision_score(truth, score),
        "auc": roc_auc_score(truth, score),
        "brier": brier_score_loss(truth, probability),
    }


def cross_validated(
    trials: Trials, name: str, frame: pd.DataFrame, peers: Iterable[str], outliers: int | None = None
) -> pd.Series:
    """The means over folds, by (method, measure). Training keeps only so many of its outliers, if told."""
    methods = ("auto", *peers)
    found = []
    for fold, (train, test) in enumerate(folds(frame)):
        if outliers:
            train = train.drop(train[train["label"] == 1].sample(frac=1, random_state=fold).index[outliers:])
        results = {m: trials.result(f"{m}/{name}-{outliers or 'all'}-{fold}", trial, m, train, test) for m in methods}
        found.append({(m, measure): value for m, result in results.items() for measure, value in result.items()})
    return pd.DataFrame(found).mean()


def with_mean(found: dict[str, pd.Series]) -> pd.DataFrame:
    table = pd.DataFrame(found).T
    table.loc["mean"] = table.mean()
    return table


def printed(title: str, table: pd.DataFrame, columns: dict[str, tuple[str, str]]) -> str:
    formats = {"brier": ".5f", "false_alarms": ".2%"}
    rows = [
        [name, *(format(row[key], formats.get(key[1], ".3f")) for key in columns.values())]
        for name, row in table.iterrows()
    ]
    return markdown(title, ["table", *columns], rows)


def precision_and_lead(title: str, table: pd.DataFrame, wanted: float) -> Iterator[str]:
    yield printed(title, table, {method: (method, "ap") for method in ("auto", *NUMERIC_PEERS)})
    leads = {peer: table["auto", "ap"]["mean"] - table[peer, "ap"]["mean"] for peer in NUMERIC_PEERS}
    strongest = min(leads, key=leads.get)
    yield verdict(f"a mean {wanted} above LightGBM's; it is {leads['LightGBM']:+.3f}", leads["LightGBM"] >= wanted)
    yield verdict(f"ahead of the strongest peer, {strongest}; it is {leads[strongest]:+.3f}", leads[strongest] > 0)


def labels(trials: Trials) -> Iterator[str]:
    """Average precision and calibration with all labels."""
    found, large = {}, []
    for name in TWO_CLASS_TABLES:
        found[name] = cross_validated(trials, name, frame := trials.table(name), NUMERIC_PEERS)
        large += [name] * (len(frame) > LARGE)
    table = with_mean(found)
    yield from precision_and_lead("Average precision with all labels", table, 0.02)
    leads = (table["auto", "ap"] - table["LightGBM", "ap"])[large]
    worst = f"the worst is {leads.idxmin()}, {leads.min():+.3f}"
    yield verdict(f"no table of over {LARGE:,} rows more than 0.02 behind LightGBM; {worst}", leads.min() >= -0.02)
    columns = {m: (m, "brier") for m in ("auto", *PEERS)}
    columns |= {f"false alarms at {ASKED_RATE:.0%}": ("auto", "false_alarms")}
    yield printed("Brier score, and the false alarms of `auto` at a rate that was asked for", table, columns)
    means = table.loc["mean"]
    yield verdict("a mean Brier score no worse than LightGBM's", means["auto", "brier"] <= means["LightGBM", "brier"])


def few_labels(trials: Trials) -> Iterator[str]:
    """Average precision when training has ten of its outliers, and all its normal rows."""
    table = with_mean(
        {name: cross_validated(trials, name, trials.table(name), NUMERIC_PEERS, FEW) for name in TWO_CLASS_TABLES}
    )
    yield from precision_and_lead(f"Average precision with {FEW} labelled outliers", table, 0.03)


def other_tables(trials: Trials) -> Iterator[str]:
    """Further tables, three of them with text or empty cells."""
    frames = {}
    for name, (label, unwanted) in EXPORTS.items():
        frame = pd.read_csv(trials.data / "raw" / f"{name}.csv").drop(columns=unwanted)
        is_outlier = frame.pop(label) == 1
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
        # The peers refuse brackets in a column's name.
        frame = frame.set_axis([f"x{n}" for n in range(frame.shape[1])], axis=1)
        frames[name] = pd.concat([frame, (is_outlier * 1).rename("label")], axis=1)
    for name, outlier in ("breast_cancer", 1), ("cardiotocography", 3):
        frame = trials.table(name)
        frames[name] = frame.assign(label=(frame["label"] == outlier) * 1)
    table = with_mean({name: cross_validated(trials, name, frame, PEERS) for name, frame in frames.items()})
    columns = {f"{word}, {m}": (m, key) for word, key in (("AP", "ap"), ("ROC-AUC", "auc")) for m in ("auto", *PEERS)}
    yield printed("Average precision (AP) and ROC-AUC on other tables", table, columns)


def paper_splits(name: str, frame: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    if name in PAPER_TABLES:
        return list(folds(frame, 10))
    if name == "page_blocks":
        return [(frame[: -published.PAGE_BLOCKS_TEST_ROWS], frame[-published.PAGE_BLOCKS_TEST_ROWS :])]
    if "split" in frame:
        is_test = frame.pop("split") == "test"
        return [(frame[~is_test], frame[is_test])]
    return [train_test_split(frame, test_size=0.3, stratify=frame["label"], random_state=SEED)]


def paper_trial(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """The F-score of `kind`. With one outlier kind, "unknown" stands for it; with several it is an error."""
    scored = odlib.fit(train, label="label").score(test)
    names = pd.Index([*map(str, np.unique(train["label"])), "unknown"])
    actual, named = names.get_indexer(test["label"].astype(str)), names.get_indexer(scored["kind"].astype(str))
    if len(names) == 3:
        named = np.minimum(named, 1)
    return {"f_score": ClassMeasures.from_confusion(confusion(actual, named, len(names))).f_score}


def paper(trials: Trials) -> Iterator[str]:
    """The first paper's F-score on its splits, against the best figure in its Tables 5 and 7."""
    rows, won = [], 0
    for name in (*PAPER_TABLES, *published.TABLE_7):
        splits = enumerate(paper_splits(name, trials.table(name)))
        ours = np.mean([trials.result(f"auto/{name}-paper-{n}", paper_trial, *pair)["f_score"] for n, pair in splits])
        theirs = max((published.TABLE_5 | published.TABLE_7)[name][1])
        rows.append([name, f"{ours:.4f}", f"{theirs:.4f}"])
        won += ours > theirs
    yield markdown("The first paper's F-score", ["table", "auto", "best published"], rows)
    yield verdict(f"above the best published figure on 10 of {len(rows)} tables; it is on {won}", won >= 10)
