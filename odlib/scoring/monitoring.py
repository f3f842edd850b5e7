"""A night against training and against recent nights. Nothing here refuses a night."""

from dataclasses import dataclass, replace

from odlib.drift import recent_nights
from odlib.drift.comparison import Drift, compare
from odlib.drift.recent_nights import NightCounts
from odlib.model.fitted import FittedModel
from odlib.scoring.run import Run
from odlib.scoring.summary import NightSummary
from odlib.storage.nights import Results


@dataclass(frozen=True)
class Monitoring:
    run: Run  # with what moved
    drifts: list[Drift]  # of each feature, and last of the score
    nights: list[NightCounts]  # the recent ones, and last this one


def monitor_night(run: Run, summary: NightSummary, model: FittedModel, results: Results) -> Monitoring:
    drifts = compare(model, summary.counts, summary.hours, summary.validation_stats)
    *columns, score = drifts
    drifted_columns = tuple(drift.column for drift in columns if drift.drifted)
    run = replace(run, drifted_columns=drifted_columns, score_drifted=score.drifted)
    recent = recent_nights.read_recent(results)
    tonight = NightCounts(str(results.date), run.rows_read, run.rows_scored, run.rows_flagged)
    if volume := recent_nights.volume(tonight, recent):
        run = replace(run, volume=volume.level, recent_rows=volume.recent)
    if rate := recent_nights.alert_rate(tonight, recent):
        run = replace(run, alert_level=rate.level, recent_alert_rates=rate.recent)
    return Monitoring(run, drifts, [*recent, tonight])
