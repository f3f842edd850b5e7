"""The outcomes of an evaluation, as tables."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from odlib.errors import listing
from odlib.evaluation.trials import FALSE_ALARM_RATES, RECALLS, Outcome
from odlib.model.summary import TrainingSummary
from odlib.options import EvaluateJob, FitOptions, RankingMeasure
from odlib.stats.significance import PairedTest, paired_tests
from odlib.tables.classes import Classes

KEYS = ["table", "method", "setting"]
# The measures that the ranked table shows, with their headings.
HEADINGS = {
    "average_precision": "AP",
    "roc_auc": "ROC-AUC",
    "balanced_accuracy": "bal. acc.",
    "f_score": "F-score",
    "g_mean": "G-mean",
    "detection_rate": "DR",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "precision_at_n": "P@n",
    "accuracy": "accuracy",
}
TIMINGS = {"fit_seconds": "fit s", "score_seconds": "score s"}


@dataclass(frozen=True)
class TableResult:
    name: str
    division: str
    classes: Classes
    training_summary: TrainingSummary
    sampled_rows: int
    outcomes: tuple[Outcome, ...]

    def __str__(self) -> str:
        read = self.training_summary.read
        rejected = sum(self.training_summary.rejected.values())
        sampled = f", {self.sampled_rows:,} sampled" if self.sampled_rows < read - rejected else ""
        return f"{read:,} rows, {rejected:,} rejected{sampled}; {self.division}"


@dataclass(frozen=True)
class Entry:
    """One method at one setting on one table, over all folds."""

    table: TableResult
    method: str
    setting: str  # such as "sigma=0.3", or empty without a sweep
    outcomes: tuple[Outcome, ...]

    @property
    def name(self) -> str:
        return f"{self.method} {self.setting}".strip()

    @property
    def keys(self) -> dict[str, str]:
        return dict(zip(KEYS, (self.table.name, self.method, self.setting), strict=True))

    @property
    def predicted_names(self) -> tuple[str, ...]:
        return *self.table.classes.names, "unknown"

    @cached_property
    def confusion(self) -> np.ndarray:
        """Summed over the folds. The column for `unknown` is there only if it was ever predicted."""
        summed = np.sum([outcome.confusion for outcome in self.outcomes], axis=0)
        matrix = summed[:-1].round().astype(np.int64)  # no row is actually `unknown`
        return matrix if matrix[:, -1].any() else matrix[:, :-1]

    @cached_property
    def curves(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The means over the folds that have outliers."""
        recalls = pd.DataFrame([outcome.recalls for outcome in self.outcomes]).mean().to_numpy()
        precisions = pd.DataFrame([outcome.precisions for outcome in self.outcomes]).mean().to_numpy()
        return {"roc": (FALSE_ALARM_RATES, recalls), "precision_recall": (RECALLS, precisions)}


@dataclass(frozen=True)
class Evaluation:
    """What `odlib evaluate` found. Print it for the ranked table."""

    job: EvaluateJob
    tables: tuple[TableResult, ...]

    @cached_property
    def entries(self) -> list[Entry]:
        entries = []
        for table in self.tables:
            for options in self.job.fit_options():
                outcomes = tuple(outcome for outcome in table.outcomes if outcome.options == options)
                entries.append(Entry(table, options.method, self._setting(options), outcomes))
        return entries

    def _setting(self, options: FitOptions) -> str:
        name, _ = self.job.swept
        return f"{name}={getattr(options, name)}" if name else ""

    @cached_property
    def measures(self) -> pd.DataFrame:
        """One row for each table, method and fold."""
        rows = []
        for entry in self.entries:
            rows += [entry.keys | {"fold": outcome.fold} | outcome.measures for outcome in entry.outcomes]
        return pd.DataFrame(rows)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each table and method: the means over the folds, their deviations, and the rank in the table."""
        folds = self.measures.drop(columns="fold").groupby(KEYS, sort=False)
        means = folds.mean()
        means[list(TIMINGS)] = folds[list(TIMINGS)].median()  # the first fold also pays for imports and compiling
        rank = means.groupby("table")[self.job.rank_by].rank(ascending=False, na_option="bottom").rename("rank")
        deviations = folds[list(HEADINGS)].std().add_suffix("_std")
        return pd.concat([rank, means, deviations], axis=1).reset_index()

    @cached_property
    def t_tests(self) -> pd.DataFrame:
        """Each pair of methods, by each measure that can rank them."""
        by_method = self.summary.groupby(_names(self.summary), sort=False)
        rows = []
        for measure in get_args(RankingMeasure):
            on_tables = {str(name): summary[measure].tolist() for name, summary in by_method}
            rows += [{"measure": measure} | vars(test) for test in paired_tests(on_tables)]
        types: dict[str, Any] = {"measure": str} | {field.name: field.type for field in fields(PairedTest)}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    @property
    def frames(self) -> dict[str, pd.DataFrame]:
        """All that is written as Parquet, by file name."""
        cells = []
        curves = []
        for entry in self.entries:
            for (actual, predicted), rows in np.ndenumerate(entry.confusion):
                classes = {"actual": entry.table.classes.names[actual], "predicted": entry.predicted_names[predicted]}
                cells.append(entry.keys | classes | {"rows": rows})
            for name, (x, y) in entry.curves.items():
                curves.append(pd.DataFrame(entry.keys | {"curve": name, "x": x, "y": y}))
        return {
            "measures": self.measures,
            "summary": self.summary,
            "t_tests": self.t_tests,
            "confusion": pd.DataFrame(cells),
            "curves": pd.concat(curves, ignore_index=True),
        }

    def ranking(self, table: str | None = None) -> pd.DataFrame:
        """The methods, best first, under short headings: on one table, or by their means over all."""
        rows = self.summary if table is None else self.summary[self.summary["table"] == table]
        headings = {"rank": "rank", self.job.rank_by: HEADINGS[self.job.rank_by]} | HEADINGS | TIMINGS
        means = rows.groupby(_names(rows), sort=False)[list(headings)].mean()
        return means.sort_values(self.job.rank_by, ascending=False, kind="stable").rename(columns=headings)

    @property
    def ranking_tests(self) -> pd.DataFrame:
        return self.t_tests[self.t_tests["measure"] == self.job.rank_by]

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        for table in self.tables:
            yield f"{table.name}: {table}; outliers are {listing(table.classes.named(outlier=True))}"
            yield _text(self.ranking(table.name))
        if len(self.tables) > 1:
            yield f"Means over {len(self.tables)} tables"
            yield _text(self.ranking())


def _names(rows: pd.DataFrame) -> pd.Series:
    return (rows["method"] + " " + rows["setting"]).str.strip().rename(None)


def _text(ranking: pd.DataFrame) -> str:
    short = {"rank": "{:.3g}".format} | dict.fromkeys(TIMINGS.values(), "{:.2f}".format)
    return ranking.to_string(float_format="{:.4f}".format, formatters=short) + "\n"
