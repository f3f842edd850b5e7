"""Every option, defined once. Flags, job files, flow parameters and `odlib.fit` all come from these classes."""

import codecs
import datetime
import re
import zoneinfo
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from odlib.errors import OdlibError, suggestion
from odlib.methods import method_named
from odlib.passwords import without_password


def _as_text(value: Any) -> Any:
    return value if value is None or isinstance(value, Mapping | list) else str(value)


def _as_several(value: Any) -> Any:
    if value is None:
        return ()
    return (value,) if isinstance(value, str) or not hasattr(value, "__iter__") else tuple(value)


def _as_duration(value: Any) -> Any:
    if not isinstance(value, str) or value.startswith("P"):  # ISO 8601, in which Prefect stores it
        return value
    if not re.fullmatch(r"0|(\d{1,5}(\.\d+)? ?[dhms] ?)+", value):
        raise ValueError(f"{value!r} is not a length of time. Write it like 90s, 45m or 2h30m.")
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    return sum(float(amount) * units[unit] for amount, unit in re.findall(r"([\d.]+) ?([dhms])", value))


def _shown(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_shown, value))
    return without_password(value) if isinstance(value, str) else value


def is_database(url: str) -> bool:
    return url.startswith(("postgresql://", "postgres://"))


Duration = Annotated[datetime.timedelta, BeforeValidator(_as_duration)]
Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_several)]
Activation = Literal["linear", "relu", "sigmoid", "tanh"]
RankingMeasure = Literal[
    "average_precision", "roc_auc", "precision_at_n", "f1", "balanced_accuracy", "detection_rate", "f_score", "g_mean"
]
Missing = Literal["auto", "drop", "keep"]
Scaling = Literal["robust", "standard", "minmax", "none"]


def option(default: Any, meaning: str, word: str = "N", *, path: bool = False, **bounds: Any) -> Any:
    """A field with its help text. `word` stands for its value in usage lines; a `path` is relative to its job file."""
    return Field(default, description=meaning, json_schema_extra={"word": word, "path": path}, **bounds)


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @field_serializer("*", mode="wrap", when_used="json")
    def _stored(self, value: Any, serialize: Any) -> Any:
        """Prefect's parameters, manifests and reports are all made from the JSON form."""
        return serialize(_shown(value))

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        return ((name, _shown(value)) for name, value in super().__repr_args__())

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Validate the values, and say in one message what is wrong with them."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise OdlibError(" ".join(map(cls._complaint, error.errors()))) from None

    @classmethod
    def _complaint(cls, problem: Any) -> str:
        name = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            return f"There is no option {name!r}.{suggestion(name, cls.model_fields)}"
        if problem["type"] == "missing":
            return f"The option {name.rstrip('_')!r} is required: {cls.model_fields[name].description}."
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        return f"The option {name!r} cannot be {without_password(repr(problem['input']))}. {problem['msg']}."

    @classmethod
    def within(cls, other: "Options", **changes: Any) -> Self:
        """These options, with the values that were set in a wider or overlapping set."""
        shared = other.model_fields_set & cls.model_fields.keys()
        return cls.checked({name: getattr(other, name) for name in shared} | changes)


Kind = TypeVar("Kind", bound=Options)


class ReadOptions(Options):
    """How text is read."""

    delimiter: str | None = option(None, "the separator in CSV files (default: detected)", "CHAR")
    decimal: Literal[".", ","] | None = option(None, "the decimal mark in text (default: detected)")
    encoding: str | None = option(None, "the encoding of text files (default: UTF-8)", "NAME")
    header_line: int | None = option(None, "the line that holds the column names, from 1 (default: detected)", ge=1)
    date_format: str | None = option(None, "the strptime format of dates that are not ISO 8601", "FORMAT")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = "\t" if value in ("tab", "\\t") else value
        if value is not None and (len(value.encode()) != 1 or value in '"\r\n'):
            raise ValueError(f"The delimiter must be one ASCII character or 'tab', not {value!r}.")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            return value and codecs.lookup(value).name
        except LookupError:
            raise ValueError(f"There is no encoding {value!r}. Common ones are cp1252, latin-1 and utf-16.") from None


