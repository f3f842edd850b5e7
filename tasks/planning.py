"""The stage that every flow starts with."""

from collections.abc import Sequence

from odlib.options import Options, ReadOptions, RunOptions
from odlib.tables.inputs import Input
from odlib.tables.locations import Location
from odlib.tables.partitions import Plan
from odlib.tables.planning import bundles, open_files
from odlib.tasks.cluster import Cluster
from odlib.tasks.stage import stage


@stage("plan partitions")
def plan_partitions(
    cluster: Cluster, files: Sequence[Input], spool: Location, job: Options, expected: Sequence[str]
) -> Plan:
    workers = cluster.threads
    opened = cluster.map(
        "Opening", open_files, bundles(files, workers), spool, ReadOptions.within(job), tuple(expected)
    )
    segments = [segment for bundle in cluster.gather(opened) for segment in bundle]
    return Plan.of(segments, workers, RunOptions.within(job).partition_rows)
