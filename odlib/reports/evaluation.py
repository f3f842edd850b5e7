"""The report of `odlib evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from markupsafe import Markup

from odlib.evaluation.results import HEADINGS, TIMINGS, Entry, Evaluation, TableResult
from odlib.reports.charts import Axis, Series, line_chart
from odlib.reports.page import render
from odlib.reports.quality import precision_chart, roc_chart, verdict_scatter

_RATES = {"recall": "TNR (outliers caught)", "false_alarm_rate": "FNR (false alarms)", "detection_rate": "DR"}


@dataclass(frozen=True)
class Section:
    table: TableResult
    entries: Sequence[Entry]
    ranking: pd.DataFrame
    charts: Sequence[Markup]
    scatters: Sequence[Markup]


def evaluation_report(evaluation: Evaluation) -> str:
    several = len(evaluation.tables) > 1
    return render(
        "evaluation.html",
        job=evaluation.job,
        measure=HEADINGS[evaluation.job.rank_by],
        timings=list(TIMINGS.values()),
        overall=evaluation.ranking(),
        sweep=_sweep_charts(evaluation, evaluation.summary) if several else [],
        tests=evaluation.ranking_tests,
        sections=[_section(evaluation, table) for table in evaluation.tables],
    )


def _section(evaluation: Evaluation, table: TableResult) -> Section:
    entries = [entry for entry in evaluation.entries if entry.table is table]
    ranking = evaluation.ranking(table.name)
    drawn = [entry for entry in entries if entry.name in ranking.index[:10]]  # as many as there are colours
    charts = [
        *_sweep_charts(evaluation, evaluation.summary[evaluation.summary["table"] == table.name]),
        precision_chart([Series(entry.name, *entry.curves["precision_recall"]) for entry in drawn]),
        roc_chart([Series(entry.name, *entry.curves["roc"]) for entry in drawn]),
    ]
    scatters = []
    for entry in entries:
        for outcome in entry.outcomes:
            if scatter := outcome.scatter:
                scatters.append(verdict_scatter(entry.name, scatter.points, scatter.is_outlier, scatter.flagged))
    return Section(table, entries, ranking, charts, scatters)


def _sweep_charts(evaluation: Evaluation, summary: pd.DataFrame) -> list[Markup]:
    """The measures against the swept option: the first paper's Figs. 7 to 9, and the second's Figs. 5 to 8."""
    name, _ = evaluation.job.swept
    if name is None:
        return []
    texts = summary["setting"].str.partition("=")[2]
    values = pd.to_numeric(texts, errors="coerce")
    if values.isna().any():
        names = list(texts.unique())
        values = texts.map(names.index)
        axis = Axis(name, (-0.3, len(names) - 0.7), names=names)
    else:
        spans_decades = bool(0 < 30 * values.min() <= values.max())
        axis = Axis(name, log=spans_decades)
    lines = {
        str(method): rows.groupby(values).mean(numeric_only=True)
        for method, rows in summary.groupby("method", sort=False)
    }
    charts = []
    for measure in dict.fromkeys([evaluation.job.rank_by, "roc_auc", "detection_rate", "f1", "accuracy"]):
        series = [Series(method, means.index, means[measure]) for method, means in lines.items()]
        charts.append(line_chart(f"{HEADINGS[measure]} by {name}", series, axis, Axis(HEADINGS[measure])))
    for method, means in lines.items():
        series = [Series(label, means.index, means[rate]) for rate, label in _RATES.items()]
        charts.append(line_chart(f"Rates of {method} by {name}", series, axis, Axis("rate", (0, 1))))
    return charts
