"""The tables and folds of the detection benchmark, and its store of finished trials."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold

PAPER_TABLES = ("pendigits", "optdigits", "forest_cover", "mnist", "htru2", "satimage2", "credit_card")
TUNING_TABLES = ("aloi", "campaign", "glass", "mammography", "musk", "satellite", "smtp", "vowels", "wpbc", "yeast")
TWO_CLASS_TABLES = PAPER_TABLES + TUNING_TABLES
SEED = 1
_FEW_OUTLIERS, _SHUFFLES = 60, 3


@dataclass(frozen=True)
class Trials:
    data: Path
    out: Path
    resume: bool

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(self.data / ("tuning" if name in TUNING_TABLES else "paper") / f"{name}.parquet")

    def result(self, name: str, measure: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        """`measure(*arguments)`, or with --resume what it gave before."""
        path = self.out / f"{name}.json"
        if not (self.resume and path.exists()):
            found = json.dumps(measure(*arguments))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(found)
        return json.loads(path.read_text())


def folds(frame: pd.DataFrame, count: int = 3) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Stratified (train, test) pairs. Where one outlier can swing a fold's figure, the folds are dealt three times."""
    shuffles = _SHUFFLES if np.sum(frame["label"] == 1) < _FEW_OUTLIERS else 1
    splitter = RepeatedStratifiedKFold(n_splits=count, n_repeats=shuffles, random_state=SEED)
    for train, test in splitter.split(frame, frame["label"]):
        yield frame.iloc[train], frame.iloc[test]


def verdict(target: str, met: bool) -> str:
    return f"Target: {target}. {'Met' if met else 'NOT MET'}.\n"
