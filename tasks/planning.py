"""The stage that every flow starts with."""

from collections.abc import Sequence

from odlib.locations import Location
from odlib.options import Options, ReadOptions, RunOptions
from odlib.readers.inputs import Input
from odlib.readers.partitions import Plan, with_changed_marks
from odlib.readers.planning import group_files, open_files
from odlib.tables.schema import Schema
from odlib.tasks.cluster import Cluster
from odlib.tasks.stage import stage


@stage("plan partitions")
def plan_partitions(
    cluster: Cluster,
    files: Sequence[Input],
    spool: Location,
    job: Options,
    expected: Sequence[str],
    trained: Schema | None = None,
) -> Plan:
    """`expected` are names that the header should hold. `trained` is the schema of the model that will score."""
    workers = cluster.threads
    groups = group_files(files, workers)
    opened = cluster.map("Opening", open_files, groups, spool, ReadOptions.from_options(job), tuple(expected))
    segments = [segment for group in cluster.gather(opened) for segment in group]
    if trained is not None:
        trained_marks = {each.name: each.decimal for each in trained.features if each.kind == "number" and each.decimal}
        segments = [with_changed_marks(segment, trained_marks) for segment in segments]
    return Plan.from_segments(segments, workers, RunOptions.from_options(job).partition_rows)


def plan_history(
    cluster: Cluster,
    files: Sequence[Input],
    spool: Location,
    job: Options,
    expected: Sequence[str],
    trained: Schema | None = None,
) -> Plan | None:
    """The plan of --history, if it is given."""
    return plan_partitions(cluster, files, spool / "history", job, expected, trained) if files else None