class ThresholdOptions(Options):
    """Another threshold than the default one."""

    false_alarm_rate: float | None = option(None, "flag this share of normal rows", "SHARE", gt=0, lt=1)
    contamination: float | None = option(None, "flag this share of rows like the training ones", "SHARE", gt=0, lt=1)

    @model_validator(mode="after")
    def _one_threshold(self) -> Self:
        if self.false_alarm_rate is not None and self.contamination is not None:
            raise ValueError("Give either a false-alarm rate or a contamination, not both.")
        return self


class ContractOptions(Options):
    """Which rows are rejected."""

    missing: Missing | None = option(
        None, "incomplete rows: auto (default) excuses routinely empty columns, drop rejects all, keep scores all"
    )
    expectations: Text | None = option(None, "your own Great Expectations suite, as JSON", "FILE", path=True)


class MethodOptions(Options):
    """The settings of extractors and detectors. Each takes its own default for one that is not set."""

    seed: int = option(0, "the random seed", ge=0, lt=2**32)
    scaling: Scaling | None = option(None, "how number columns are scaled")
    dimension: int | None = option(None, "the number of extracted features", ge=1)
    shards: int | None = option(None, "the number of PNNs, each on its own share of the inliers", ge=1)
    sigma: float | None = option(None, "the PNN's kernel width (default: chosen on held-out rows)", "X", gt=0)
    depth: int | None = option(None, "the number of stacked autoencoders, each as wide as the dimension", ge=1)
    epochs: int | None = option(None, "an autoencoder's passes over its rows (default: 200)", ge=1)
    activation: Activation | None = option(None, "the activation of an autoencoder's code")
    pca_weight: float = option(1.0, "the weight of the principal components in hybrid features", "X", ge=0)
    ae_weight: float = option(1.0, "the weight of the autoencoder's code in hybrid features", "X", ge=0)
    neighbours: int | None = option(None, "k of the nearest neighbours (default: by cross-validation)", ge=1)
    trees: int | None = option(None, "the number of trees in an isolation or random forest (default: 100)", ge=1)
    score_threshold: float | None = option(None, "flag rows above this isolation forest score", "X", gt=0, lt=1)

    @model_validator(mode="after")
    def _some_weight(self) -> Self:
        if self.pca_weight + self.ae_weight == 0:
            raise ValueError("The PCA weight and the autoencoder weight are both 0. Raise one of them.")
        return self


class TableOptions(ReadOptions, ContractOptions):
    """What the columns of a training table mean."""

    label: Text | None = option(None, "the column of known classes; without it the model is unsupervised", "COL")
    normal: Texts = option((), "a label of normal rows (default: each class with 10% of the rows)", "VALUE")
    id: Texts = option((), "a column that identifies rows: copied to the results, never a feature", "COL")
    exclude: Texts = option((), "a column to leave out", "COL")
    number: Texts = option((), "a column to use as a number, whatever it looks like", "COL")
    category: Texts = option((), "a column to use as a category, whatever it looks like", "COL")
    timestamp: Texts = option((), "a column to use as a timestamp, whatever it looks like", "COL")
    sample_rows: int | None = option(None, "the most rows to learn from (default: by the table's width)", ge=100)

    @property
    def named_columns(self) -> tuple[str, ...]:
        label = () if self.label is None else (self.label,)
        return *label, *self.id, *self.exclude, *self.number, *self.category, *self.timestamp


class FitOptions(MethodOptions, ThresholdOptions, TableOptions):
    """All that decides a model."""

    method: str = option("auto", "auto, or an extractor and a detector such as sae-pnn or pca-iforest", "NAME")

    @model_validator(mode="before")
    @classmethod
    def _as_published(cls, values: Any) -> Any:
        """The hybrid paper drops every incomplete row."""
        strict = isinstance(values, Mapping) and values.get("method") == "hybrid-iforest" and not values.get("missing")
        return {**values, "missing": "drop"} if strict else values

    @model_validator(mode="after")
    def _method_fits(self) -> Self:
        method_named(self.method, labelled=self.label is not None)
        if self.normal and self.label is None:
            raise ValueError("--normal names a value of the label, so it needs --label.")
        return self


class NightOptions(ThresholdOptions, ReadOptions, ContractOptions):
    """What may differ from training when a model is used."""


