"""The detection benchmark's parts on reasons and on learning from reviews. `benchmarks.detection` runs them."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import odlib
from benchmarks.markdown import markdown
from benchmarks.trials import SEED, Trials, folds, verdict
from benchmarks.unlabelled import SEEDS, nsl_kdd

PUSHED_ROWS, DEVIATIONS = 2900, 40
REASON_TABLES = ("credit_card", "forest_cover", "pendigits", "mnist", "campaign")
REVIEWED, LEAST_ROWS, DRAWS = 20, 100, 3


def pushed(model: odlib.Model, normal: pd.DataFrame, deviations: pd.Series) -> dict[str, float]:
    """Push each column in turn, up or down, in rows that were no alerts."""
    rng = np.random.default_rng(SEED)
    rows = normal[~model.score(normal)["is_outlier"]].sample(PUSHED_ROWS, replace=True, random_state=SEED)
    columns = np.arange(len(rows)) % rows.shape[1]
    signs = np.eye(rows.shape[1])[columns] * rng.choice([-1, 1], (len(rows), 1))
    rows = rows + DEVIATIONS * signs * deviations.to_numpy()
    alert = model.score(rows)["is_outlier"].to_numpy()
    named = model.explain(rows)["reason_1"].to_numpy() == rows.columns[columns]
    return {"pushed": np.mean(alert & named)}


def resets(model: odlib.Model, outliers: pd.DataFrame, normal: pd.DataFrame) -> dict[str, float]:
    """How far the score falls when three columns take the normal rows' medians."""
    named = model.explain(outliers)[["reason_1", "reason_2", "reason_3"]].to_numpy(object)
    z = ((outliers - normal.mean()) / normal.std()).abs().fillna(0)
    is_reason = (named[:, :, None] == outliers.columns.to_numpy()).any(axis=1)
    has_top_z = z.rank(axis=1, method="first") > z.shape[1] - 3
    before = model.score(outliers)["score"]

    def fall(reset: Any) -> pd.Series:
        return before - model.score(outliers.mask(reset, normal.median(), axis=1))["score"]

    ours = fall(is_reason)
    by_z = fall(has_top_z)
    return {"fall": ours.mean(), "z_fall": by_z.mean(), "more": (ours > by_z).mean(), "less": (ours < by_z).mean()}


def reasons_trial(frame: pd.DataFrame, labelled: bool) -> dict[str, Any]:
    train, test = next(folds(frame.astype(float)))
    model = odlib.fit(train, label="label") if labelled else odlib.fit(train, exclude=["label"])
    columns = list(model.fitted.schema.names)
    normal = test.loc[test["label"] == 0, columns]
    outliers = test.loc[test["label"] == 1, columns]
    trained_normal = train.loc[train["label"] == 0, columns]
    return pushed(model, normal, train[columns].std()) | resets(model, outliers, trained_normal)


def reasons(trials: Trials) -> Iterator[str]:
    found = {
        (name, labels): trials.result(f"reasons/{name}-{labels}", reasons_trial, trials.table(name), labels == "yes")
        for name in REASON_TABLES
        for labels in ("yes", "no")
    }
    headings = ["table", "labels", "pushed column found", "fall by reasons", "by z-scores", "rows better", "rows worse"]
    forms = "{pushed:.1%} {fall:.2f} {z_fall:.2f} {more:.0%} {less:.0%}"
    yield markdown("Reasons", headings, ([*key, *forms.format(**each).split()] for key, each in found.items()))
    least = min(found["credit_card", labels]["pushed"] for labels in ("yes", "no"))
    yield verdict(
        f"on credit_card a pushed column is an alert's first reason 90% of the time ({least:.1%})", least >= 0.9
    )
    ahead = all(each["fall"] > each["z_fall"] for each in found.values())
    yield verdict("resetting the reasons lowers the score more than resetting the largest z-scores", ahead)


def taught(model: odlib.Model, test: pd.DataFrame, kind: str, seed: int) -> dict[str, float]:
    """Learn some rows of a kind, and then, as the next morning would, some of the false alarms that this caused."""
    rows = test[test["label"] == kind].sample(frac=1, random_state=seed)
    normal = test[test["label"] == "normal"]
    start = time.perf_counter()
    first = model.learn(rows[:REVIEWED], new_kind=kind)
    seconds = time.perf_counter() - start
    before = model.score(normal)["is_outlier"]
    after = first.score(normal)["is_outlier"]
    caused = normal[after & ~before].sample(frac=1, random_state=seed)[:REVIEWED]
    second = first.learn(caused) if len(caused) else first
    rest = normal.drop(caused.index)
    unreviewed = rows[REVIEWED:]
    return {
        "before": model.score(unreviewed)["is_outlier"].mean(),
        "named": (first.score(unreviewed)["kind"] == kind).mean(),
        "rise": 100 * (after.mean() - before.mean()),
        "named_later": (second.score(unreviewed)["kind"] == kind).mean(),
        "rise_later": 100 * (second.score(rest)["is_outlier"].mean() - before[rest.index].mean()),
        "seconds": seconds,
    }


def reviews_trial(trials: Trials) -> dict[str, Any]:
    train, test, unseen = nsl_kdd(trials, SEEDS[0])
    model = odlib.fit(train, label="label", normal="normal")
    sizes = test.loc[unseen, "label"].value_counts()
    found = {}
    for kind, rows in sizes[sizes >= LEAST_ROWS].items():
        draws = pd.DataFrame(taught(model, test, kind, seed) for seed in range(DRAWS))
        found[kind] = draws.mean().to_dict() | {"rows": rows}
    return found


def reviews(trials: Trials) -> Iterator[str]:
    found = trials.result("reviews", reviews_trial, trials)
    headings = ["kind", "rows", "flagged before", "named after", "false alarms, points", "named later", "points later"]
    forms = "{rows} {before:.0%} {named:.0%} {rise:+.2f} {named_later:.0%} {rise_later:+.2f}"
    lines = ([kind, *forms.format(**each).split()] for kind, each in found.items())
    yield markdown(f"NSL-KDD: learning {REVIEWED} rows of an unseen kind", headings, lines)
    yield f"`Model.learn` took {np.median([each['seconds'] for each in found.values()]):.2f} s.\n"
    missed = [kind for kind, each in found.items() if each["named"] <= 0.5 or each["rise"] >= 0.5]
    target = (
        f"most rows named, and false alarms up by under half a point ({len(found) - len(missed)} of {len(found)} kinds)"
    )
    yield verdict(target, not missed)
