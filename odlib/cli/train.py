"""`odlib train`."""

from odlib.flows.train import train
from odlib.locations import Location
from odlib.options import TrainJob
from odlib.storage import versions


def command(job: TrainJob) -> None:
    model = train(job)
    print(f"{model}\nSaved version {model.version} in {Location.from_url(job.model)}")
    print(f"Report: {Location.from_url(job.model) / str(model.version) / versions.REPORT}")
