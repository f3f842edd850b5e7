"""The stages of learning from reviews."""

from collections.abc import Sequence
from dataclasses import replace

from odlib.errors import OdlibError
from odlib.model import Model
from odlib.options import LearnJob, ReadOptions, ReviewOptions
from odlib.passwords import without_password
from odlib.tables.locations import InputFile, Location
from odlib.tables.partitions import Plan
from odlib.tables.planning import open_files
from odlib.tasks.stage import stage
from odlib.training import learning
from odlib.training.learning import Lesson, Reviewed


@stage("read reviews")
def read_reviews(files: Sequence[InputFile], spool: Location, model: Model, job: LearnJob) -> Reviewed:
    plan = Plan.of(open_files(list(enumerate(files)), spool, ReadOptions.within(job), model.schema.names), workers=1)
    if not plan.rows:
        raise OdlibError(f"{without_password(job.reviewed)} has no rows. Give a table of reviewed rows.")
    columns = learning.columns_of(model, plan.names(implied=True), job.label, without_password(job.reviewed))
    return learning.read_reviewed(plan.parts, columns, model, job)


@stage("place patterns")
def place_patterns(model: Model, reviewed: Reviewed, options: ReviewOptions) -> Lesson:
    return learning.learn(model, reviewed, options)


@stage("save model")
def save_lesson(lesson: Lesson, folder: str) -> Lesson:
    return replace(lesson, model=replace(lesson.model, version=lesson.model.save(folder))) if lesson.changed else lesson
