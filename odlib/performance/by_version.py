"""Each version's real performance. A copy is kept in the model's folder, for `odlib models`."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.performance.measuring import Performance
from odlib.storage import versions
from odlib.storage.staging import staging_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pooled:
    """Over the nights that have a figure. Average precision is the mean of theirs, weighted by their outliers."""

    nights: int
    average_precision: float | None
    precision: float | None
    recall: float | None

    @classmethod
    def from_nights(cls, nights: Sequence[Performance]) -> Pooled:
        return cls(
            nights=sum(night.precision is not None or night.recall is not None for night in nights),
            average_precision=_mean((night.average_precision, night.outliers) for night in nights),
            precision=_mean((night.precision, night.flagged_labelled) for night in nights),
            recall=_mean((night.recall, night.outliers) for night in nights),
        )


def pool_by_version(nights: Iterable[Performance]) -> dict[str, Pooled]:
    by_version: dict[str, list[Performance]] = {}
    for night in nights:
        by_version.setdefault(night.model_version, []).append(night)
    return {version: Pooled.from_nights(own) for version, own in by_version.items()}


def note_in_model(model: Location, nights: Iterable[Performance]) -> None:
    """Scoring needs no right to write in the model's folder, so a refusal is only logged."""
    folder = versions.model_folder(model)
    if not (folder / versions.CURRENT).exists():
        return
    pooled = {version: asdict(each) for version, each in pool_by_version(nights).items()}
    try:
        with staging_folder(folder, "save") as staging:
            figures = versions.real_performance(folder) | pooled
            staging.overwrite(folder / versions.PERFORMANCE, json.dumps(figures, indent=1).encode())
    except (OdlibError, OSError) as error:
        log.info("`odlib models` will not show these nights. %s", error)


def _mean(weighted: Iterable[tuple[float | None, int]]) -> float | None:
    known = [(value, weight) for value, weight in weighted if value is not None]
    total = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / total if total else None
