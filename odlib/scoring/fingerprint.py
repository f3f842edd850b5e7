"""Telling whether a published night's input has changed."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from odlib.locations import Location
from odlib.options import ScoreJob, TableJob
from odlib.readers.inputs import Input
from odlib.readers.snapshots import Snapshot

_FORMAT_1_OPTIONS = (
    ScoreJob.model_fields.keys()
    - TableJob.model_fields.keys()
    - {"out", "expectations", "amount", "top_entity", "rest_normal", "rescore"}
)


def fingerprint(inputs: Sequence[Input]) -> str | None:
    """None for a query, or a store that does not say when a file changes."""
    if any(each.stamp is None for each in inputs):
        return None
    return _hash(_files(inputs))


def is_unchanged(run: Mapping[str, Any], job: ScoreJob, inputs: Sequence[Input]) -> bool:
    """`run` is the night's row in `runs`. Format 1 hashed the version and the options along with the files."""
    now = fingerprint(inputs)
    if now is not None and run["format"] == 1:
        settings = sorted(job.model_dump(mode="json", include=_FORMAT_1_OPTIONS, exclude_defaults=True).items())
        suite = job.expectations and Location.from_url(job.expectations).read()
        now = _hash((_files(inputs), run["model_version"], settings, suite))
    return now is not None and now == run.get("fingerprint")


def _files(inputs: Sequence[Input]) -> list[tuple[str, int, str | None]]:
    """A lake table's version moves on with every commit, while its stamp follows the night's own files."""
    return [(each.url if isinstance(each, Snapshot) else str(each), each.size, each.stamp) for each in inputs]


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
