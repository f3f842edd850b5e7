"""A night as a whole: preparing it, judging it, and its row in `runs`."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from odlib.errors import listing, percent
from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.model.outputs import EXPECTED_LOSS
from odlib.options import NightOptions, ScoreJob
from odlib.readers.partitions import Plan
from odlib.scoring.alerts import Alerts
from odlib.scoring.amounts import amount_column
from odlib.scoring.keys import RowKeys
from odlib.scoring.partition import NightContext
from odlib.scoring.summary import NightSummary
from odlib.storage.nights import DELIVERIES, Results
from odlib.storage.parquet import table_writer
from odlib.storage.staging import Staging
from odlib.tables.names import plain
from odlib.validation.contract import RuleResult, check_generated_suite, check_user_suite, columns_to_read
from odlib.version import __version__

FORMAT = 2
_LISTED = 8  # causes, kinds or columns, in the account of a run
_LEARNED_WARNINGS = 10  # the report lists the others
_COUNTS = pa.map_(pa.string(), pa.int64())
RUNS = pa.schema(
    {
        "run_id": pa.string(),
        "status": pa.string(),
        "model_version": pa.string(),
        "threshold": pa.float64(),
        "inputs": pa.list_(pa.string()),
        "partitions": pa.int64(),
        "rows_read": pa.int64(),
        "rows_scored": pa.int64(),
        "rows_rejected": pa.int64(),
        "rows_flagged": pa.int64(),
        "rejected_by_cause": _COUNTS,
        "flagged_by_kind": _COUNTS,
        "alert_rate": pa.float64(),
        "alerts": pa.int64(),
        "alerts_capped": pa.bool_(),
        "top": pa.int64(),
        "rows_labelled": pa.int64(),
        "precision": pa.float64(),
        "recall": pa.float64(),
        "drifted_columns": pa.list_(pa.string()),
        "score_drifted": pa.bool_(),
        "volume": pa.string(),
        "recent_rows": pa.list_(pa.int64()),
        "alert_level": pa.string(),
        "recent_alert_rates": pa.list_(pa.float64()),
        "failures": pa.list_(pa.string()),
        "warnings": pa.list_(pa.string()),
        "started_at": pa.timestamp("ms", "UTC"),
        "seconds": pa.float64(),
        "seconds_by_stage": pa.map_(pa.string(), pa.float64()),
        "fingerprint": pa.string(),
        "odlib_version": pa.string(),
        "format": pa.int64(),
    }
)


@dataclass(frozen=True)
class Run:
    """The row in `runs`, and after it what only the report needs."""

    run_id: str
    status: str  # published or refused
    model_version: str
    threshold: float
    inputs: tuple[str, ...]
    partitions: int
    rows_read: int
    rows_scored: int
    rows_rejected: int
    rows_flagged: int
    rejected_by_cause: dict[str, int]
    flagged_by_kind: dict[str, int]
    alert_rate: float | None  # of the scored rows, those flagged
    alerts: int  # rows in the alerts table
    alerts_capped: bool
    top: int | None
    rows_labelled: int
    precision: float | None
    recall: float | None
    failures: tuple[str, ...]  # why the night was refused
    warnings: tuple[str, ...]
    started_at: datetime.datetime
    seconds: float = 0.0
    seconds_by_stage: dict[str, float] = field(default_factory=dict)
    drifted_columns: tuple[str, ...] = ()
    score_drifted: bool = False
    volume: str | None = None  # low, usual or high; None until there are enough earlier nights
    recent_rows: tuple[float, float] | None = None  # the least and the greatest
    alert_level: str | None = None
    recent_alert_rates: tuple[float, float] | None = None
    fingerprint: str | None = None  # of the input
    odlib_version: str = __version__
    format: int = FORMAT
    rule_results: tuple[RuleResult, ...] = field(default=(), repr=False)
    label_deliveries: int = field(default=0, repr=False)  # that the run saw
    withheld: str | None = field(default=None, repr=False)  # why precision or recall is not given
    by_expected_loss: bool = field(default=False, repr=False)
    top_entity: str | None = field(default=None, repr=False)
    entities_alerted: int = field(default=0, repr=False)
    workbook_rows: int = field(default=0, repr=False)

    def timed(self, stages: dict[str, float]) -> Run:
        """The run with its time so far. What no stage took went mostly on starting workers."""
        seconds = (datetime.datetime.now(datetime.UTC) - self.started_at).total_seconds()
        other = max(seconds - sum(stages.values()), 0)
        return replace(self, seconds=seconds, seconds_by_stage=stages | {"other": other})

    def write(self, staging: Staging) -> None:
        schema = RUNS.with_metadata({DELIVERIES: str(self.label_deliveries)})
        with table_writer(staging, "runs", 0, schema) as write:
            write(pa.RecordBatch.from_pylist([vars(self)], RUNS).columns)

    @property
    def ranking(self) -> str | None:
        """How the alerts were chosen, unless they are the flagged rows by score."""
        measure = "expected losses" if self.by_expected_loss else "scores"
        if self.top_entity:
            return f"the rows of the {self.entities_alerted:,} {self.top_entity!r} values with the highest {measure}"
        if self.top:
            return f"the highest {measure}"
        return "ranked by expected loss" if self.by_expected_loss else None

    def describe(self) -> Iterator[str]:
        yield (
            f"Rows: {self.rows_read:,} read = {self.rows_scored:,} scored + {self.rows_rejected:,} rejected; "
            f"{self.rows_flagged:,} flagged"
        )
        for cause, rows in list(self.rejected_by_cause.items())[:_LISTED]:
            yield f"  {rows:,} {cause}"
        if not self.failures:
            yield f"Alerts: {self.alerts:,}, {self.ranking}" if self.ranking else f"Alerts: {self.alerts:,}"
            for kind, rows in list(self.flagged_by_kind.items())[:_LISTED]:
                yield f"  {rows:,} flagged as {kind!r}"
        if self.rows_labelled:
            measures = f"precision {_measure(self.precision)}, recall {_measure(self.recall)}"
            yield f"Against {self.rows_labelled:,} labels: {measures}"
        if self.rows_scored and not (self.drifted_columns or self.score_drifted):
            yield "Drift: none"
        yield from self.notes()

    def notes(self) -> Iterator[str]:
        """What a reader should know before trusting the night's alerts."""
        if self.alerts_capped:
            yield (
                f"The alerts table is capped at the {self.alerts:,} highest of {self.rows_flagged:,} flagged rows. "
                "`scores` has them all, and --max-alerts raises the cap."
            )
        if self.rows_labelled and self.withheld:
            yield f"Figures that would mislead are withheld, since {self.withheld}. See --rest-normal."
        if 0 < self.workbook_rows < self.alerts:
            yield f"The workbook has the first {self.workbook_rows:,} alerts. With --top it has the whole budget."
        if drifted := self.drifted_columns:
            noun = "column" if len(drifted) == 1 else "columns"
            yield f"Drift in {len(drifted):,} {noun}: {listing(drifted, _LISTED)}."
        if self.score_drifted:
            yield "The scores have drifted from those of training."
        if self.recent_rows and self.volume != "usual":
            low, high = self.recent_rows
            yield f"Volume is {self.volume}: {self.rows_read:,} rows, against {low:,} to {high:,} on recent nights."
        if self.recent_alert_rates and self.alert_level != "usual":
            rate = percent(self.alert_rate or 0)
            least, most = map(percent, self.recent_alert_rates)
            yield f"The alert rate is {self.alert_level}: {rate}, against {least} to {most} on recent nights."
        for warning in self.warnings:
            yield f"Warning: {warning}"


