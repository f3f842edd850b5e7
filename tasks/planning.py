"""The stage that every flow starts with."""

from collections.abc import Sequence

from odlib.locations import Location
from odlib.options import Options, ReadOptions, RunOptions
from odlib.readers.inputs import Input
from odlib.readers.partitions import Plan
from odlib.readers.planning import bundles, open_files
from odlib.tasks.cluster import Cluster
from odlib.tasks.stage import stage


@stage("plan partitions")
def plan_partitions(
    cluster: Cluster, files: Sequence[Input], spool: Location, job: Options, expected: Sequence[str]
) -> Plan:
    workers = cluster.threads
    opened = cluster.map(
        "Opening", open_files, bundles(files, workers), spool, ReadOptions.from_options(job), tuple(expected)
    )
    segments = [segment for bundle in cluster.gather(opened) for segment in bundle]
    return Plan.from_segments(segments, workers, RunOptions.from_options(job).partition_rows)
