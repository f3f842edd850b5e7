"""The score flow."""

import datetime
from dataclasses import replace

from odlib.locations import Location
from odlib.model.persistence import load_model
from odlib.options import ScoreJob
from odlib.readers.inputs import files_to_probe, find_history, find_input, refuse_overlap, unchanged_input
from odlib.scoring import reruns
from odlib.scoring.fingerprint import fingerprint
from odlib.scoring.run import Run, prepare_night
from odlib.storage import versions
from odlib.storage.nights import Results
from odlib.tasks import labelling, scoring
from odlib.tasks.cluster import cluster_for
from odlib.tasks.planning import plan_history, plan_partitions
from odlib.tasks.reporting import reporting_flow
from odlib.tasks.stage import stopwatch


@reporting_flow("score")
def score(job: ScoreJob) -> Run:
    """Score one night's table, and publish the night whole or not at all.

    A new night is scored by the current version. A published one keeps its version, unless `rescore` is set.

    Parameters
    ----------
    job : odlib.options.ScoreJob
        The options of `odlib score`.

    Returns
    -------
    odlib.scoring.run.Run
        The night's row in the `runs` table, with fields such as `rows_read` and `rows_flagged`.

    Raises
    ------
    odlib.errors.NoInput
        If the input is absent, is still being written, or changes during the run.
    odlib.errors.NightRefused
        If the night breaks its contract. Earlier results are unchanged.
    """
    return score_night(job, current=None)


def score_night(job: ScoreJob, current: Location | None) -> Run:
    """A backfill fixes the `current` version for all its nights."""
    results = Results(Location.from_url(job.out), job.date or job.date_at())
    files = find_input(job, results.date)
    earlier = find_history(job, results.date)
    refuse_overlap(job.data, files, results.folder, results.examples)
    results.check_no_foreign_files()
    started = datetime.datetime.now(datetime.UTC)
    seconds = stopwatch()
    version = reruns.version_for(results, job, current or versions.find(Location.from_url(job.model)))
    model = load_model(version).with_options(job)
    model.check_history(is_given=bool(earlier))
    warnings = labelling.before_scoring(results, model, job)
    with results.staging(model.looks_back) as staging:
        labels = reruns.labels_for(results, job)
        needs = [*files_to_probe(files), *files_to_probe(earlier), version / versions.MANIFEST]
        size = sum(file.size for file in (*files, *earlier))
        with unchanged_input(job.data, results.date, files), unchanged_input(job.history, results.date, earlier):
            with cluster_for(job, size, needs, staging, scoring.suits_threads(model)) as cluster:
                plan = plan_partitions(cluster, files, staging.spool, job, model.schema.names, model.schema)
                given = plan_history(cluster, earlier, staging.spool, job, model.schema.entities, model.schema)
                night = prepare_night(model, version, plan, job, results, staging)
                night = scoring.with_past(cluster, night, plan, given, results, labels, job)
                summary = scoring.score_partitions(cluster, plan, night)
                run = scoring.check_night(summary, night, plan, job, tuple(map(str, files)), started, warnings)
                run, top = (run, None) if run.failures else scoring.rank_alerts(cluster, summary, night, run)
            run = scoring.report_night(run.timed(seconds), summary, top, night, results)
        run = replace(run.timed(seconds), fingerprint=fingerprint(files), label_deliveries=len(labels.deliveries))
        scoring.publish(run, results, night, job)
    labelling.after_publishing(results, job)
    return run
