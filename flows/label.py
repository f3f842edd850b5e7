"""The label flow."""

from odlib.api import load
from odlib.locations import Location
from odlib.options import LabelJob
from odlib.readers.files import list_files
from odlib.readers.inputs import unchanged_input
from odlib.storage.nights import LABELS, Results
from odlib.storage.staging import staging_folder
from odlib.tasks import labelling
from odlib.tasks.labelling import LabelResult
from odlib.tasks.reporting import reporting_flow, summarise


@reporting_flow("label")
def label(job: LabelJob) -> LabelResult:
    """Record labels that came after scoring, and measure the published nights against them. No cluster runs.

    Parameters
    ----------
    job : odlib.options.LabelJob
        The options of `odlib label`.

    Returns
    -------
    LabelResult
        Its `performance` holds, by date, the row of each night that these labels changed.

    Examples
    --------
    >>> from odlib.options import LabelJob
    >>> job = LabelJob(labels="chargebacks.csv", model="model", out="results", rest_normal=True)
    >>> label(job).performance  # doctest: +SKIP
    """
    results = Results(Location.from_url(job.out), job.date or job.date_at())
    files = list_files(job.labels, results.date)
    model = load(job.model).fitted
    labelling.check_results(results)
    with staging_folder(results.folder, LABELS) as staging:
        with unchanged_input(job.labels, results.date, files):
            recording = labelling.prepare_labels(files, results, model, job, staging)
        labelling.publish_labels(recording)
        tracking = labelling.measure_nights(results, job, staging)
        labelling.write_overview(results, tracking, staging)
    outcome = LabelResult(recording, tracking)
    summarise("label", str(results.folder), outcome.describe())
    return outcome
