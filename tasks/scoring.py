"""The stages of scoring a night."""

import math
from dataclasses import replace

import pyarrow as pa

from odlib.drift.comparison import write_drift
from odlib.errors import NightRefused
from odlib.history.past import EntityPast
from odlib.labels.store import LabelStore
from odlib.model.fitted import FittedModel
from odlib.model.outputs import output_name
from odlib.options import ScoreJob
from odlib.readers.partitions import Plan
from odlib.reports.night import night_report
from odlib.reports.workbook import alerts_workbook, workbook_rows
from odlib.scoring import night_past, run
from odlib.scoring.alerts import FILE_ROWS
from odlib.scoring.monitoring import monitor_night
from odlib.scoring.partition import NightContext, score_partition, write_alerts
from odlib.scoring.run import Run
from odlib.scoring.summary import NightSummary
from odlib.storage.alerts_table import replace_alerts
from odlib.storage.journal import parts_of
from odlib.storage.nights import REPORT, WORKBOOK, Results
from odlib.storage.replaced import swaps_for_alerts
from odlib.tasks.cluster import Cluster
from odlib.tasks.reporting import summarise
from odlib.tasks.stage import stage
from odlib.validation.clearing import CLEARABLE
from odlib.validation.rules import rules_of

_SHORTLISTS_PER_TASK = 32
_MOST_COLUMNS_IN_THREADS = 200

check_night = stage("check the night")(run.check_night)
_look_back = stage("look back on entities")(night_past.look_back)


def suits_threads(model: FittedModel) -> bool:
    """Kernels and Arrow release the GIL. Looking back holds it for long, as do rules that are judged row by row.

    So do very many columns, whose row groups would also be too large to hold several in one process.
    """
    row_rules = [rule for rule in rules_of(model.user_suite) if rule.scope in ("row", "share")]
    is_narrow = len(model.schema.features) <= _MOST_COLUMNS_IN_THREADS
    return is_narrow and all(rule.type in CLEARABLE for rule in row_rules) and not model.looks_back


def with_past(
    cluster: Cluster,
    night: NightContext,
    plan: Plan,
    given: Plan | None,
    results: Results,
    labels: LabelStore,
    job: ScoreJob,
) -> NightContext:
    """The night with the features of its entities' past, if the model has any."""
    model = night.model
    if not isinstance(model.entities, EntityPast):
        return night
    past = _look_back(cluster, model, model.entities, plan, given, results, night.staging, labels, job.rest_normal)
    return replace(night, past=past)


@stage("filter, validate and score")
def score_partitions(cluster: Cluster, plan: Plan, night: NightContext) -> NightSummary:
    rows = [part.rows for part in plan.parts]
    summaries = cluster.stream("Scoring", score_partition, plan.parts, night, rows=rows)
    return sum(summaries, NightSummary.empty(night.model))


@stage("rank and explain alerts")
def rank_alerts(cluster: Cluster, summary: NightSummary, night: NightContext, row: Run) -> tuple[Run, pa.Table | None]:
    """Write the alerts table to the staging folder. Gives the row with their number, and the first alerts."""
    names = sorted(summary.shortlists)
    while len(names) > 1:
        groups = [names[first : first + _SHORTLISTS_PER_TASK] for first in range(0, len(names), _SHORTLISTS_PER_TASK)]
        names = sorted(cluster.stream("Ranking", night.alerts.merge, groups))
    if night.alerts.entity and names:
        grouped, alerts, entities = cluster.result(cluster.call(night.alerts.group, names[0]))
        names = [grouped]
        row = replace(row, alerts=alerts, entities_alerted=entities)
    file_count = max(math.ceil(row.alerts / FILE_ROWS), 1)
    written = cluster.map("Explaining", write_alerts, range(file_count), names, night)
    return row, cluster.result(written[0])


@stage("measure drift and report")
def report_night(row: Run, summary: NightSummary, top: pa.Table | None, night: NightContext, results: Results) -> Run:
    """Write the `drift` table, the report and the workbook to the staging folder. Gives the row with what moved."""
    if not row.failures:
        with night.staging.syncing("scores"):
            row = _write_workbook(row, night, results)
    found = monitor_night(row, summary, night.model, results)
    write_drift(found.drifts, night.staging)
    report = night_report(results.date, found.run, night.model, summary, top, found.drifts, found.nights)
    with night.staging.writing(REPORT) as stream:
        stream.write(report.encode(errors="replace"))
    return found.run


def _write_workbook(row: Run, night: NightContext, results: Results) -> Run:
    schema = night.model.schema
    rows = workbook_rows(row.alerts, len(night.alerts.schema), is_budget=row.top is not None)
    entities = [output_name(name, schema) for name in schema.entities]
    with night.staging.writing(WORKBOOK) as stream:
        stream.write(alerts_workbook(night.staging.folder / "alerts", rows, results.date, entities))
    return replace(row, workbook_rows=rows)


@stage("publish")
def publish(row: Run, results: Results, night: NightContext, job: ScoreJob) -> None:
    staging = night.staging
    row.write(staging)
    heading = f"Night {results.date}, model {row.model_version}: {row.status}"
    summary = [heading, *row.failures, *row.describe()]
    if row.failures:
        results.keep_evidence(staging)
        summarise("score", str(results.folder), summary)
        raise NightRefused(
            f"The night {results.date} was not published: {'; '.join(row.failures)}. "
            f"Earlier results are unchanged. The evidence is in {results.refused}."
        )
    if job.alerts_table:
        # The database goes first: if the run dies between the two, `runs` does not claim the night.
        alerts = parts_of(staging.folder / "alerts")
        replace_alerts(job.alerts_database or job.data, job.alerts_table, results.date, alerts)
    results.publish(staging, night.past.tables, night.past.expired, swaps_for_alerts(results, staging))
    summarise("score", str(results.folder), [*summary, f"Report: {results.report}"])