class ReviewOptions(ReadOptions):
    """What the labels of reviewed rows mean."""

    label: Text | None = option(None, "the column of the analyst's labels (default: as in training, or label)", "COL")
    normal: Texts = option((), "a new label that means a normal row; any other new one is an outlier kind", "VALUE")
    missing: Missing | None = option(None, "incomplete rows: keep learns from them too (default: as in training)")


class AlertOptions(Options):
    """Which rows are alerts."""

    top: int | None = option(None, "a review budget: exactly the K highest scores, flagged or not", "K", ge=1)
    max_alerts: int | None = option(
        None, "the most flagged rows in the alerts table (default: 100,000; fewer above 50 columns)", ge=1
    )

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if self.top is not None and self.max_alerts is not None:
            raise ValueError("--top fixes the number of alerts, so --max-alerts has no use with it. Give only one.")
        return self


class RunOptions(Options):
    """Where work runs. None of this changes a result."""

    scheduler: str | None = option(None, "an existing Dask scheduler (default: start a local cluster)", "ADDRESS")
    workers: int | None = option(None, "workers of the local cluster (default: one per core, if there is work)", ge=1)
    partition_rows: int | None = option(None, "rows per partition (default: by the table's size and width)", ge=1)


class DateOptions(Options):
    """Which night it is, where no date is given."""

    timezone: str | None = option(None, "the job's time zone, such as Europe/Paris (default: the machine's)", "ZONE")
    date_offset: int = option(0, "days to add to the date of the run; -1 for yesterday's data", ge=-3660, le=3660)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and zoneinfo.ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            close = suggestion(name or "", zoneinfo.available_timezones())
            raise ValueError(f"There is no time zone {name!r}.{close or ' Name one like Europe/Paris.'}") from None

    def date_at(self, moment: datetime.datetime | None = None) -> datetime.date:
        """The night that a run at this moment, or now, stands for."""
        zone = zoneinfo.ZoneInfo(self.timezone) if self.timezone else None
        return (moment or datetime.datetime.now()).astimezone(zone).date() + datetime.timedelta(self.date_offset)


class Timetable(DateOptions):
    """When `odlib schedule` runs a job."""

    cron: str | None = option(None, "a cron expression, in the job's time zone", "CRON")

    @model_validator(mode="after")
    def _zoned(self) -> Self:
        if self.cron and not self.timezone:
            raise ValueError("A cron schedule needs its time zone. Add `timezone: UTC`, or another.")
        return self


class TableJob(DateOptions, RunOptions):
    """Input and alarms."""

    data: Text = option(..., "a file, folder, glob, fsspec URL or database URL; it may hold {date}", "DATA", path=True)
    model: Text = option(..., "the model's folder", "DIR", path=True)
    date: datetime.date | None = option(None, "the night, which also fills {date} (default: today)", "YYYY-MM-DD")
    query: str | None = option(None, "the SELECT to run where DATA is a postgresql:// URL; {date} is bound", "SQL")
    wait_for_input: Duration = option(datetime.timedelta(), "how long to wait for late input, such as 2h", "TIME")
    notify: str | None = option(None, "the Prefect notification block that hears of a failure", "TYPE/NAME")

    @model_validator(mode="after")
    def _query_fits(self) -> Self:
        if is_database(self.data) and not self.query:
            raise ValueError("DATA is a database, so it needs --query, such as 'SELECT * FROM t WHERE day = {date}'.")
        if self.query and not is_database(self.data):
            raise ValueError("--query needs a database as DATA, such as postgresql://user@host/name.")
        return self


class TrainJob(FitOptions, TableJob):
    """Train a model on a table, and save it as a new version."""


class ScoreJob(AlertOptions, NightOptions, TableJob):
    """Score a night's table, and publish the results."""

    out: Text = option(..., "the folder of results", "DIR", path=True)
    max_rejected: float = option(0.1, "refuse a night with a larger share of rejected rows", "SHARE", ge=0, le=1)
    alerts_table: str | None = option(None, "a PostgreSQL table that gets the alerts too", "[SCHEMA.]TABLE")
    alerts_database: str | None = option(None, "the database of that table (default: DATA, if it is one)", "URL")

    @model_validator(mode="after")
    def _alerts_fit(self) -> Self:
        if self.alerts_table and not is_database(self.alerts_database or self.data):
            raise ValueError("--alerts-table needs --alerts-database, such as postgresql://user@host/name.")
        if self.alerts_database and not self.alerts_table:
            raise ValueError("--alerts-database needs --alerts-table, the name of the table to write.")
        return self


