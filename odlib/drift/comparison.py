"""A night against the training table, column by column: the `drift` table."""

import math
from collections.abc import Sequence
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
_LEAST_PSI = 0.1
_LEAST_MEAN_SHIFT = 0.25  # in training's standard deviations
_LEAST_SHARE_EFFECT = 0.2  # Cohen's h
# Training knows the scores of new rows less well than their columns.
_LEAST_SCORE_PSI = 0.25
_LEAST_SCORE_MEAN_SHIFT = 0.5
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
    trained_bins: np.ndarray = field(default_factory=lambda: np.empty(0), compare=False)  # and training's
    same_hours: bool = False  # whether those are of the night's hours of the week alone

    @property
    def drifted(self) -> bool:
        return bool(self.findings)

    @property
    def finding(self) -> str | None:
        return "; ".join(self.findings) or None

    @property
    def is_unproved(self) -> bool:
        """Whether a figure looks like drift, though chance, or the spread within training, explains it."""
        least_psi, least_shift = _least_changes(self.role)
        effects = (
            abs(share_effect(self.training_missing_share, self.missing_share)),
            share_effect(self.training_unseen_share, self.unseen_share),
        )
        is_large = self.psi >= least_psi or abs(self.mean_shift) >= least_shift
        return not self.drifted and (is_large or any(effect >= _LEAST_SHARE_EFFECT for effect in effects))


def _least_changes(role: str) -> tuple[float, float]:
    """The PSI and the mean shift that are large."""
    return (_LEAST_SCORE_PSI, _LEAST_SCORE_MEAN_SHIFT) if role == "score" else (_LEAST_PSI, _LEAST_MEAN_SHIFT)


@dataclass(frozen=True)
class _Share:
    part: int
    whole: int

    @property
    def value(self) -> float:
        return self.part / self.whole if self.whole else math.nan

    @property
    def counts(self) -> np.ndarray:
        return np.array([self.part, self.whole - self.part])


def compare(
    model: FittedModel, counts: ProfileCounts, hours: np.ndarray, validation_stats: ValidationStats
) -> list[Drift]:
    """Each feature's drift, and last the score's. `hours` counts the night's rows at each hour of the week."""
    schema = model.schema
    profile = model.profile
    training = model.training_summary
    chance = _FALSE_REPORTS / (2 * len(schema.features) + 2)
    *column_counts, score_counts = profile.split(counts)
    empty = np.broadcast_to(validation_stats.empty, len(schema.features))

    drifts = []
    for place, (column, trained) in enumerate(zip(schema.features, profile.columns, strict=True)):
        drift = Drift(output_name(column.name, schema), column.kind, unseen_levels=counts.unseen.get(column.name, ()))
        missing_before = _Share(training.empty[place], training.read)
        like = model.weekly_profile.like(column.name, hours) if model.weekly_profile else None
        if trained is not None and like:
            drift = replace(drift, same_hours=True)
            trained = replace(trained, counts=like.counts)
            if column.optional:
                missing_before = _Share(max(like.rows - int(trained.bins(like.counts).sum()), 0), like.rows)
        if trained is not None:
            drift = _compare_values(drift, trained, column_counts[place], chance, _LEAST_PSI)
        missing_now = _Share(empty[place], validation_stats.read)
        findings = (*drift.findings, *_share_findings("missing", missing_before, missing_now, chance))
        drift = replace(drift, missing_share=missing_now.value, training_missing_share=missing_before.value)
        drifts.append(replace(drift, findings=findings))
    return [*drifts, _compare_scores(model, score_counts, hours, chance)]


def _compare_scores(model: FittedModel, counts: np.ndarray, hours: np.ndarray, chance: float) -> Drift:
    profile = model.profile
    # Where training's two sets of scores differ much from each other, a night may differ as much from both.
    within_training = stability_index(profile.score.bins(profile.score.counts), profile.score.bins(profile.held_out))
    least_psi = max(_LEAST_SCORE_PSI, within_training)
    drift = _compare_values(Drift("score", "score"), profile.score_nearest(counts), counts, chance, least_psi)
    like = model.weekly_profile.like_scores(hours) if model.weekly_profile else None
    if not (drift.drifted and like):
        return drift
    # The night's weekday may explain it.
    at_same_hours = replace(profile.score, counts=like.counts)
    return _compare_values(Drift("score", "score", same_hours=True), at_same_hours, counts, chance, least_psi)


def drift_columns(drifts: Sequence[Drift]) -> list[pa.Array]:
    columns = []
    for column in DRIFT:
        values = [getattr(drift, column.name) for drift in drifts]
        columns.append(pa.array(values, column.type, from_pandas=True))
    return columns


def write_drift(drifts: Sequence[Drift], staging: Staging) -> None:
    with table_writer(staging, "drift", 0, DRIFT) as write:
        write(drift_columns(drifts))


def _compare_values(
    drift: Drift, trained: NumericProfile | CategoricalProfile, counts: np.ndarray, chance: float, least_psi: float
) -> Drift:
    before = trained.bins(trained.counts)
    now = trained.bins(counts)
    rows_before = int(before.sum())
    rows_now = int(now.sum())
    drift = replace(drift, psi=stability_index(before, now), rows_compared=rows_now, bins=now, trained_bins=before)
    findings = []
    if isinstance(trained, CategoricalProfile):
        unseen_before = _Share(before[-1], rows_before)
        unseen_now = _Share(now[-1], rows_now)
        drift = replace(drift, training_unseen_share=unseen_before.value, unseen_share=unseen_now.value)
        if unseen_now.value > unseen_before.value:
            findings += _share_findings("unseen levels", unseen_before, unseen_now, chance)
    elif trained.deviation and rows_now and rows_before:
        mean_before, variance_before = trained.moments(trained.counts)
        mean_now, variance_now = trained.moments(counts)
        shift = mean_now - mean_before
        drift = replace(drift, mean_shift=shift)
        _, least_shift = _least_changes(drift.role)
        if abs(shift) >= least_shift and means_differ(
            shift, (variance_before, variance_now), (rows_before, rows_now), chance
        ):
            findings.append(f"mean {'up' if shift > 0 else 'down'} {abs(shift):.2f} deviations")
    if drift.psi >= least_psi and counts_differ(before, now, chance):
        findings.append(f"PSI {drift.psi:.2f}")
    if min(rows_before, rows_now) < _FEWEST:
        return drift
    return replace(drift, findings=tuple(findings))


def _share_findings(what: str, before: _Share, now: _Share, chance: float) -> list[str]:
    is_large = abs(share_effect(before.value, now.value)) >= _LEAST_SHARE_EFFECT
    if is_large and counts_differ(before.counts, now.counts, chance):
        return [f"{what} in {now.value:.1%} of rows, against {before.value:.1%} in training"]
    return []
