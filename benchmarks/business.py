"""The detection benchmark's parts on tables with text, codes and holes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline

import odlib
from benchmarks.markdown import markdown
from benchmarks.trials import SEED, Trials, folds, verdict

TUNING = "adult bank_marketing caravan diabetes_readmission policy_lapse attrition fars_injury"
# No default may be chosen on these.
REPORTING = "car_claims mine_injuries online_shoppers polish_bankruptcy seismic_bumps thyroid_sick travel_insurance"
HALVES = {"tuning": TUNING, "reporting": REPORTING}


def read(trials: Trials, name: str) -> pd.DataFrame:
    return pd.read_parquet(trials.data / "business" / f"{name}.parquet")


def odlib_trial(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    model = odlib.fit(train, label="label", normal=0, missing="keep")
    return {"ap": average_precision_score(test.label, model.score(test).score)}


def catboost_trial(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    from catboost import CatBoostClassifier

    categories = list(train.select_dtypes(exclude="number"))
    x, rows = (each.drop(columns="label").fillna(dict.fromkeys(categories, "")) for each in (train, test))
    peer = CatBoostClassifier(300, learning_rate=0.05, verbose=0, allow_writing_files=False)
    peer.fit(x, train.label, cat_features=categories)
    return {"ap": average_precision_score(test.label, peer.predict_proba(rows)[:, 1])}


def recoded(frame: pd.DataFrame) -> pd.DataFrame:
    """With arbitrary integers in place of each category's levels."""
    random = np.random.default_rng(SEED)
    codes = {}
    for name in frame.select_dtypes(exclude="number"):
        levels = sorted(frame[name].dropna().unique())
        codes[name] = frame[name].map(dict(zip(levels, random.choice(100_000, len(levels), False), strict=True)))
    return frame.assign(**codes)


def business(trials: Trials) -> Iterator[str]:
    """On one stratified split of each table, with a third of its rows held out."""
    for half, names in HALVES.items():
        results = {}
        for name in names.split():
            frame = read(trials, name)
            runs = {
                "odlib": (odlib_trial, frame),
                "CatBoost": (catboost_trial, frame),
                "odlib, recoded": (odlib_trial, recoded(frame)),
            }
            results[name] = {
                method: trials.result(f"business/{name}-{method}", trial, *next(folds(rows)))["ap"]
                for method, (trial, rows) in runs.items()
            }
        found = pd.DataFrame(results).T
        found.loc["mean"] = mean = found.mean()
        lines = ([name, *(f"{ap:.3f}" for ap in row)] for name, row in found.iterrows())
        yield markdown(f"Average precision on the {half} half", ["table", *found.columns], lines)
        lead = mean["odlib"] - mean["CatBoost"]
        yield verdict(f"0.005 above CatBoost; it is {lead:+.3f}", lead >= 0.005)


def text_trial(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    (text,) = train.columns.drop("label")
    peer = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)), LogisticRegression(C=10))
    scores = peer.fit(train[text], train.label).decision_function(test[text])
    return {"odlib": odlib_trial(train, test)["ap"], "character TF-IDF": average_precision_score(test.label, scores)}


def free_text(trials: Trials) -> Iterator[str]:
    pairs = enumerate(folds(read(trials, "sms_spam")))
    mean = pd.DataFrame(trials.result(f"free_text/{n}", text_trial, *pair) for n, pair in pairs).mean()
    yield markdown("Average precision on sms_spam", list(mean.index), [[f"{ap:.3f}" for ap in mean]])
    yield verdict("within 0.02 of TF-IDF", mean["odlib"] >= mean["character TF-IDF"] - 0.02)
