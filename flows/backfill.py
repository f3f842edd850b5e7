"""The backfill flow."""

import datetime
import logging
from collections.abc import Iterator
from dataclasses import dataclass

from odlib.errors import NightsFailed, explain
from odlib.flows.score import score_night
from odlib.locations import Location
from odlib.model.persistence import load_model
from odlib.options import BackfillJob, ScoreJob
from odlib.readers.inputs import find_input, refuse_overlap
from odlib.scoring.fingerprint import is_unchanged
from odlib.storage import versions
from odlib.storage.nights import Results
from odlib.tasks.cluster import cluster_for, one_cluster
from odlib.tasks.reporting import reporting_flow, summarise

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backfill:
    version: str
    published: list[datetime.date]
    unchanged: list[datetime.date]
    failed: dict[datetime.date, str]

    def describe(self) -> Iterator[str]:
        yield (
            f"Nights: {len(self.published)} published, {len(self.unchanged)} skipped as unchanged, "
            f"{len(self.failed)} failed; model {self.version}"
        )
        yield from (f"  {date}: {cause}" for date, cause in self.failed.items())


@reporting_flow("backfill")
def backfill(job: BackfillJob) -> Backfill:
    """Score each night of a range, oldest first, and carry on past those that fail.

    New nights get the version that is current at the start. A published night keeps its own, unless `rescore` is set.

    Parameters
    ----------
    job : odlib.options.BackfillJob
        The options of `odlib backfill`.

    Returns
    -------
    Backfill
        The current `version`, and the dates that were `published` or skipped as `unchanged`.

    Raises
    ------
    odlib.errors.NightsFailed
        After the last night, if some were not published. The message gives each one's cause.
    """
    out = Location.from_url(job.out)
    version = versions.find(Location.from_url(job.model))
    # A mistake that would fail every night is reported once.
    load_model(version).with_options(job).check_history(is_given=job.history is not None)
    refuse_overlap(job.data, (), out, Results(out, job.from_).examples)
    outcome = Backfill(version.name, published=[], unchanged=[], failed={})
    with one_cluster():
        if job.scheduler:  # a cluster that cannot be used is reported once too
            with cluster_for(job, 0, [version / versions.MANIFEST]):
                pass
        for date in _dates(job.from_, job.to):
            night = ScoreJob.from_options(job, date=date, wait_for_input=0)
            if outcome.published or outcome.unchanged:  # the first night has stored --history for the others
                night = ScoreJob.from_options(night, history=job.history if "{date}" in (job.history or "") else None)
            try:
                if not job.force and _is_unchanged(night, Results(out, date), version.name):
                    outcome.unchanged.append(date)
                    log.info("%s: unchanged", date)
                else:
                    # The stages run as this flow's own tasks: a subflow would cost more than a small night does.
                    run = score_night(night, version)
                    log.info("%s: %s", date, next(run.describe()))
                    outcome.published.append(date)
            except Exception as error:
                known = explain(error)
                outcome.failed[date] = str(known) if known else repr(error)
                log.error("%s: failed", date, exc_info=not known)
    summarise("backfill", str(out), outcome.describe())
    if outcome.failed:
        raise NightsFailed("\n".join(outcome.describe()))
    return outcome


def _dates(first: datetime.date, last: datetime.date) -> list[datetime.date]:
    nights = (last - first).days + 1
    return [first + datetime.timedelta(days) for days in range(nights)]


def _is_unchanged(night: ScoreJob, results: Results, version: str) -> bool:
    run = results.published()
    if run is None or (night.rescore and run["model_version"] != version):
        return False
    return is_unchanged(run, night, find_input(night, results.date))