def _measure(value: float | None) -> str:
    return "not known" if value is None else f"{value:.3f}"


def prepare_night(
    model: FittedModel, version: Location, plan: Plan, job: ScoreJob, results: Results, staging: Staging
) -> NightContext:
    """Stops, before any row is scored, if a file lacks a column that is needed. `model` is under the job's options."""
    schema = model.schema
    rules = model.rules(plan.names(implied=True))
    amount = job.amount or model.options.get("amount")
    needed = columns_to_read(
        schema, rules, *schema.ids, *schema.entities, amount and amount_column(schema, amount).name
    )
    plan.require(needed, optional=(column.name for column in schema.features if column.optional))
    keys = RowKeys.for_night(schema, plan, results.earlier_schema("scores"))
    return NightContext(
        version=version,
        options=NightOptions.from_options(job, expectations=None),
        rules=rules,
        keys=keys,
        staging=staging,
        alerts=Alerts.for_night(job, keys, plan, staging, model),
        rows=plan.rows,
        label=_label_to_read(schema.label, plan),
    )


def _label_to_read(label: str | None, plan: Plan) -> str | None:
    """Labels are read where files have them, unless one has two such columns: they must never stop a night."""
    if label is None:
        return None
    headers = {segment.names() for segment in plan.segments}
    copies = [sum(plain(name) == plain(label) for name in names) for names in headers]
    return label if max(copies, default=0) == 1 else None


