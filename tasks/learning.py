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
from odlib.storage import versions
from odlib.tasks.stage import stage
from odlib.training import learning
from odlib.training.learning import LearnResult, ReviewedRows


def check_model_folder(folder: Location) -> None:
    """Stop, before anything is written there, unless the folder holds a model and can take a new version of it."""
    if versions.find(folder) == folder:
        raise OdlibError(
            f"{folder} is one version of a model, and a version never changes. Give --model {folder.parent}. "
            f"To build on this version, first make it current: `odlib models {folder.parent} --use {folder.name}`."
        )


@stage("read reviews")
def read_reviews(files: Sequence[InputFile], spool: Location, model: FittedModel, job: LearnJob) -> ReviewedRows:
    segments = open_files(list(enumerate(files)), spool, ReadOptions.from_options(job), model.schema.names)
    plan = Plan.from_segments(segments, workers=1)
    source = without_password(job.reviewed)
    if not plan.rows:
        raise OdlibError(f"{source} has no rows. Give a table of reviewed rows.")
    columns = learning.columns_of(model, plan.names(implied=True), job.label, source)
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
