"""`odlib train`."""

from typing import cast

from odlib.api import Model
from odlib.errors import NotPromoted
from odlib.flows.train import train
from odlib.locations import Location
from odlib.options import TrainJob
from odlib.storage import versions


def command(job: TrainJob) -> None:
    folder = Location.from_url(job.model)
    try:
        _print(train(job), folder)
    except NotPromoted as error:
        _print(cast(Model, error.model), folder)
        raise


def _print(model: Model, folder: Location) -> None:
    print(model)
    print(f"Saved version {model.version} in {folder}")
    print(f"Report: {folder / str(model.version) / versions.REPORT}")
