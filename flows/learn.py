"""The learn flow."""

import datetime

from odlib.api import load
from odlib.locations import Location
from odlib.options import LearnJob
from odlib.readers.files import list_files
from odlib.storage.staging import staging_folder
from odlib.tasks import learning
from odlib.tasks.reporting import reporting_flow
from odlib.training.learning import LearnResult


@reporting_flow("learn")
def learn(job: LearnJob) -> LearnResult:
    """Teach the current model an analyst's labels, and save it as a new version. Reviews are few: no cluster runs."""
    files = list_files(job.reviewed, datetime.date.today())
    load(job.model)  # a wrong path must fail before a folder is made for it
    # Runs take turns with each other and with training, so that none builds on a version that is being replaced.
    with staging_folder(Location.from_url(job.model), "train") as staging:
        model = load(job.model).fitted
        reviewed = learning.read_reviews(files, staging.spool, model, job)
        learned = learning.place_patterns(model, reviewed, job)
        return learning.save_learned(learned, job.model)
