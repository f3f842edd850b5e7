"""A worker's share of a night: read, filter, validate, score and write one partition."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import pyarrow as pa

from odlib.model import Model
from odlib.options import NightOptions
from odlib.scoring.alerts import Alerts, Shortlist
from odlib.scoring.columns import ScoreColumns
from odlib.scoring.outputs import Keys
from odlib.scoring.summary import Summary
from odlib.storage import versions
from odlib.storage.parquet import table_writer
from odlib.storage.staging import Staging
from odlib.tables.locations import Location
from odlib.tables.partitions import Partition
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
    alerts: Alerts
    rows: int
    label: str | None  # if the input has it

    @property
    def model(self) -> Model:
        return model_for(self.version, self.options)


@lru_cache(maxsize=4)
def model_for(version: Location, options: NightOptions) -> Model:
    """A version never changes, so a worker loads it once. The night's rules travel apart from it."""
    return replace(versions.load(Model, version), user_suite=None).under(options)


def score_partition(partition: Partition, night: Night) -> Summary:
    model, keys = night.model, night.keys
    summary, shortlist = Summary.empty(model), Shortlist(night.alerts.limit)
    with (
        table_writer(night.stage, "scores", partition.number, keys.scores_schema) as write_scores,
        table_writer(night.stage, "rejected", partition.number, keys.rejected_schema) as write_rejected,
    ):
        for screened in screen(partition, model.schema, night.rules, *model.schema.ids, night.label):
            columns = ScoreColumns.of(screened.rows.size, model.kinds, model.verdicts(screened.rows))
            if screened.rows.size:
                write_scores([*keys.arrays(screened.batch, screened.kept), *columns.arrays()])
                night.alerts.offer(shortlist, screened, columns)
            if screened.kept is not None:
                write_rejected(keys.rejected(screened))
            summary += Summary.of(screened, columns, model, night.rows)
    return replace(summary, shortlists=shortlist.stage(night.stage, f"{partition.number:09}"))


def write_alerts(number: int, shortlists: Sequence[str], night: Night) -> pa.Table | None:
    return night.alerts.write(number, shortlists, night.model)
