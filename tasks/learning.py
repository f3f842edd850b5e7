"""The stages of learning from reviews."""

from collections.abc import Sequence
from dataclasses import replace

from odlib.api import Model
from odlib.errors import OdlibError
from odlib.labels.reading import LabelLayout, LabelTable
from odlib.labels.store import LabelStore
from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.options import LearnJob, ReadOptions, ReviewOptions
from odlib.passwords import without_password
from odlib.readers.files import InputFile
from odlib.readers.partitions import Plan
from odlib.readers.planning import open_files
from odlib.tasks.stage import stage
from odlib.training import learning, reviewed_alerts
from odlib.training.learning import LearnResult, ReviewedRows


def review_options(job: LearnJob, model: FittedModel) -> ReviewOptions:
    options = ReviewOptions.from_options(job)
    if job.reviewed:
        return options
    return reviewed_alerts.with_recorded_meanings(options, LabelStore.open(Location.from_url(job.out)), model)


@stage("read reviews")
def read_reviews(files: Sequence[InputFile], spool: Location, model: FittedModel, job: LearnJob) -> ReviewedRows:
    """The values come from the files if they have them all, and otherwise from the alerts in --out."""
    out = Location.from_url(job.out) if job.out else None
    if out and not files:
        return reviewed_alerts.read_alerts(reviewed_alerts.alerts_recorded(LabelStore.open(out)), model, job, out)
    reading = ReadOptions.from_options(job)
    segments = open_files(list(enumerate(files)), spool, reading, (*model.schema.names, *model.schema.ids))
    plan = Plan.from_segments(segments, workers=1)
    source = without_password(str(job.reviewed))
    if not plan.rows:
        raise OdlibError(f"{source} has no rows. Give a table of reviewed rows.")
    if out and not learning.has_values(model, plan.names(implied=True)):
        tables = LabelTable.open(files, spool / "ids", LabelLayout.of_model(model, out), reading, job.label)
        return reviewed_alerts.read_alerts(reviewed_alerts.alerts_named(tables, out), model, job, out)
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
