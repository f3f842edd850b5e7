"""The options of each command."""

import datetime
import re
from itertools import product
from typing import Any, Literal, Self

from pydantic import (
    model_validator,
)

from odlib.options.fields import Duration, Options, Text, Texts, option
from odlib.options.groups import (
    REST_NORMAL,
    AlertOptions,
    FitOptions,
    LabelOptions,
    MethodOptions,
    NightOptions,
    ReviewOptions,
    TableOptions,
    ThresholdOptions,
)
from odlib.options.running import DateOptions, RunOptions

RankingMeasure = Literal[
    "average_precision", "roc_auc", "precision_at_n", "f1", "balanced_accuracy", "detection_rate", "f_score", "g_mean"
]


def is_database(url: str) -> bool:
    return url.startswith(("postgresql://", "postgres://"))


class TableJob(DateOptions, RunOptions):
    """The input and the model. What training and scoring share."""

    data: Text = option(..., "a file, folder, glob, fsspec URL or database URL; it may hold {date}", "DATA", path=True)
    model: Text = option(..., "the model's folder", "DIR", path=True)
    date: datetime.date | None = option(None, "the night, which also fills {date} (default: today)", "YYYY-MM-DD")
    query: str | None = option(None, "the SELECT to run where DATA is a postgresql:// URL; {date} is bound", "SQL")
    history: Text | None = option(None, "earlier rows of the entities, which odlib has not seen", "DATA", path=True)
    labels: Text | None = option(None, "files of ids and labels that come late; it may hold {date}", "DATA", path=True)
    wait_for_input: Duration = option(datetime.timedelta(), "how long to wait for late input, such as 2h", "TIME")
    notify: str | None = option(None, "the Prefect notification block that hears of a failure or a fall", "TYPE/NAME")

    @property
    def is_dated(self) -> bool:
        return bool(re.search(r"\{date\}|\$1", self.query or self.data))

    @model_validator(mode="after")
    def _query_fits(self) -> Self:
        if is_database(self.history or ""):
            raise ValueError("--history takes files, not a database. Export the earlier rows, or backfill them.")
        if is_database(self.labels or ""):
            raise ValueError("--labels takes files, not a database. Export the ids and their labels.")
        if is_database(self.data) and not self.query:
            raise ValueError("DATA is a database, so it needs --query, such as 'SELECT * FROM t WHERE day = {date}'.")
        if self.query and not is_database(self.data):
            raise ValueError("--query needs a database as DATA, such as postgresql://user@host/name.")
        return self


class TrainJob(FitOptions, TableJob):
    """Train a model on a table, and save it as a new version."""

    window: Duration | None = option(None, "train on the latest nights of DATA whose labels are in, such as 8w", "TIME")
    out: Text | None = option(None, "the folder of results, whose recorded labels are learned too", "DIR", path=True)

    @property
    def has_labels(self) -> bool:
        return self.label is not None or self.labels is not None

    @model_validator(mode="after")
    def _window_of_nights(self) -> Self:
        if self.window is not None and self.window < datetime.timedelta(days=1):
            raise ValueError("--window counts whole nights. Write it like 56d or 8w.")
        if self.window and not self.is_dated:
            raise ValueError("--window chooses nights by their dates, so the input must hold {date}. Add it.")
        return self


class ScoreJob(AlertOptions, NightOptions, TableJob):
    """Score a night's table, and publish the results."""

    out: Text = option(..., "the folder of results", "DIR", path=True)
    max_rejected: float = option(0.1, "refuse a night with a larger share of rejected rows", "SHARE", ge=0, le=1)
    alerts_table: str | None = option(None, "a PostgreSQL table that gets the alerts too", "TABLE")
    alerts_database: str | None = option(None, "the database of that table (default: DATA, if it is one)", "URL")
    rest_normal: bool = option(False, REST_NORMAL)
    rescore: bool = option(False, "score a published night with the current version, not with its first one")

    @model_validator(mode="after")
    def _alerts_fit(self) -> Self:
        if self.alerts_table and not is_database(self.alerts_database or self.data):
            raise ValueError("--alerts-table needs --alerts-database, such as postgresql://user@host/name.")
        if self.alerts_database and not self.alerts_table:
            raise ValueError("--alerts-database needs --alerts-table, the name of the table to write.")
        return self


class BackfillJob(ScoreJob):
    """Score a range of nights on one cluster, and skip published ones whose input is unchanged."""

    from_: datetime.date = option(..., "the first night", "YYYY-MM-DD")
    to: datetime.date = option(..., "the last night", "YYYY-MM-DD")
    force: bool = option(False, "score unchanged nights too")

    @model_validator(mode="after")
    def _a_range(self) -> Self:
        if self.date:
            raise ValueError("A backfill takes its nights from --from and --to. Leave out the date.")
        if self.from_ > self.to:
            raise ValueError(f"--from {self.from_} is after --to {self.to}. Swap them.")
        if self.from_ < self.to and not self.is_dated:
            raise ValueError("The input holds no {date}, so every night would get the same rows. Add it.")
        return self


class ScheduleJob(Options):
    """Run a job file on its cron schedule, until stopped."""

    job_file: Text = option(..., "the job file; each run reads it anew", "JOB.yaml")
    port: int | None = option(None, "the port of a local Prefect server and its UI (default: 4200)", ge=1, le=65535)


