"""The stages that record late labels, and keep `performance` and the page over all nights up to date."""

import datetime
import logging
from collections.abc import Iterator
from dataclasses import dataclass

from odlib.errors import OdlibError, explain
from odlib.labels import deliveries
from odlib.labels.recording import Recording
from odlib.labels.store import LabelStore
from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.options import LabelJob, ScoreJob
from odlib.performance.by_version import note_in_model
from odlib.performance.measuring import Performance
from odlib.performance.tracking import Tracking, track
from odlib.readers.inputs import refuse_overlap
from odlib.reports.overview import overview_page
from odlib.reports.page import fixed
from odlib.storage.journal import is_our_page
from odlib.storage.nights import LABELS, Results
from odlib.storage.staging import Staging, staging_folder
from odlib.tasks.reporting import notify
from odlib.tasks.stage import stage

log = logging.getLogger(__name__)

_NIGHTS_SHOWN = 14

prepare_labels = stage("read and match labels")(deliveries.prepare_labels)
publish_labels = stage("publish labels")(Recording.publish)
_record_source = stage("record labels")(deliveries.record_source)


@dataclass(frozen=True)
class LabelResult:
    """What `odlib label` did. `performance` has a row for each night whose figures it changed, by date."""

    recording: Recording
    tracking: Tracking

    @property
    def performance(self) -> dict[datetime.date, Performance]:
        return {date: self.tracking.nights[date] for date in self.tracking.measured}

    def describe(self) -> Iterator[str]:
        yield from self.recording.describe()
        if last := self.recording.store.normal_through:
            yield f"Up to the night {last}, rows with no label are normal"
        nights = self.performance
        if len(nights) > _NIGHTS_SHOWN:
            yield f"Measured {len(nights):,} nights, of which the latest are:"
        for date, night in list(nights.items())[-_NIGHTS_SHOWN:]:
            yield f"{date}: {_figures(night)}"
        if reasons := dict.fromkeys(night.withheld for night in nights.values() if night.withheld):
            yield (
                f"Figures that would mislead are withheld, where {' or '.join(reasons)}. "
                "With --rest-normal, the other rows count as normal once they are older than the label delay."
            )
        if fall := self.tracking.standing_fall:
            yield f"Warning: {fall}"


def _figures(night: Performance) -> str:
    figures = {"precision": night.precision, "recall": night.recall, "average precision": night.average_precision}
    parts = [f"{night.rows_labelled:,} of {night.rows_scored:,} rows labelled"]
    parts += [f"{name} {value:.3f}" for name, value in figures.items() if value is not None]
    if night.amount_caught is not None:
        parts.append(f"amount caught {fixed(night.amount_caught, 2)}")
    return ", ".join(parts)


def check_results(results: Results) -> None:
    if not results.nights("scores"):
        raise OdlibError(f"No night is published in {results.folder}. Check --out, or score first.")


def before_scoring(results: Results, model: FittedModel, job: ScoreJob) -> list[str]:
    """Record the job's source of labels, and give the night's warnings. Labels never stop a night."""
    if not (job.labels or LabelStore.open(results.folder).deliveries):
        return []
    with staging_folder(results.folder, LABELS) as staging:
        warnings = _from_source(job.labels, results, model, job, staging) if job.labels else []
        fall = measure_nights(results, job, staging).standing_fall
    return [*warnings, str(fall)] if fall else warnings


def _from_source(source: str, results: Results, model: FittedModel, job: ScoreJob, staging: Staging) -> list[str]:
    try:
        refuse_overlap(source, (), results.folder, results.examples)
        return _record_source(source, results, model, job, staging)
    except OdlibError as error:
        return [f"No labels were recorded. {error}"]


def after_publishing(results: Results, job: ScoreJob) -> None:
    """The night stands whatever happens here, and the next run makes up for it."""
    try:
        with staging_folder(results.folder, LABELS) as staging:
            write_overview(results, measure_nights(results, job, staging), staging)
    except Exception as error:
        if (known := explain(error)) is None:
            raise
        log.warning("The night is published, but %s is not up to date. %s", results.overview, known)


def measure_nights(results: Results, job: ScoreJob | LabelJob, staging: Staging) -> Tracking:
    model = Location.from_url(job.model)
    tracking = track(LabelStore.open(results.folder), model, staging, tonight=results.date)
    if tracking.new_fall:
        subject = f"odlib: performance has fallen in {results.folder}"
        notify(job.notify, subject, f"{subject}\n{tracking.new_fall}\nSee {results.overview}")
    if tracking.measured:
        note_in_model(model, tracking.nights.values())
    return tracking


def write_overview(results: Results, tracking: Tracking, staging: Staging) -> None:
    place = results.overview
    if place.exists() and not is_our_page(place):
        log.warning("odlib did not write %s, and will not replace it. Move it to get the page of all nights.", place)
    elif page := overview_page(results.folder, tracking):
        place.parent.create()
        staging.overwrite(place, page.encode(errors="replace"))
