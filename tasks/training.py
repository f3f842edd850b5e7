"""Training on a cluster, with each stage as a Prefect task."""

import logging
from collections.abc import Callable
from typing import Any

from odlib.api import Model, load
from odlib.errors import listing
from odlib.model.fitted import FittedModel
from odlib.readers.partitions import Plan
from odlib.storage.staging import Staging
from odlib.tasks.cluster import Cluster
from odlib.tasks.stage import stage
from odlib.training.sequence import Training

log = logging.getLogger(__name__)


def training_on(cluster: Cluster, staging: Staging) -> Training:
    return Training(cluster, _run_as_task, staging)


def _run_as_task(name: str, work: Callable[[], Any]) -> Any:
    return stage(name)(_do)(work)


def _do(work: Callable[[], Any]) -> Any:
    return work()


def warn_of_uneven_columns(plan: Plan) -> None:
    if uneven := plan.uneven_names():
        log.warning("Left out columns that only some files have: %s.", listing(uneven))


@stage("save model")
def save_model(fitted: FittedModel, folder: str) -> Model:
    """The model as it is stored, since its history was in the staging folder until now."""
    return load(folder, Model(fitted).save(folder))
