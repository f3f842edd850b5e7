"""The last stage before publishing: a night against training and against recent nights, and its report."""

from dataclasses import replace

import pyarrow as pa

from odlib.drift import history
from odlib.drift.comparison import compare, write_drift
from odlib.reports.night import night_report
from odlib.scoring.partition import Night
from odlib.scoring.run import Run
from odlib.scoring.summary import Summary
from odlib.storage.nights import Results


def review_night(run: Run, summary: Summary, top: pa.Table | None, night: Night, results: Results) -> Run:
    """Stage the `drift` table and the report, and give the run with what moved. Nothing here refuses a night."""
    drifts = compare(night.model, summary.counts, summary.evidence)
    write_drift(drifts, night.stage)
    recent = history.recent_nights(results)
    tonight = history.Past(str(results.date), run.rows_read, run.rows_scored, run.rows_flagged)
    *columns, score = drifts
    run = replace(run, drifted_columns=tuple(d.column for d in columns if d.drifted), score_drifted=score.drifted)
    if volume := history.volume(tonight, recent):
        run = replace(run, volume=volume.level, recent_rows=volume.recent)
    if rate := history.alert_rate(tonight, recent):
        run = replace(run, alert_level=rate.level, recent_alert_rates=rate.recent)
    report = night_report(results.date, run, night.model, summary, top, drifts, [*recent, tonight])
    with night.stage.writing("report.html") as stream:
        stream.write(report.encode(errors="replace"))
    return run
