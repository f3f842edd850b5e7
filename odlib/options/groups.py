"""The options that stages take, in groups."""

import datetime
from typing import Literal, Self

from pydantic import model_validator

from odlib.options.fields import Duration, Options, Text, Texts, option
from odlib.options.reading import ReadOptions

Activation = Literal["linear", "relu", "sigmoid", "tanh"]
Missing = Literal["auto", "drop", "keep"]
Scaling = Literal["robust", "standard", "minmax", "none"]

_MOST_ENTITIES = 8
REST_NORMAL = "a row with no label is normal, once it is older than the label delay; without --label, all are"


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
    normal: Texts = option((), "a label of normal rows (default: by the labels' meaning, then their shares)", "VALUE")
    id: Texts = option((), "a column that identifies rows: copied to the results, never a feature", "COL")
    exclude: Texts = option((), "a column to leave out", "COL")
    number: Texts = option((), "a column to use as a number, whatever it looks like", "COL")
    category: Texts = option((), "a column to use as a category, whatever it looks like", "COL")
    timestamp: Texts = option((), "a column to use as a timestamp, whatever it looks like", "COL")
    time: Text | None = option(None, "when each row happened; later rows are held out (default: detected)", "COL")
    entity: Texts = option((), "whose row it is, such as a card: rows are judged against its past or its group", "COL")
    label_delay: Duration | None = option(None, "how old a row is when its label is known, such as 7d", "TIME")
    sample_rows: int | None = option(None, "the most rows to learn from (default: by the table's width)", ge=100)

    @property
    def named_columns(self) -> tuple[str, ...]:
        single = (name for name in (self.label, self.time) if name is not None)
        return *single, *self.entity, *self.id, *self.exclude, *self.number, *self.category, *self.timestamp

    @model_validator(mode="after")
    def _delay_is_not_negative(self) -> Self:
        if self.label_delay is not None and self.label_delay < datetime.timedelta():
            raise ValueError("--label-delay cannot be negative. Write it like 7d.")
        return self

    @model_validator(mode="after")
    def _few_entities(self) -> Self:
        if len(self.entity) > _MOST_ENTITIES:
            raise ValueError(f"There are {len(self.entity)} entities, and the limit is {_MOST_ENTITIES}. Name fewer.")
        return self


class FitOptions(TableOptions, ThresholdOptions, MethodOptions):
    """The method, and what it aims for. With the groups that it inherits, this is all that decides a model."""

    method: str = option("auto", "auto, or an extractor and a detector such as sae-pnn or pca-iforest", "NAME")
    rest_normal: bool = option(False, REST_NORMAL)
    amount: Text | None = option(None, "what a missed outlier costs: each night ranks alerts by expected loss", "COL")

    @property
    def named_columns(self) -> tuple[str, ...]:
        return (*super().named_columns, self.amount) if self.amount else super().named_columns

    @property
    def has_labels(self) -> bool:
        return self.label is not None

    @model_validator(mode="after")
    def _normal_needs_label(self) -> Self:
        if self.normal and not self.has_labels:
            raise ValueError("--normal names a value of the label, so it needs --label.")
        return self


class NightOptions(ThresholdOptions, ReadOptions, ContractOptions):
    """What may differ from training when a model is used."""


class LabelOptions(ReadOptions):
    """What the labels mean."""

    label: Text | None = option(None, "the column of labels (default: verdict, as in training, or label)", "COL")
    normal: Texts = option((), "a label that the model does not know, and that means a normal row", "VALUE")
    new_kind: Texts = option((), "a label that the model does not know, and that names a new outlier kind", "VALUE")


class ReviewOptions(LabelOptions):
    """Which reviewed rows are learned from."""

    missing: Missing | None = option(None, "incomplete rows: keep learns from them too (default: as in training)")


class AlertOptions(Options):
    """Which rows are alerts."""

    top: int | None = option(None, "a review budget: the K highest rows, or entities, flagged or not", "K", ge=1)
    top_entity: Text | None = option(None, "the entity that --top counts (default: the model's first)", "COL")
    amount: Text | None = option(
        None, "what a missed outlier costs: rank by expected loss (default: as trained)", "COL"
    )
    max_alerts: int | None = option(
        None, "the most flagged rows in the alerts table (default: 20,000; fewer above 250 columns)", ge=1
    )

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if self.top is not None and self.max_alerts is not None:
            raise ValueError("--top fixes the number of alerts, so --max-alerts has no use with it. Give only one.")
        if self.top_entity is not None and self.top is None:
            raise ValueError("--top-entity says what --top counts, so it needs --top.")
        return self
