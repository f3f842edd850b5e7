"""A worker's share of a night: read, filter, validate, score and write one partition."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import pyarrow as pa

from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.model.persistence import load_model
from odlib.options import NightOptions
from odlib.readers.partitions import Partition
from odlib.scoring.alerts import Alerts
from odlib.scoring.amounts import read_amounts
from odlib.scoring.batches import scored_batches
from odlib.scoring.keys import RowKeys
from odlib.scoring.night_past import NightPast
from odlib.scoring.summary import NightSummary
from odlib.storage.parquet import table_writer
from odlib.storage.staging import Staging
from odlib.validation.rules import Rule


@dataclass(frozen=True)
class NightContext:
    """What every worker needs, fixed when the run starts."""

    version: Location
    options: NightOptions
    rules: tuple[Rule, ...]
    keys: RowKeys
    staging: Staging
    alerts: Alerts
    rows: int
    label: str | None  # if the input has it
    past: NightPast = field(default_factory=NightPast)

    @property
    def model(self) -> FittedModel:
        return model_for(self.version, self.options)


@lru_cache(maxsize=4)
def model_for(version: Location, options: NightOptions) -> FittedModel:
    """A version never changes, so a worker loads it once. The night's rules travel apart from it."""
    return replace(load_model(version), user_suite=None).with_options(options)


def score_partition(partition: Partition, night: NightContext) -> NightSummary:
    model = night.model
    keys = night.keys
    summary = NightSummary.empty(model)
    amount = night.alerts.amount
    shortlist = night.alerts.shortlist()
    also_read = (
        *model.schema.ids,
        *model.schema.entities,
        night.label,
        amount.name if amount else None,
        model.drift_time,
    )
    with (
        table_writer(night.staging, "scores", partition.number, night.alerts.scores_schema) as write_scores,
        table_writer(night.staging, "rejected", partition.number, keys.rejected_schema) as write_rejected,
    ):
        for screened, columns in scored_batches(partition, model, night.rules, night.past.columns, *also_read):
            if screened.rows.size:
                amounts = read_amounts(screened, amount) if amount else None
                at_stake = [] if amounts is None else [pa.array(amounts, from_pandas=True)]
                write_scores([*keys.arrays(screened.batch, screened.kept), *columns.arrays(model.kinds), *at_stake])
                night.alerts.offer(shortlist, screened, columns, model.kinds, amounts)
            if screened.kept is not None:
                write_rejected(keys.rejected(screened))
            summary += NightSummary.from_batch(screened, columns, model, night.rows)
    return replace(summary, shortlists=night.alerts.save(shortlist, partition.number))


def write_alerts(number: int, shortlists: Sequence[str], night: NightContext) -> pa.Table | None:
    return night.alerts.write(number, shortlists, night.model)
