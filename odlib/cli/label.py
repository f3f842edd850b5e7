"""`odlib label`."""

from odlib.flows.label import label
from odlib.locations import Location
from odlib.options import LabelJob
from odlib.storage.nights import OVERVIEW


def command(job: LabelJob) -> None:
    print(*label(job).describe(), sep="\n")
    print(f"Report: {Location.from_url(job.out) / OVERVIEW}")
