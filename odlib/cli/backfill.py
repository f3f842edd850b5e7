"""`odlib backfill`."""

from odlib.flows.backfill import backfill
from odlib.options import BackfillJob


def command(job: BackfillJob) -> None:
    print(*backfill(job).describe(), sep="\n")
