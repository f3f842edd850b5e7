"""A night as a whole: preparing it, judging it, and its row in `runs`."""

import datetime
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import pyarrow as pa

from odlib import __version__
from odlib.model import Model
from odlib.options import NightOptions, ScoreJob
from odlib.scoring.outputs import Keys
from odlib.scoring.partition import Night, Summary
from odlib.storage.nights import Results
from odlib.storage.parquet import table_writer
from odlib.storage.staging import Staging
from odlib.tables.locations import Location
from odlib.tables.partitions import Plan
from odlib.validation.contract import columns_to_read, judge

FORMAT = 1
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
        "failures": pa.list_(pa.string()),
        "warnings": pa.list_(pa.string()),
        "started_at": pa.timestamp("ms", "UTC"),
        "seconds": pa.float64(),
        "fingerprint": pa.string(),
        "odlib_version": pa.string(),
        "format": pa.int64(),
    }
)


@dataclass(frozen=True)
class Run:
    """The row in `runs`."""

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
    failures: tuple[str, ...]  # why the night was refused
    warnings: tuple[str, ...]
    started_at: datetime.datetime
    seconds: float
    fingerprint: str | None = None  # of the input, the model and the options
    odlib_version: str = __version__
    format: int = FORMAT

    def write(self, stage: Staging) -> None:
        with table_writer(stage, "runs", 0, RUNS) as write:
            write(pa.RecordBatch.from_pylist([asdict(self)], RUNS).columns)

    def describe(self) -> Iterator[str]:
        yield (
            f"Rows: {self.rows_read:,} read = {self.rows_scored:,} scored + {self.rows_rejected:,} rejected; "
            f"{self.rows_flagged:,} flagged"
        )
        yield from (f"  {rows:,} {cause}" for cause, rows in list(self.rejected_by_cause.items())[:8])
        yield from (f"Warning: {warning}" for warning in self.warnings)


def prepare_night(
    model: Model, version: Location, plan: Plan, job: ScoreJob, results: Results, stage: Staging
) -> Night:
    """Stops, before any row is scored, if a file lacks a column that is needed. `model` is under the job's options."""
    schema = model.schema
    rules = model.rules(plan.names(implied=True))
    needed = columns_to_read(schema, rules, *schema.ids)
    plan.require(needed, optional=(column.name for column in schema.features if column.optional))
    keys = Keys.of(schema, plan, results.earlier_schema("scores"))
    return Night(version, NightOptions.within(job, expectations=None), rules, keys, stage)


def check_night(
    summary: Summary, night: Night, plan: Plan, job: ScoreJob, inputs: tuple[str, ...], started: datetime.datetime
) -> Run:
    """Judge the night by its contract."""
    evidence = summary.evidence
    if not plan.rows == evidence.read == summary.scored + evidence.rejected:
        raise RuntimeError(f"{plan.rows} rows planned, {summary.scored} scored and {evidence.rejected} rejected")
    findings = judge(evidence, night.model.schema, night.rules, plan.names()) if evidence.read else []
    failures = [str(finding) for finding in findings if finding.critical]
    if not evidence.read:
        failures.append("the input has no rows")
    elif evidence.rejected / evidence.read > job.max_rejected:
        cause, rows = evidence.causes.most_common(1)[0]
        failures.append(
            f"{evidence.rejected:,} of {evidence.read:,} rows ({evidence.rejected / evidence.read:.1%}) were rejected, "
            f"more than --max-rejected {job.max_rejected:g} allows; {rows:,} for: {cause}"
        )
    return Run(
        run_id=night.stage.run_id,
        status="refused" if failures else "published",
        model_version=night.version.name,
        threshold=night.model.decision.threshold,
        inputs=inputs,
        partitions=len(plan.parts),
        rows_read=evidence.read,
        rows_scored=summary.scored,
        rows_rejected=evidence.rejected,
        rows_flagged=summary.flagged,
        rejected_by_cause=dict(evidence.causes.most_common()),
        failures=tuple(failures),
        warnings=tuple(str(finding) for finding in findings if not finding.critical),
        started_at=started,
        seconds=(datetime.datetime.now(datetime.UTC) - started).total_seconds(),
    )
