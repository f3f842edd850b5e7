"""Telling whether a night would come out as it did before."""

import hashlib
from collections.abc import Sequence

from odlib.locations import Location
from odlib.options import ScoreJob, TableJob
from odlib.readers.inputs import Input
from odlib.readers.snapshots import Snapshot

# The files and the version stand for the paths, and the other options of this class change no result.
_RESULT_OPTIONS = ScoreJob.model_fields.keys() - TableJob.model_fields.keys() - {"out", "expectations"}


def fingerprint(job: ScoreJob, inputs: Sequence[Input], version: str) -> str | None:
    """A hash of all that decides the night. None for a query, or a store that does not say when a file changes."""
    if any(each.stamp is None for each in inputs):
        return None
    # A lake table's version moves on with every commit, while its stamp follows the night's own files.
    files = [(each.url if isinstance(each, Snapshot) else str(each), each.size, each.stamp) for each in inputs]
    settings = sorted(job.model_dump(mode="json", include=_RESULT_OPTIONS, exclude_defaults=True).items())
    suite = job.expectations and Location.from_url(job.expectations).read()
    return hashlib.sha256(repr((files, version, settings, suite)).encode()).hexdigest()
