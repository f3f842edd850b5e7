"""The detection benchmark's part on training with normal rows only."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import odlib
from benchmarks.markdown import markdown
from benchmarks.trials import SEED, TWO_CLASS_TABLES, Trials, verdict

MOST_TRAINING_ROWS, TIMED_ROWS = 8000, 30_000


def normal_split(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Half of the normal rows to train on, the other rows, and their labels."""
    normal = frame.index[frame.label == 0]
    chosen = np.random.default_rng(SEED).permutation(normal)[: min(len(normal) // 2, MOST_TRAINING_ROWS)]
    rows = frame.drop(columns="label")
    return rows.loc[chosen], rows.drop(chosen), frame.label.drop(chosen)


def trial(frame: pd.DataFrame) -> dict[str, Any]:
    train, test, truth = normal_split(frame)
    model = odlib.fit(train, rest_normal=True)
    scaler = StandardScaler().fit(train)
    neighbours = NearestNeighbors(n_neighbors=5).fit(scaler.transform(train))

    def peer(rows: pd.DataFrame) -> np.ndarray:
        return neighbours.kneighbors(scaler.transform(rows))[0].mean(axis=1)

    scores = {"odlib": model.score(test).score, "5 nearest rows": peer(test)}
    found = {name: average_precision_score(truth, score) for name, score in scores.items()}

    timed = test.sample(TIMED_ROWS, replace=True, random_state=SEED)
    seconds = []
    for score in model.score, peer:
        start = time.process_time()
        score(timed)
        seconds.append(time.process_time() - start)
    return found | {"times as fast": seconds[1] / seconds[0]}


def normal_only(trials: Trials) -> Iterator[str]:
    """Speeds are by processor time, so that neither gains from its threads."""
    results = {name: trials.result(f"normal_only/{name}", trial, trials.table(name)) for name in TWO_CLASS_TABLES}
    found = pd.DataFrame(results).T
    slowest = found["times as fast"].min()
    found.loc["mean"] = mean = found.mean()
    lines = ([name, *(f"{ap:.3f}" for ap in row.iloc[:-1]), f"{row.iloc[-1]:.0f}"] for name, row in found.iterrows())
    yield markdown("Average precision after training on normal rows only", ["table", *found.columns], lines)
    lead = mean["odlib"] - mean["5 nearest rows"]
    yield verdict(f"0.04 above nearest neighbours; it is {lead:+.3f}", lead >= 0.04)
    yield verdict(f"ten times their speed on each table; the least is {slowest:.1f}", slowest >= 10)
