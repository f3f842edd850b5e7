"""A night against the training table, column by column: the `drift` table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from odlib.drift.measures import counts_differ, means_differ, share_effect, stability_index
from odlib.model.fitted import FittedModel
from odlib.model.outputs import output_name
from odlib.model.profile import CategoricalProfile, NumericProfile, ProfileCounts
from odlib.storage.parquet import table_writer
from odlib.storage.staging import Staging
from odlib.validation.statistics import ValidationStats

# A change is drift if it is at least this large, and also more than chance.
INDEX, DEVIATIONS, SHARE_EFFECT = 0.1, 0.25, 0.2
SCORE_INDEX, SCORE_DEVIATIONS = 0.25, 0.5  # training knows the scores of new rows less well than their columns
_FALSE_REPORTS = 0.001  # of nights drawn from the training table's own source, over all the columns
_FEWEST = 20  # values on either side

DRIFT = pa.schema(
    {
        "column": pa.string(),
        "role": pa.string(),
        "drifted": pa.bool_(),
        "finding": pa.string(),
        "psi": pa.float64(),
        "mean_shift": pa.float64(),
        "missing_share": pa.float64(),
        "training_missing_share": pa.float64(),
        "unseen_share": pa.float64(),
        "training_unseen_share": pa.float64(),
        "unseen_levels": pa.list_(pa.string()),
        "rows_compared": pa.int64(),
    }
)


@dataclass(frozen=True)
class Drift:
    """A row of the table. A measure that does not apply to the column is NaN here, and null there."""

    column: str
    role: str  # the column's kind, or "score"
    findings: tuple[str, ...] = ()
    psi: float = math.nan
    mean_shift: float = math.nan
    missing_share: float = math.nan
    training_missing_share: float = math.nan
    unseen_share: float = math.nan
    training_unseen_share: float = math.nan
    unseen_levels: tuple[str, ...] = ()
    rows_compared: int = 0
    bins: np.ndarray = field(default_factory=lambda: np.empty(0), compare=False)  # the night's counts, for its chart

    @property
    def drifted(self) -> bool:
        return bool(self.findings)

    @property
    def finding(self) -> str | None:
        return "; ".join(self.findings) or None


def compare(model: FittedModel, counts: ProfileCounts, validation_stats: ValidationStats) -> list[Drift]:
    """Each feature's drift, and last the score's."""
    schema, profile, training_summary = model.schema, model.profile, model.training_summary
    chance = _FALSE_REPORTS / (2 * len(schema.features) + 2)
    *cells, score_cells = profile.split(counts)
    empty = validation_stats.empty + np.zeros(len(cells), int)
    found = []
    for n, (column, trained) in enumerate(zip(schema.features, profile.columns, strict=True)):
        drift = Drift(output_name(column.name, schema), column.kind, unseen_levels=counts.unseen.get(column.name, ()))
        drift = drift if trained is None else _values(drift, trained, cells[n], chance)
        before, now = (training_summary.empty[n], training_summary.read), (empty[n], validation_stats.read)
        found.append(
            replace(
                drift,
                findings=(*drift.findings, *_share_moved("missing", before, now, chance)),
                missing_share=_share(*now),
                training_missing_share=_share(*before),
            )
        )
    # Where training's two sets of scores differ much from each other, a night may differ as much from both.
    index = max(SCORE_INDEX, stability_index(*map(profile.score.bins, (profile.score.counts, profile.held_out))))
    return [*found, _values(Drift("score", "score"), profile.score_nearest(score_cells), score_cells, chance, index)]


def drift_columns(drifts: Sequence[Drift]) -> list[pa.Array]:
    return [pa.array([getattr(each, f.name) for each in drifts], f.type, from_pandas=True) for f in DRIFT]


def write_drift(drifts: Sequence[Drift], staging: Staging) -> None:
    with table_writer(staging, "drift", 0, DRIFT) as write:
        write(drift_columns(drifts))


def _values(
    drift: Drift, trained: NumericProfile | CategoricalProfile, counts: np.ndarray, chance: float, index: float = INDEX
) -> Drift:
    before, now = trained.bins(trained.counts), trained.bins(counts)
    sizes = int(before.sum()), int(now.sum())
    drift = replace(drift, psi=stability_index(before, now), rows_compared=sizes[1], bins=now)
    findings: list[str] = []
    if isinstance(trained, CategoricalProfile):
        unseen = (before[-1], sizes[0]), (now[-1], sizes[1])
        drift = replace(drift, training_unseen_share=_share(*unseen[0]), unseen_share=_share(*unseen[1]))
        if drift.unseen_share > drift.training_unseen_share:
            findings += _share_moved("unseen levels", *unseen, chance)
    elif trained.deviation and sizes[1]:
        (old, old_variance), (new, new_variance) = trained.moments(trained.counts), trained.moments(counts)
        drift = replace(drift, mean_shift=(gap := new - old))
        least = SCORE_DEVIATIONS if drift.role == "score" else DEVIATIONS
        if abs(gap) >= least and means_differ(gap, (old_variance, new_variance), sizes, chance):
            findings.append(f"mean {'up' if gap > 0 else 'down'} {abs(gap):.2f} deviations")
    if drift.psi >= index and counts_differ(before, now, chance):
        findings.append(f"PSI {drift.psi:.2f}")
    return replace(drift, findings=tuple(findings)) if min(sizes) >= _FEWEST else drift


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


def _share_moved(what: str, before: tuple[int, int], now: tuple[int, int], chance: float) -> Iterator[str]:
    old, new = _share(*before), _share(*now)
    if abs(share_effect(old, new)) >= SHARE_EFFECT:
        counts = (np.array([part, whole - part]) for part, whole in (before, now))
        if counts_differ(next(counts), next(counts), chance):
            yield f"{what} in {new:.1%} of rows, against {old:.1%} in training"
