"""The stages of scoring a night."""

import math
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from odlib.drift.comparison import write_drift
from odlib.errors import NightRefused
from odlib.history.past import EntityPast
from odlib.options import ScoreJob
from odlib.readers.partitions import Plan
from odlib.reports.night import night_report
from odlib.scoring import night_past, run
from odlib.scoring.alerts import FILE_ROWS
from odlib.scoring.monitoring import monitor_night
from odlib.scoring.partition import NightContext, score_partition, write_alerts
from odlib.scoring.run import Run
from odlib.scoring.summary import NightSummary
from odlib.storage.alerts_table import replace_alerts
from odlib.storage.journal import parts_of
from odlib.storage.nights import Results
from odlib.tasks.cluster import Cluster
from odlib.tasks.reporting import summarise
from odlib.tasks.stage import stage

_SHORTLISTS_PER_TASK = 32

check_night = stage("check the night")(run.check_night)
_look_back = stage("look back on entities")(night_past.look_back)


def with_past(cluster: Cluster, night: NightContext, plan: Plan, given: Plan | None, results: Results) -> NightContext:
    """The night with the features of its entities' past, if the model has any."""
    model = night.model
    if not isinstance(model.entities, EntityPast):
        return night
    past = _look_back(cluster, model, model.entities, plan, given, results, night.staging)
    return replace(night, past=past)


@stage("filter, validate and score")
def score_partitions(cluster: Cluster, plan: Plan, night: NightContext) -> NightSummary:
    rows = [part.rows for part in plan.parts]
    summaries = cluster.stream("Scoring", score_partition, plan.parts, night, rows=rows)
    return sum(summaries, NightSummary.empty(night.model))


@stage("rank and explain alerts")
def rank_alerts(cluster: Cluster, summary: NightSummary, night: NightContext, alerts: int) -> pa.Table | None:
    """Write the alerts table to the staging folder. Only its first rows come back, for the report."""
    names = sorted(summary.shortlists)
    while len(names) > 1:
        groups = [names[first : first + _SHORTLISTS_PER_TASK] for first in range(0, len(names), _SHORTLISTS_PER_TASK)]
        merged = cluster.stream("Ranking", night.alerts.merge, groups)
        names = sorted(chain.from_iterable(merged))
    file_count = max(math.ceil(alerts / FILE_ROWS), 1)
    written = cluster.map("Explaining", write_alerts, range(file_count), names, night)
    return cluster.result(written[0])


@stage("measure drift and report")
def report_night(row: Run, summary: NightSummary, top: pa.Table | None, night: NightContext, results: Results) -> Run:
    """Write the `drift` table and the report to the staging folder, and give the run's row with what moved."""
    found = monitor_night(row, summary, night.model, results)
    write_drift(found.drifts, night.staging)
    report = night_report(results.date, found.run, night.model, summary, top, found.drifts, found.nights)
    with night.staging.writing("report.html") as stream:
        stream.write(report.encode(errors="replace"))
    return found.run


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
    results.publish(staging, night.past.tables, night.past.expired)
    summarise("score", str(results.folder), [*summary, f"Report: {results.report}"])
