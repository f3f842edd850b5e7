"""What a rerun takes over from the run that published the night."""

import logging

from odlib.errors import OdlibError
from odlib.labels.store import LabelStore
from odlib.locations import Location
from odlib.options import ScoreJob
from odlib.storage import versions
from odlib.storage.nights import DELIVERIES, Results

log = logging.getLogger(__name__)


def version_for(results: Results, job: ScoreJob, current: Location) -> Location:
    """The version that first scored the night. `current` scores a new one, and any under --rescore."""
    run = None if job.rescore else results.last_run()
    if run is None or run["model_version"] == current.name:
        return current
    first = current.parent / run["model_version"]
    names_a_version = Location.from_url(job.model) == current
    if names_a_version or not (first / versions.MANIFEST).exists():
        problem = f"not by {current.name}" if names_a_version else f"which is not in {current.parent}"
        raise OdlibError(
            f"The night {results.date} was scored by version {first.name}, {problem}. To replace its scores with "
            f"those of {current.name}, give --rescore. The old alerts are kept."
        )
    log.warning(
        "The night %s keeps version %s, which first scored it. --rescore uses the current one.",
        results.date,
        first.name,
    )
    return first


def labels_for(results: Results, job: ScoreJob) -> LabelStore:
    """The labels as the night's first run saw them. A new night, and any under --rescore, sees all."""
    store = LabelStore.open(results.folder)
    run = None if job.rescore or not store.deliveries else results.last_run()
    return store if run is None else store.first(run[DELIVERIES])
