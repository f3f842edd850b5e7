"""Whether a new version may replace the current one.

Both are judged on the same rows: those that training held out, less any that the current version learned from. The new
version's scores there come from parts of it that had not seen them, so it is the one at a disadvantage.
"""

from dataclasses import dataclass, replace

import numpy as np

from odlib.detectors.base import Detector, HeldOut
from odlib.errors import OdlibError, Unavailable
from odlib.history.derived import DerivedColumns
from odlib.history.lookback import Lookback
from odlib.history.past import EntityPast
from odlib.labels.keys import places_among
from odlib.model.fitted import FittedModel
from odlib.model.lineage import SeenRows, value_hashes
from odlib.scoring.batches import scored_batches
from odlib.stats.chance import no_better_than_chance
from odlib.stats.metrics import Curve, average_precision
from odlib.stats.sampling import UNLABELLED
from odlib.storage import versions
from odlib.storage.staging import Staging
from odlib.tables.batches import Part, Table
from odlib.tables.names import require
from odlib.training.fitting import Features
from odlib.training.sampling import Sample
from odlib.workers import Workers

_FEWEST_OUTLIERS = 10
_OUTLIERS_FOR_CHANCE = 30  # with fewer, a sound model may fail that test
_KEPT_SHARE = 0.9  # of the current version's average precision
_RESAMPLES = 200
_CONFIDENCE = 0.95
BY_CHANCE = "on held-out rows it is no better than chance"


@dataclass(frozen=True)
class HeldRows:
    """Labelled rows that the new version held out, in the table's order."""

    positions: np.ndarray
    times: np.ndarray
    is_outlier: np.ndarray
    weights: np.ndarray
    score: np.ndarray  # the new version's

    def take(self, rows: np.ndarray) -> HeldRows:
        return HeldRows(
            self.positions[rows], self.times[rows], self.is_outlier[rows], self.weights[rows], self.score[rows]
        )


@dataclass(frozen=True)
class Comparison:
    text: str
    objection: str | None = None


def held_rows(merged: tuple[Detector, HeldOut], features: Features, sample: Sample, model: FittedModel) -> HeldRows:
    examples = features.examples
    _, held_out = merged
    rows = held_out.rows
    held = examples.take(rows)
    novelty = model.novelty.of_matrix(held.x)
    times = features.hold_out.times
    found = HeldRows(
        positions=sample.positions[rows],
        times=np.full(len(rows), np.nan) if times is None else times[rows],
        is_outlier=held.is_outlier,
        weights=examples.held_out_weights(rows),
        score=model.decision(held_out.detection, novelty).score,
    )
    labelled = np.flatnonzero(held.y != UNLABELLED)
    return found.take(labelled[np.argsort(found.positions[labelled])])


def compare_with_current(
    workers: Workers, held: HeldRows, current: FittedModel, table: Table, history: Table | None, staging: Staging | None
) -> Comparison:
    # A model of format 1 does not say what it saw, but it cannot have seen what happened after it was saved.
    seen = current.seen_rows or SeenRows(versions.saved_at(str(current.version)), np.empty(0, np.int32))
    if seen.last_time is not None:
        held = held.take(np.flatnonzero(held.times > seen.last_time))
    if held.is_outlier.sum() >= _FEWEST_OUTLIERS:
        try:
            # Its reviews are labels that it has seen.
            scores = _scores_of(workers, replace(current, reviews=None), seen, held.positions, table, history, staging)
        except Unavailable:
            raise
        except OdlibError as error:
            return Comparison(f"Not compared with version {current.version}, which cannot score these rows. {error}")
        both = np.flatnonzero(~np.isnan(scores))
        held = held.take(both)
        if min(held.is_outlier.sum(), (~held.is_outlier).sum()) >= _FEWEST_OUTLIERS:
            return judge(held, scores[both], str(current.version))
    return Comparison(f"Not compared with version {current.version}: too few held-out outliers are new to both")


def judge(held: HeldRows, current_score: np.ndarray, current_version: str) -> Comparison:
    outliers = int(held.is_outlier.sum())
    new = average_precision(held.is_outlier, held.score, held.weights)
    old = average_precision(held.is_outlier, current_score, held.weights)
    rows = f"{len(held.score):,} rows ({outliers:,} outliers) that neither has seen"
    text = f"Against version {current_version} on {rows}: average precision {new:.3f}, and its {old:.3f}"
    if outliers >= _OUTLIERS_FOR_CHANCE and no_better_than_chance(held.is_outlier, held.score, held.weights):
        return Comparison(text, f"on {rows} it is no better than chance")
    if new < _KEPT_SHARE * old:
        is_worse = _resampled(held, held.score) < _KEPT_SHARE * _resampled(held, current_score)
        if is_worse.mean() >= _CONFIDENCE:
            return Comparison(text, f"on {rows} its average precision is {new:.3f}, against {old:.3f}")
    return Comparison(text)


def _resampled(held: HeldRows, score: np.ndarray) -> np.ndarray:
    """Average precisions by the Bayesian bootstrap (Rubin). Each call draws the same weights, so they are paired."""
    random = np.random.default_rng(0)
    negated, level = np.unique(-score, return_inverse=True)
    found = []
    for _ in range(_RESAMPLES):
        weights = held.weights * random.standard_exponential(len(score))
        hits = np.bincount(level, weights * held.is_outlier).cumsum()
        false_alarms = np.bincount(level, weights * ~held.is_outlier).cumsum()
        found.append(Curve(-negated, hits, false_alarms).average_precision)
    return np.array(found)


def _scores_of(
    workers: Workers,
    model: FittedModel,
    seen: SeenRows,
    positions: np.ndarray,
    table: Table,
    history: Table | None,
    staging: Staging | None,
) -> np.ndarray:
    """At these rising positions. NaN for a row that the model rejects, or has seen."""
    require((*model.schema.names, *model.schema.entities), table.names(implied=True), "The table")
    past = None
    if isinstance(model.entities, EntityPast):
        lookback = Lookback(workers, staging, model.entities, model.entities.reader(model.schema, model.kinds))
        past = lookback.columns(table.parts, "the table", model.history, history.parts if history else ())

    ends = np.cumsum([part.rows for part in table.parts])
    shares = np.split(positions, np.searchsorted(positions, ends[:-1]))
    jobs = [(part, wanted) for part, wanted in zip(table.parts, shares, strict=True) if len(wanted)]
    handles = workers.map("Comparing", _score_part, jobs, model, seen, past)
    return np.concatenate(list(map(workers.result, handles)))


def _score_part(
    job: tuple[Part, np.ndarray], model: FittedModel, seen: SeenRows, past: DerivedColumns | None
) -> np.ndarray:
    part, wanted = job
    scores = np.full(len(wanted), np.nan)
    for screened, columns in scored_batches(part, model, (), past):
        kept = np.arange(screened.batch.size) if screened.kept is None else screened.kept
        is_wanted, places = places_among(wanted, screened.batch.position + kept)
        rows = np.flatnonzero(is_wanted)
        is_seen = np.isin(value_hashes(screened.rows[rows], model.schema), seen.hashes)
        scores[places] = np.where(is_seen, np.nan, columns.score[rows])
    return scores
