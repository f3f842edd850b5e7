"""The train flow."""

from odlib.api import Model
from odlib.locations import Location
from odlib.model.methods import method_for
from odlib.model.persistence import PreviousVersion
from odlib.options import FitOptions, TrainJob
from odlib.passwords import without_password
from odlib.readers.inputs import files_to_probe, find_history, find_input, refuse_overlap, unchanged_input
from odlib.storage import versions
from odlib.storage.staging import staging_folder
from odlib.tasks.cluster import cluster_for
from odlib.tasks.planning import plan_history, plan_partitions
from odlib.tasks.reporting import reporting_flow, summarise
from odlib.tasks.training import save_model, training_on, warn_of_uneven_columns
from odlib.validation.rules import read_suite


@reporting_flow("train")
def train(job: TrainJob) -> Model:
    """Train a model on a table, and save it as the folder's current version.

    Parameters
    ----------
    job : odlib.options.TrainJob
        The options of `odlib train`.

    Returns
    -------
    odlib.Model
        The saved model. Its `version` names the new version.
    """
    options = FitOptions.from_options(job)
    method_for(options)  # a misspelt method must fail before any wait for the input
    folder = Location.from_url(job.model)
    versions.refuse_version_folder(folder)
    date = job.date or job.date_at()
    files = find_input(job, date)
    earlier = find_history(job, date)
    refuse_overlap(job.data, files, folder, versions.EXAMPLES)
    suite = job.expectations and read_suite(job.expectations)
    size = sum(file.size for file in (*files, *earlier))
    with (
        staging_folder(folder, "train") as staging,
        cluster_for(job, size, [*files_to_probe(files), *files_to_probe(earlier), staging.mark]) as cluster,
    ):
        with unchanged_input(job.data, date, files), unchanged_input(job.history, date, earlier):
            plan = plan_partitions(cluster, files, staging.spool, job, job.named_columns)
            given = plan_history(cluster, earlier, staging.spool, job, job.entity)
            warn_of_uneven_columns(plan)
            fitted = training_on(cluster, staging).run(
                plan, options, suite, without_password(job.data), PreviousVersion.read(folder), given
            )
        model = save_model(fitted, job.model)
    summarise("train", str(folder), [f"Version {model.version} in {folder}", str(model)])
    return model
