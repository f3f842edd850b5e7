"""`odlib evaluate`."""

from odlib.flows.evaluate import evaluate
from odlib.locations import Location
from odlib.options import EvaluateJob
from odlib.tasks.evaluation import REPORT


def command(job: EvaluateJob) -> None:
    print(f"{evaluate(job)}\nReport: {Location.from_url(job.out) / REPORT}")
