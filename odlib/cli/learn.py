"""`odlib learn`."""

from odlib.flows.learn import learn
from odlib.locations import Location
from odlib.options import LearnJob


def command(job: LearnJob) -> None:
    learned = learn(job)
    outcome = "Saved version" if learned.changed else "Nothing new to learn. The current version is still"
    print(f"{learned}\n{outcome} {learned.model.version} in {Location.from_url(job.model)}")