def check_night(
    summary: NightSummary,
    night: NightContext,
    plan: Plan,
    job: ScoreJob,
    inputs: tuple[str, ...],
    started: datetime.datetime,
    label_warnings: Sequence[str],
) -> Run:
    """Judge the night by its contract."""
    stats = summary.validation_stats
    if not plan.rows == stats.read == summary.scored + stats.rejected:
        raise RuntimeError(f"{plan.rows} rows planned, {summary.scored} scored and {stats.rejected} rejected")
    results = []
    if stats.read:
        schema = night.model.schema
        results += check_user_suite(stats, schema, night.rules, plan.names())
        results += check_generated_suite(stats, schema, night.model.training_summary.learned_rules)
    failures = [*night.past.failures, *(str(result) for result in results if result.effect == "refusal")]
    causes = dict(sorted(stats.causes.items(), key=lambda item: (-item[1], item[0])))
    if not stats.read:
        failures.append("the input has no rows")
    elif stats.rejected / stats.read > job.max_rejected:
        cause, rows = next(iter(causes.items()))
        failures.append(
            f"{stats.rejected:,} of {stats.read:,} rows ({stats.rejected / stats.read:.1%}) were rejected, "
            f"more than --max-rejected {job.max_rejected:g} allows; {rows:,} for: {cause}"
        )
    alerts = 0 if failures else night.alerts.count(summary.scored, summary.flagged)
    figures = summary.figures(job.rest_normal and _labels_are_in(summary, night.model, job))
    return Run(
        run_id=night.staging.run_id,
        status="refused" if failures else "published",
        model_version=night.version.name,
        threshold=night.model.decision.threshold,
        inputs=inputs,
        partitions=len(plan.parts),
        rows_read=stats.read,
        rows_scored=summary.scored,
        rows_rejected=stats.rejected,
        rows_flagged=summary.flagged,
        rejected_by_cause=causes,
        flagged_by_kind=summary.flagged_by_kind(night.model),
        alert_rate=summary.flagged / summary.scored if summary.scored else None,
        alerts=alerts,
        alerts_capped=not (failures or job.top) and alerts < summary.flagged,
        top=job.top,
        rows_labelled=figures.rows_labelled,
        precision=figures.precision,
        recall=figures.recall,
        withheld=figures.withheld,
        failures=tuple(failures),
        warnings=(*label_warnings, *night.past.warnings, *night.alerts.warnings, *_warnings(results)),
        started_at=started,
        rule_results=tuple(results),
        by_expected_loss=night.alerts.ranked_by == EXPECTED_LOSS,
        top_entity=night.alerts.entity,
    )


def _labels_are_in(summary: NightSummary, model: FittedModel, job: ScoreJob) -> bool:
    """Whether the input has labels, and the night is as old as the label delay."""
    age = job.date_at() - (job.date or job.date_at())
    return bool(summary.labelled.any()) and age >= (model.label_delay or datetime.timedelta.min)


def _warnings(results: Sequence[RuleResult]) -> tuple[str, ...]:
    warned = [result for result in results if result.effect == "warning"]
    own = [str(result) for result in warned if result.source == "user"]
    learned = [str(result) for result in warned if result.source == "learned"]
    if len(learned) > _LEARNED_WARNINGS:
        learned[_LEARNED_WARNINGS:] = [f"{len(learned) - _LEARNED_WARNINGS:,} more learned expectations are not met"]
    return *own, *learned
