"""The stages of learning from reviews."""

from collections.abc import Sequence
from dataclasses import replace

from odlib.api import Model
from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.options import LearnJob, ReadOptions, ReviewOptions
from odlib.passwords import without_password
from odlib.readers.files import InputFile
from odlib.readers.partitions import Plan
from odlib.readers.planning import open_files
from odlib.tasks.stage import stage
from odlib.training import learning
from odlib.training.learning import LearnResult, ReviewedRows


@stage("read reviews")
def read_reviews(files: Sequence[InputFile], spool: Location, model: FittedModel, job: LearnJob) -> ReviewedRows:
    plan = Plan.from_segments(
        open_files(list(enumerate(files)), spool, ReadOptions.from_options(job), model.schema.names), workers=1
    )
    if not plan.rows:
        raise OdlibError(f"{without_password(job.reviewed)} has no rows. Give a table of reviewed rows.")
    columns = learning.columns_of(model, plan.names(implied=True), job.label, without_password(job.reviewed))
    return learning.read_reviewed(plan.parts, columns, model, job)


@stage("place patterns")
def place_patterns(model: FittedModel, reviewed: ReviewedRows, options: ReviewOptions) -> LearnResult:
    return learning.learn(model, reviewed, options)


@stage("save model")
def save_learned(learned: LearnResult, folder: str) -> LearnResult:
    if not learned.changed:
        return learned
    version = Model(learned.model).save(folder)
    return replace(learned, model=replace(learned.model, version=version))
