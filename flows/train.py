"""The train flow."""

from odlib.api import Model
from odlib.locations import Location
from odlib.model.methods import method_for
from odlib.model.persistence import PreviousVersion
from odlib.options import TrainJob
from odlib.passwords import without_password
from odlib.readers.inputs import files_to_probe, find_history, refuse_overlap, unchanged_input
from odlib.storage import versions
from odlib.storage.staging import staging_folder
from odlib.tasks import training
from odlib.tasks.cluster import cluster_for
from odlib.tasks.planning import plan_history, plan_partitions
from odlib.tasks.reporting import reporting_flow, summarise
from odlib.training.late_labels import labels_known_on, with_late_labels
from odlib.training.window import find_nights
from odlib.validation.rules import read_suite


@reporting_flow("train")
def train(job: TrainJob) -> Model:
    """Train a model on a table, save it as a new version, and make it current unless it is clearly worse.

    Parameters
    ----------
    job : odlib.options.TrainJob
        The options of `odlib train`.

    Returns
    -------
    odlib.Model
        The saved model. Its `version` names the new version.

    Raises
    ------
    odlib.errors.NotPromoted
        If the version is saved but not made current: it is clearly worse than the current one, it is no better than
        chance, or the current one was chosen with `odlib models --use`. The error's `model` is the new version.
    """
    method_for(job)  # a misspelt method must fail before any wait for the input
    folder = Location.from_url(job.model)
    versions.refuse_version_folder(folder)
    date = job.date or job.date_at()
    delay = PreviousVersion.read(folder).label_delay(job)
    nights = find_nights(job, date, delay)
    today = labels_known_on(job, date, delay)
    files = [file for night in nights.values() for file in night]
    earlier = find_history(job, date)
    refuse_overlap(job.data, files, folder, versions.EXAMPLES)
    suite = job.expectations and read_suite(job.expectations)
    source = without_password(job.data)
    size = sum(file.size for file in (*files, *earlier))
    with (
        staging_folder(folder, "train") as staging,
        cluster_for(job, size, [*files_to_probe(files), *files_to_probe(earlier)], staging) as cluster,
    ):
        previous = PreviousVersion.read(folder)  # under the lock, no other run replaces it
        options = training.fit_options(job, previous)
        late = training.read_late_labels(job, previous, date, min(nights), staging)
        with training.unchanged_nights(job, nights), unchanged_input(job.history, date, earlier):
            plan = plan_partitions(cluster, files, staging.spool, job, job.named_columns)
            given = plan_history(cluster, earlier, staging.spool, job, job.entity)
            training.warn_of_uneven_columns(plan)
            table, history = with_late_labels(plan, given, options.label, late, source)
            fitted = training.training_on(cluster, staging).run(table, options, suite, source, previous, history, today)
        model = training.save_model(fitted, job, list(nights))
    summarise("train", str(folder), [f"Version {model.version} in {folder}", str(model)])
    training.require_promotion(model, folder)
    return model
