"""The stages of scoring a night."""

from odlib.errors import NightRefused
from odlib.scoring import run
from odlib.scoring.partition import Night, Summary, score_partition
from odlib.scoring.run import Run
from odlib.storage.nights import Results
from odlib.storage.staging import Staging
from odlib.tables.partitions import Plan
from odlib.tasks.cluster import Cluster
from odlib.tasks.stage import stage

check_night = stage("check the night")(run.check_night)


@stage("filter, validate and score")
def score_partitions(cluster: Cluster, plan: Plan, night: Night) -> Summary:
    scored = cluster.map("Scoring", score_partition, plan.parts, night, rows=[part.rows for part in plan.parts])
    return Summary.total(cluster.gather(scored))


@stage("publish")
def publish(row: Run, results: Results, staging: Staging) -> None:
    row.write(staging)
    if row.failures:
        results.keep_evidence(staging)
        raise NightRefused(
            f"The night {results.date} was not published: {'; '.join(row.failures)}. "
            f"Earlier results are unchanged. The evidence is in {results.refused}."
        )
    results.publish(staging)
