"""The learn flow."""

import datetime

from odlib.api import load
from odlib.locations import Location
from odlib.options import LearnJob
from odlib.readers.files import list_files
from odlib.readers.inputs import unchanged_input
from odlib.storage import versions
from odlib.storage.staging import staging_folder
from odlib.tasks import learning
from odlib.tasks.reporting import reporting_flow
from odlib.training.learning import LearnResult


@reporting_flow("learn")
def learn(job: LearnJob) -> LearnResult:
    """Teach the current model an analyst's labels, and save it as a new version. Reviews are few: no cluster runs.

    Parameters
    ----------
    job : odlib.options.LearnJob
        The options of `odlib learn`.

    Returns
    -------
    LearnResult
        Print it to see how each label was taken. `model.version` names the version that is now current, and `changed`
        is false if the reviews held nothing new.

    Examples
    --------
    >>> from odlib.options import LearnJob
    >>> job = LearnJob(reviewed="reviewed.csv", model="model", normal=["cleared"], new_kind=["card testing"])
    >>> print(learn(job))  # doctest: +SKIP
    """
    folder = Location.from_url(job.model)
    today = datetime.date.today()
    files = list_files(job.reviewed, today) if job.reviewed else []
    versions.refuse_version_folder(folder)
    versions.find(folder)  # a wrong path must fail before anything is written there
    # The lock is training's too, so that no run builds on a version that is being replaced.
    with staging_folder(folder, "train") as staging:
        model = load(job.model).fitted
        with unchanged_input(job.reviewed, today, files):
            reviewed = learning.read_reviews(files, staging.spool, model, job)
        learned = learning.place_patterns(model, reviewed, learning.review_options(job, model))
        return learning.save_learned(learned, job.model)
