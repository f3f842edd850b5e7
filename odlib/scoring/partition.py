"""A worker's share of a night: read, filter, validate, score and write one partition."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from odlib.model import Model
from odlib.options import NightOptions
from odlib.scoring.columns import ScoreColumns
from odlib.scoring.outputs import Keys
from odlib.storage import versions
from odlib.storage.parquet import table_writer
from odlib.storage.staging import Staging
from odlib.tables.locations import Location
from odlib.tables.partitions import Partition
from odlib.validation.evidence import Evidence
from odlib.validation.rules import Rule
from odlib.validation.screening import screen


@dataclass(frozen=True)
class Night:
    """What every worker needs, fixed when the run starts."""

    version: Location
    options: NightOptions
    rules: tuple[Rule, ...]
    keys: Keys
    stage: Staging

    @property
    def model(self) -> Model:
        return model_for(self.version, self.options)


@lru_cache(maxsize=4)
def model_for(version: Location, options: NightOptions) -> Model:
    """A version never changes, so a worker loads it once. The night's rules travel apart from it."""
    return replace(versions.load(Model, version), user_suite=None).under(options)


@dataclass(frozen=True)
class Summary:
    """What a partition held. Summaries add up."""

    evidence: Evidence = field(default_factory=Evidence)
    scored: int = 0
    flagged: int = 0

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(self.evidence + other.evidence, self.scored + other.scored, self.flagged + other.flagged)

    @classmethod
    def total(cls, summaries: Iterable["Summary"]) -> "Summary":
        return sum(summaries, cls())


def score_partition(partition: Partition, night: Night) -> Summary:
    model, keys, summary = night.model, night.keys, Summary()
    with (
        table_writer(night.stage, "scores", partition.number, keys.scores_schema) as write_scores,
        table_writer(night.stage, "rejected", partition.number, keys.rejected_schema) as write_rejected,
    ):
        for screened in screen(partition, model.schema, night.rules, *model.schema.ids):
            columns = ScoreColumns(screened.rows.size, model.kinds)
            for rows, _, verdict in model.verdicts(screened.rows):
                columns.put(rows, verdict)
            if screened.rows.size:
                write_scores([*keys.arrays(screened.batch, screened.kept), *columns.arrays()])
            if screened.kept is not None:
                write_rejected(keys.rejected(screened))
            summary += Summary(
                screened.evidence(model.schema), screened.rows.size, np.count_nonzero(columns.is_outlier)
            )
    return summary
