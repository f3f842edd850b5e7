"""The detection benchmark's parts on tables with text, codes and holes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from pyod.models.ecod import ECOD
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import odlib
from benchmarks.markdown import markdown
from benchmarks.normal_only import normal_split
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


class CatBoost:
    """300 trees at a rate of 0.05, told which columns are categories."""

    def fit(self, x: pd.DataFrame, y: pd.Series) -> CatBoost:
        self.categories = list(x.select_dtypes(exclude="number"))
        self.trees = CatBoostClassifier(300, learning_rate=0.05, verbose=0, allow_writing_files=False)
        self.trees.fit(self._filled(x), y, cat_features=self.categories)
        return self

    def predict_proba(self, x: pd.DataFrame) -> np.ndarray:
        return self.trees.predict_proba(self._filled(x))

    def _filled(self, x: pd.DataFrame) -> pd.DataFrame:
        return x.astype(dict.fromkeys(self.categories, object)).fillna(dict.fromkeys(self.categories, ""))


def catboost_trial(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    peer = CatBoost().fit(train.drop(columns="label"), train.label)
    return {"ap": average_precision_score(test.label, peer.predict_proba(test.drop(columns="label"))[:, 1])}


def recoded(frame: pd.DataFrame) -> pd.DataFrame:
    """With arbitrary integers in place of each category's levels: in turn a shuffled 0, 1, 2, ..., and large ones."""
    random = np.random.default_rng(SEED)
    codes = {}
    for place, name in enumerate(frame.select_dtypes(exclude="number")):
        levels = sorted(frame[name].dropna().unique())
        numbers = random.choice(100_000 if place % 2 else len(levels), len(levels), replace=False)
        codes[name] = frame[name].map(dict(zip(levels, numbers, strict=True)))
    return frame.assign(**codes)


def with_mean(title: str, found: pd.DataFrame) -> str:
    rows = [*found.iterrows(), ("mean", found.mean())]
    return markdown(title, ["table", *found.columns], ([name, *(f"{ap:.3f}" for ap in row)] for name, row in rows))


def mean_precision(trials: Trials, name: str, trial: Callable[..., dict[str, Any]], frame: pd.DataFrame) -> float:
    return np.mean([trials.result(f"{name}-{n}", trial, *pair)["ap"] for n, pair in enumerate(folds(frame))])


def business(trials: Trials) -> Iterator[str]:
    """The mean over each table's three stratified folds."""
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
                method: mean_precision(trials, f"business/{name}-{method}", trial, rows)
                for method, (trial, rows) in runs.items()
            }
        found = pd.DataFrame(results).T
        yield with_mean(f"Average precision on the {half} half", found)
        mean = found.mean()
        lead = mean["odlib"] - mean["CatBoost"]
        yield verdict(f"0.005 above CatBoost; it is {lead:+.3f}", lead >= 0.005)
        change = mean["odlib, recoded"] - mean["odlib"]
        yield verdict(f"no loss when recoded; the change is {change:+.3f}", round(change, 3) >= 0)


def as_numbers(train: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For peers that take numbers only: standardised, with medians for empty cells and indicators for common levels."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    levels = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=20, sparse_output=False)
    encoder = make_column_transformer((numbers, make_column_selector(dtype_include="number")), remainder=levels)
    return encoder.fit_transform(train), encoder.transform(test)


def unlabelled_trial(frame: pd.DataFrame) -> dict[str, Any]:
    normal, rest, truth = normal_split(frame)
    x, rows = as_numbers(normal, rest)
    found = {
        "normal rows: odlib": odlib.fit(normal, rest_normal=True, missing="keep").score(rest).score,
        "5 nearest rows": NearestNeighbors(n_neighbors=5).fit(x).kneighbors(rows)[0].mean(axis=1),
    }
    precisions = {name: average_precision_score(truth, score) for name, score in found.items()}

    train, test = next(folds(frame))
    train = train.drop(columns="label")
    x, rows = as_numbers(train, test[train.columns])
    found = {
        "no labels: odlib": odlib.fit(train, missing="keep").score(test).score,
        "isolation forest": -IsolationForest(random_state=SEED).fit(x).score_samples(rows),
        "ECOD": ECOD().fit(x).decision_function(rows),
    }
    precisions |= {name: average_precision_score(test.label, score) for name, score in found.items()}
    return precisions | {"chance": test.label.mean()}


def business_unlabelled(trials: Trials) -> Iterator[str]:
    """The reporting half, with no labelled outlier to learn from."""
    names = REPORTING.split()
    results = {
        name: trials.result(f"business/{name}-unlabelled", unlabelled_trial, read(trials, name)) for name in names
    }
    yield with_mean("Average precision on the reporting half, without labelled outliers", pd.DataFrame(results).T)


def text_trial(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    (text,) = train.columns.drop("label")
    peer = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)), LogisticRegression(alpha=0.1))
    scores = peer.fit(train[text], train.label).decision_function(test[text])
    return {"odlib": odlib_trial(train, test)["ap"], "character TF-IDF": average_precision_score(test.label, scores)}


def free_text(trials: Trials) -> Iterator[str]:
    pairs = enumerate(folds(read(trials, "sms_spam")))
    mean = pd.DataFrame(trials.result(f"free_text/{n}", text_trial, *pair) for n, pair in pairs).mean()
    yield markdown("Average precision on sms_spam", list(mean.index), [[f"{ap:.3f}" for ap in mean]])
    yield verdict("within 0.02 of TF-IDF", mean["odlib"] >= mean["character TF-IDF"] - 0.02)
