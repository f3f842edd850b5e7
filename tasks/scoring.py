"""The stages of scoring a night."""

from odlib.errors import NightRefused
from odlib.options import ScoreJob
from odlib.scoring import run
from odlib.scoring.partition import Night, Summary, score_partition
from odlib.scoring.run import Run
from odlib.storage.alerts_table import replace_alerts
from odlib.storage.journal import parts_of
from odlib.storage.nights import Results
from odlib.storage.staging import Staging
from odlib.tables.partitions import Plan
from odlib.tasks.cluster import Cluster
from odlib.tasks.reporting import summarise
from odlib.tasks.stage import stage

check_night = stage("check the night")(run.check_night)


@stage("filter, validate and score")
def score_partitions(cluster: Cluster, plan: Plan, night: Night) -> Summary:
    scored = cluster.map("Scoring", score_partition, plan.parts, night, rows=[part.rows for part in plan.parts])
    return Summary.total(cluster.gather(scored))


@stage("publish")
def publish(row: Run, results: Results, staging: Staging, job: ScoreJob) -> None:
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
    results.publish(staging)
    summarise("score", str(results.folder), [*summary, f"Report: {results.report}"])
