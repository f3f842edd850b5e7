"""The learn flow."""

import datetime

from odlib.model import load
from odlib.options import LearnJob
from odlib.storage.staging import staging
from odlib.tables.locations import Location, list_files
from odlib.tasks import learning
from odlib.tasks.reporting import reporting_flow
from odlib.training.learning import Lesson


@reporting_flow("learn")
def learn(job: LearnJob) -> Lesson:
    """Teach the current model an analyst's labels, and save it as a new version. Reviews are few: no cluster runs."""
    files = list_files(job.reviewed, datetime.date.today())
    load(job.model)  # a wrong path must fail before a folder is made for it
    # Runs take turns with each other and with training, so that none builds on a version that is being replaced.
    with staging(Location.of(job.model), "train") as stage:
        model = load(job.model)
        reviewed = learning.read_reviews(files, stage.spool, model, job)
        lesson = learning.place_patterns(model, reviewed, job)
        return learning.save_lesson(lesson, job.model)


def command(job: LearnJob) -> None:
    lesson = learn(job)
    outcome = "Saved version" if lesson.changed else "Nothing new to learn. The current version is still"
    print(f"{lesson}\n{outcome} {lesson.model.version} in {Location.of(job.model)}")
