"""The score flow."""

import datetime
from dataclasses import replace

from odlib.model import Model
from odlib.options import ScoreJob
from odlib.scoring.fingerprint import fingerprint
from odlib.scoring.run import Run, prepare_night
from odlib.storage import versions
from odlib.storage.nights import TABLES, Results
from odlib.storage.staging import staging
from odlib.tables.inputs import find_input, refuse_overlap, samples
from odlib.tables.locations import Location
from odlib.tasks import scoring
from odlib.tasks.cluster import cluster_for
from odlib.tasks.planning import plan_partitions
from odlib.tasks.reporting import reporting_flow
from odlib.tasks.stage import stopwatch


@reporting_flow("score")
def score(job: ScoreJob) -> Run:
    """Score one night's table with the current model, and publish the night whole or not at all."""
    results = Results(Location.of(job.out), job.date or job.date_at())
    files = find_input(job, results.date)
    refuse_overlap(job.data, files, results.folder, results.examples)
    results.refuse_strangers()
    started, seconds = datetime.datetime.now(datetime.UTC), stopwatch()
    version = versions.find(Location.of(job.model))
    model = versions.load(Model, version).under(job)
    with staging(results.folder, str(results.date)) as stage:
        needs = [*samples(files), version / versions.MANIFEST, stage.mark]
        with cluster_for(job, sum(file.size for file in files), needs) as cluster:
            plan = plan_partitions(cluster, files, stage.spool, job, model.schema.names)
            night = prepare_night(model, version, plan, job, results, stage)
            summary = scoring.score_partitions(cluster, plan, night)
            run = scoring.check_night(summary, night, plan, job, tuple(map(str, files)), started)
            top = None if run.failures else scoring.rank_alerts(cluster, summary, night, run.alerts)
        run = scoring.review_night(run.timed(seconds), summary, top, night, results)
        run = replace(run.timed(seconds), fingerprint=fingerprint(job, files, version.name))
        scoring.publish(run, results, stage, job)
    return run


def command(job: ScoreJob) -> None:
    results = Results(Location.of(job.out), job.date or job.date_at())
    run = score(job.model_copy(update={"date": results.date}))
    print(f"Night {results.date}, model {run.model_version}", *run.describe(), sep="\n")
    for name, place in (*((name, results.table(name)) for name in TABLES), ("report", results.report)):
        if place.exists():
            print(f"{name:<9}{place}")