class ModelsJob(Options):
    """List a model's versions with their held-out and real quality, or choose one."""

    model: Text = option(..., "the model's folder", "DIR", path=True)
    use: str | None = option(None, "make this version the current one, until --release", "VERSION")
    release: bool = option(False, "let training replace the current version again")


class EvaluateJob(TableOptions, ThresholdOptions, MethodOptions, RunOptions):
    """Compare methods on labelled tables, on rows that they did not learn from."""

    data: Texts = option(..., "the tables: each a file, folder, glob or fsspec URL", "DATA", path=True, min_length=1)
    label: Text = option(..., "the column of known classes", "COL")
    out: Text = option(..., "the folder of results", "DIR", path=True)
    method: Texts = option((), "a method to compare (default: auto, sae-pnn and iforest)", "NAME")
    folds: int | None = option(
        None,
        "random folds (default: 5), or later periods with --time; 1 tests an unsupervised fit on its own rows",
        ge=1,
    )
    hold_out: float | None = option(
        None, "test on this share of each class, or on the latest share with --time", "SHARE", gt=0, lt=1
    )
    split: Text | None = option(None, "a column that marks the test rows, in the tables that have it", "COL")
    test_value: Text = option("test", "the value of the split column that marks a test row", "VALUE")
    rest_normal: bool = option(False, "a row with no label is normal, once it is older than the label delay")
    unsupervised: bool = option(False, "hide the labels from training, and use them only to judge")
    sweep: str | None = option(None, "an option to vary and plot, such as sigma=0.1,0.3,1", "OPTION=A,B,...")
    rank_by: RankingMeasure = option("average_precision", "the measure that ranks the methods")
    date: datetime.date | None = option(None, "the date that fills {date} (default: today)", "YYYY-MM-DD")

    @property
    def swept(self) -> tuple[str | None, tuple[str, ...]]:
        """The option that varies, and its values."""
        if self.sweep is None:
            return None, ()
        name, _, values = self.sweep.partition("=")
        return name.strip(" -").replace("-", "_"), tuple(map(str.strip, values.split(",")))

    def fit_options(self) -> list[FitOptions]:
        """The options of each model to train: every method, at every value of the sweep."""
        usual_methods = ("auto", "hybrid-iforest" if self.unsupervised else "sae-pnn", "iforest")
        hidden_labels: dict[str, Any] = {"label": None, "normal": (), "rest_normal": False} if self.unsupervised else {}
        name, values = self.swept
        settings = [{name: value} for value in values] if name else [{}]
        models = []
        for method, setting in product(self.method or usual_methods, settings):
            models.append(FitOptions.from_options(self, method=method, **hidden_labels, **setting))
        return list(dict.fromkeys(models))

    @model_validator(mode="after")
    def _one_experiment(self) -> Self:
        if self.folds is not None and self.hold_out is not None:
            raise ValueError("Give either --folds or --hold-out, not both.")
        if self.folds == 1 and not self.unsupervised:
            raise ValueError("One fold would test on the training labels. Give 2 or more, or add --unsupervised.")
        name, values = self.swept
        known = [*MethodOptions.model_fields, *ThresholdOptions.model_fields]
        if name is not None and (name not in known or not all(values)):
            raise ValueError(f"Cannot sweep {self.sweep!r}. Write OPTION=A,B,... with one of {', '.join(known)}.")
        self.fit_options()  # each value of the sweep must be valid
        return self


class LearnJob(ReviewOptions):
    """Teach a model the labels of reviewed rows, and save it as a new version."""

    reviewed: Text | None = option(
        None, "a night's workbook, or other rows with labels (default: the labels recorded in --out)", "FILE", path=True
    )
    model: Text = option(..., "the model's folder", "DIR", path=True)
    out: Text | None = option(None, "the folder of results, in whose alerts ids are looked up", "DIR", path=True)

    @model_validator(mode="after")
    def _some_reviews(self) -> Self:
        if self.reviewed is None and self.out is None:
            raise ValueError("Name the reviewed rows, or give --out to learn the labels that are recorded there.")
        return self


class LabelJob(LabelOptions, DateOptions):
    """Record labels that came after scoring, and measure the published nights against them."""

    labels: Text = option(..., "ids and their labels, or a night's workbook with verdicts", "LABELS", path=True)
    model: Text = option(..., "the model's folder", "DIR", path=True)
    out: Text = option(..., "the folder of results", "DIR", path=True)
    rest_normal: bool = option(False, REST_NORMAL)
    label_delay: Duration | None = option(
        None, "how old a row is when its label is known (default: as trained)", "TIME"
    )
    date: datetime.date | None = option(None, "the day of the list, which fills {date} (default: today)", "YYYY-MM-DD")
    notify: str | None = option(None, "the Prefect notification block that hears of a failure or a fall", "TYPE/NAME")


class DemoJob(Options):
    """Train and score on real data that ships with scikit-learn."""

    folder: Text = option("odlib-demo", "where to put the data, the model and the results", "DIR")


class FetchJob(Options):
    """Download a public table to try odlib on."""

    name: Literal["forest_cover", "credit_card"] = option(..., "forest_cover or credit_card")
    file: Text | None = option(None, "the Parquet file to write (default: NAME.parquet)", "FILE")