class BackfillJob(ScoreJob):
    """Score a range of nights on one cluster, and skip those whose input and model are unchanged."""

    from_: datetime.date = option(..., "the first night", "YYYY-MM-DD")
    to: datetime.date = option(..., "the last night", "YYYY-MM-DD")
    force: bool = option(False, "score unchanged nights too")

    @model_validator(mode="after")
    def _a_range(self) -> Self:
        if self.from_ > self.to:
            raise ValueError(f"--from {self.from_} is after --to {self.to}. Swap them.")
        if self.from_ < self.to and not re.search(r"\{date\}|\$1", self.query or self.data):
            raise ValueError("The input holds no {date}, so every night would get the same rows. Add it.")
        return self


class ScheduleJob(Options):
    """Run a job file on its cron schedule, until stopped."""

    job_file: Text = option(..., "the job file; each run reads it anew", "JOB.yaml")
    port: int | None = option(None, "the port of a local Prefect server and its UI (default: 4200)", ge=1, le=65535)


class ModelsJob(Options):
    """List a model's versions with their held-out quality, or go back to one."""

    model: Text = option(..., "the model's folder", "DIR", path=True)
    use: str | None = option(None, "make this version the current one", "VERSION")


class EvaluateJob(MethodOptions, ThresholdOptions, TableOptions, RunOptions):
    """Compare methods on labelled tables, on rows that they did not learn from."""

    data: Texts = option(..., "the tables: each a file, folder, glob or fsspec URL", "DATA", path=True, min_length=1)
    label: Text = option(..., "the column of known classes", "COL")
    out: Text = option(..., "the folder of results", "DIR", path=True)
    method: Texts = option((), "a method to compare (default: auto, sae-pnn and iforest)", "NAME")
    folds: int | None = option(None, "stratified folds (default: 5); 1 tests an unsupervised fit on its own rows", ge=1)
    hold_out: float | None = option(None, "test on this share of each class, in place of folds", "SHARE", gt=0, lt=1)
    split: Text | None = option(None, "a column that marks the test rows, in the tables that have it", "COL")
    test_value: Text = option("test", "the value of the split column that marks a test row", "VALUE")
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
        usual = ("auto", "hybrid-iforest" if self.unsupervised else "sae-pnn", "iforest")
        hidden: dict[str, Any] = {"label": None, "normal": ()} if self.unsupervised else {}
        name, values = self.swept
        changes = [{name: value} for value in values] if name else [{}]
        models = (FitOptions.within(self, method=m, **hidden, **c) for m in self.method or usual for c in changes)
        return list(dict.fromkeys(models))

    @model_validator(mode="after")
    def _one_experiment(self) -> Self:
        if self.folds is not None and self.hold_out is not None:
            raise ValueError("Give either --folds or --hold-out, not both.")
        if self.folds == 1 and not self.unsupervised:
            raise ValueError("One fold would test on the training labels. Give 2 or more, or add --unsupervised.")
        (name, values), known = self.swept, [*MethodOptions.model_fields, *ThresholdOptions.model_fields]
        if name is not None and (name not in known or not all(values)):
            raise ValueError(f"Cannot sweep {self.sweep!r}. Write OPTION=A,B,... with one of {', '.join(known)}.")
        try:
            self.fit_options()
        except OdlibError as error:
            raise ValueError(str(error).replace("Give --label", "Leave out --unsupervised")) from None
        return self


class LearnJob(ReviewOptions):
    """Teach a model the labels of reviewed rows, and save it as a new version."""

    reviewed: Text = option(..., "the rows with their labels, such as an alerts table", "REVIEWED", path=True)
    model: Text = option(..., "the model's folder", "DIR", path=True)


class DemoJob(Options):
    """Train and score on real data that ships with scikit-learn."""

    folder: Text = option("odlib-demo", "where to put the data, the model and the results", "DIR")


class FetchJob(Options):
    """Download a public table to try odlib on."""

    name: Literal["forest_cover", "credit_card"] = option(..., "forest_cover or credit_card")
    file: Text | None = option(None, "the Parquet file to write (default: NAME.parquet)", "FILE")
