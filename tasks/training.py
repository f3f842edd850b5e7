"""Training on a cluster, with each stage as a Prefect task."""

import contextlib
import datetime
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from odlib.api import Model, load, save_version
from odlib.errors import NotPromoted, listing
from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.model.persistence import PreviousVersion
from odlib.options import FitOptions, TrainJob
from odlib.readers.inputs import Input, unchanged_input
from odlib.readers.partitions import Plan
from odlib.storage import versions
from odlib.storage.staging import Staging
from odlib.tasks.cluster import Cluster
from odlib.tasks.stage import stage
from odlib.training.late_labels import find_late_labels
from odlib.training.promotion import BY_CHANCE
from odlib.training.sequence import Training

log = logging.getLogger(__name__)

read_late_labels = stage("read late labels")(find_late_labels)


def training_on(cluster: Cluster, staging: Staging) -> Training:
    return Training(cluster, _run_as_task, staging)


def _run_as_task(name: str, work: Callable[[], Any]) -> Any:
    return stage(name)(_do)(work)


def _do(work: Callable[[], Any]) -> Any:
    return work()


def warn_of_uneven_columns(plan: Plan) -> None:
    if uneven := plan.uneven_names():
        log.warning("Left out columns that only some files have: %s.", listing(uneven))


def fit_options(job: TrainJob, previous: PreviousVersion) -> FitOptions:
    """With --labels alone, the label is named as in the current version."""
    if job.labels and job.label is None:
        return FitOptions.from_options(job, label=(previous.schema and previous.schema.label) or "label")
    return FitOptions.from_options(job)


@contextlib.contextmanager
def unchanged_nights(job: TrainJob, nights: Mapping[datetime.date, Sequence[Input]]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for date, files in nights.items():
            stack.enter_context(unchanged_input(job.data, date, files))
        yield


@stage("save model")
def save_model(fitted: FittedModel, job: TrainJob, nights: Sequence[datetime.date]) -> Model:
    """The model as it is stored, since its history was in the staging folder until now."""
    assert fitted.lineage is not None
    lineage = replace(
        fitted.lineage,
        nights=(str(nights[0]), str(nights[-1])) if job.window else (),
        held_back=BY_CHANCE if fitted.quality.no_better_than_chance else fitted.lineage.held_back,
    )
    version = save_version(replace(fitted, lineage=lineage), Location.from_url(job.model), not lineage.held_back)
    return load(job.model, version)


def require_promotion(model: Model, folder: Location) -> None:
    """Failing the run is what notifies its owner."""
    current = versions.current(folder)
    if current == model.version:
        return
    lineage = model.fitted.lineage
    reason = (lineage and lineage.held_back) or versions.WHY_PINNED
    in_use = f"{current} stays in use" if current else "No version is in use"
    raise NotPromoted(
        f"Version {model.version} is saved, but is not made current: {reason}. {in_use}. "
        f"To use it all the same: `odlib models {folder} --use {model.version}`.",
        model,
    )
