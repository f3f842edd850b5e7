"""The detection benchmark's parts on outliers that training had no label for. `benchmarks.detection` runs them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pyod.models.ecod import ECOD
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, f1_score

import odlib
from benchmarks.labelled import PEERS
from benchmarks.markdown import markdown
from benchmarks.trials import SEED, TWO_CLASS_TABLES, Trials, folds, verdict
from odlib.tables.classes import rare_classes

METHODS = ("auto", "isolation forest", "ECOD")
SEVERAL_KINDS_TABLES = ("shuttle", "page_blocks", "ann_thyroid", "wine_quality_white", "cardiotocography")
SEEDS = range(10, 15)
ATTACKS_KEPT = 0.05


def trial(method: str, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    train, rows, more = train.drop(columns="label"), test.drop(columns="label"), {}
    if method == "auto":
        scored = odlib.fit(train).score(rows)
        score, more = scored["score"], {"flagged": scored["is_outlier"].mean()}
    elif method == "ECOD":
        score = ECOD().fit(train.to_numpy(float)).decision_function(rows.to_numpy(float))
    else:
        score = -IsolationForest(random_state=SEED).fit(train).score_samples(rows)
    return more | {"ap": average_precision_score(test["label"], score)}


def compared(trials: Trials, title: str, frames: Iterator[tuple[str, pd.DataFrame]]) -> tuple[str, pd.Series]:
    """A table of the means over folds, and each method's mean over the tables."""
    rows = {}
    for name, frame in frames:
        found = [
            [trials.result(f"no_labels/{name}-{fold}-{method}", trial, method, *pair) for method in METHODS]
            for fold, pair in enumerate(folds(frame))
        ]
        rows[name] = np.mean([[*(each["ap"] for each in fold), fold[0]["flagged"]] for fold in found], axis=0)
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    lines = ([name, *(f"{ap:.3f}" for ap in row[:-1]), f"{row[-1]:.2%}"] for name, row in rows.items())
    return markdown(title, ["table", *METHODS, "auto flags"], lines), pd.Series(rows["mean"][:-1], METHODS)


def two_classes(frame: pd.DataFrame) -> pd.DataFrame:
    sizes = frame["label"].value_counts()
    outlier = frame["label"].isin(sizes.index[rare_classes(sizes.tolist())])
    return frame.drop(columns="split", errors="ignore").assign(label=outlier.astype(int))


def no_labels(trials: Trials) -> Iterator[str]:
    frames = ((name, trials.table(name)) for name in TWO_CLASS_TABLES)
    table, means = compared(trials, "Average precision without labels", frames)
    yield table
    yield verdict("a mean of 0.41", means["auto"] >= 0.41)
    frames = ((name, two_classes(trials.table(name))) for name in SEVERAL_KINDS_TABLES)
    table, means = compared(trials, "Other tables without labels, their rare classes as the outliers", frames)
    yield table
    yield verdict("ahead of ECOD", means["auto"] > means["ECOD"])


def nsl_kdd(trials: Trials, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """The training rows with few of their attacks, the test rows, and which of those are of unseen kinds."""
    frame = pd.read_parquet(trials.data / "nsl_kdd.parquet")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number").columns.drop("label"), "category"))
    train, test = (frame[frame["split"] == split].drop(columns="split") for split in ("train", "test"))
    kept = (train["label"] == "normal") | (np.random.default_rng(seed).random(len(train)) < ATTACKS_KEPT)
    return train[kept], test, ~test["label"].isin(train["label"])


def unseen_trial(trials: Trials, seed: int) -> dict[str, Any]:
    train, test, unseen = nsl_kdd(trials, seed)
    normal, rows = test["label"] == "normal", test.drop(columns="label")
    is_attack = train["label"] != "normal"
    scored = odlib.fit(train, label="label", normal="normal", seed=seed).score(rows)
    scores = {
        "auto": scored["score"],
        "auto, two classes": odlib.fit(train.assign(label=is_attack), label="label", seed=seed).score(rows)["score"],
        "novelty alone": scored["novelty"],
        "probability alone": scored["probability"],
        "LightGBM": PEERS["LightGBM"]().fit(train.drop(columns="label"), is_attack).predict(rows, raw_score=True),
    }
    return {name: np.mean(score[unseen] > np.quantile(score[normal], 0.99)) for name, score in scores.items()}


def unseen_kinds(trials: Trials) -> Iterator[str]:
    found = pd.DataFrame({seed: trials.result(f"unseen_kinds/{seed}", unseen_trial, trials, seed) for seed in SEEDS})
    lines = ([name, *(f"{share:.0%}" for share in row.agg(["mean", "min", "max"]))] for name, row in found.iterrows())
    title = f"NSL-KDD: rows of unseen kinds found at 1% false alarms, {len(SEEDS)} seeds"
    yield markdown(title, ["ranked by", "mean", "lowest", "highest"], lines)
    yield verdict("at least 50% on each sample", found.loc["auto"].min() >= 0.5)


def cost_trial(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    model = odlib.fit(train, label="label", normal=0)
    decision = model.fitted.decision
    assert decision.novelty_rule is not None
    without_novelty = replace(decision, novelty_rule=None, threshold=decision.novelty_rule.cut)
    bare = odlib.Model(replace(model.fitted, decision=without_novelty))
    truth, scored = test["label"], [each.score(test) for each in (model, bare)]
    return {
        "average precision": np.subtract(*(average_precision_score(truth, each["score"]) for each in scored)),
        "F1": np.subtract(*(f1_score(truth, each["is_outlier"]) for each in scored)),
    }


def novelty_cost(trials: Trials) -> Iterator[str]:
    found = pd.DataFrame(
        {
            name: trials.result(f"novelty_cost/{name}", cost_trial, *next(folds(trials.table(name))))
            for name in TWO_CLASS_TABLES
        }
    )
    lines = (
        [name, *(f"{x:+.3f}" for x in row.agg(["mean", "median", "min"])), row.idxmin()]
        for name, row in found.iterrows()
    )
    yield markdown(
        "What novelty changes on labelled tables, first fold", ["measure", "mean", "median", "worst", "on"], lines
    )
