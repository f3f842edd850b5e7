"""The score flow."""

import datetime

from prefect import flow

from odlib.model import Model
from odlib.options import ScoreJob
from odlib.scoring.run import Run, prepare_night
from odlib.storage import versions
from odlib.storage.nights import TABLES, Results
from odlib.storage.staging import staging
from odlib.tables.locations import Location, list_files
from odlib.tasks import scoring
from odlib.tasks.cluster import cluster_for
from odlib.tasks.planning import plan_partitions


@flow(name="odlib-score", persist_result=False)
def score(job: ScoreJob) -> Run:
    """Score one night's table with the current model, and publish the night whole or not at all."""
    started = datetime.datetime.now(datetime.UTC)
    results = Results(Location.of(job.out), job.date or datetime.date.today())
    version = versions.find(Location.of(job.model))
    model = versions.load(Model, version).under(job)
    files = list_files(job.data, results.date)
    with staging(results.folder, str(results.date)) as stage:
        with cluster_for(job, sum(file.size for file in files)) as cluster:
            plan = plan_partitions(cluster, files, stage.spool, job, model.schema.names)
            night = prepare_night(model, version, plan, job, results, stage)
            summary = scoring.score_partitions(cluster, plan, night)
        run = scoring.check_night(summary, night, plan, job, tuple(str(file.location) for file in files), started)
        scoring.publish(run, results, stage)
    return run


def command(job: ScoreJob) -> None:
    results = Results(Location.of(job.out), job.date or datetime.date.today())
    run = score(job.model_copy(update={"date": results.date}))
    print(f"Night {results.date}, model {run.model_version}", *run.describe(), sep="\n")
    for name, place in (*((name, results.table(name)) for name in TABLES), ("report", results.report)):
        if place.exists():
            print(f"{name:<9}{place}")
