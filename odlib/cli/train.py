"""`odlib train`."""

from odlib.flows.train import train
from odlib.locations import Location
from odlib.options import TrainJob
from odlib.storage import versions


def command(job: TrainJob) -> None:
    model = train(job)
    folder = Location.from_url(job.model)
    print(model)
    print(f"Saved version {model.version} in {folder}")
    print(f"Report: {folder / str(model.version) / versions.REPORT}")
