"""The report on a night: what an analyst opens in the morning."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from odlib.drift.comparison import Drift
from odlib.drift.recent_nights import NightCounts
from odlib.features.categories import CategoryEncoder
from odlib.model.fitted import FittedModel
from odlib.model.outputs import ENTITY_RANK, EXPECTED_LOSS, REASON_FIELDS
from odlib.model.profile import CategoricalProfile, NumericProfile
from odlib.reports.charts import Axis, Series, bar_chart, line_chart
from odlib.reports.model import score_chart, shown
from odlib.reports.page import readable, render
from odlib.scoring.run import Run
from odlib.scoring.summary import NightSummary
from odlib.tables.cells import as_text
from odlib.validation.contract import RuleResult

_CHARTED_COLUMNS = 6
_MOST_BARS = 10
_MOST_LEVELS = 6
_MOST_RESULTS = 200  # of the rules that are met, and again of those that are not
_VISIBLE = 0.005  # a share that earns its own bar


@dataclass(frozen=True)
class _Alert:
    rank: int
    ids: list[tuple[str, str | None]]
    file: str
    row: int
    score: float
    expected_loss: float | None
    flagged: bool
    kind: str
    reasons: list[tuple[str, str, str]]  # column, value and typical value


class _Bar(NamedTuple):
    """A range or a level of a column, with its share of the rows in training and on this night."""

    name: str
    before: float
    now: float


@dataclass(frozen=True)
class _SuiteResults:
    met: list[RuleResult]
    unmet: list[RuleResult]  # the gravest first
    sampled_rows: int
    most_shown: int = _MOST_RESULTS


def night_report(
    date: datetime.date,
    run: Run,
    model: FittedModel,
    summary: NightSummary,
    top: pa.Table | None,
    drifts: Sequence[Drift],
    nights: Sequence[NightCounts],
) -> str:
    """`top` holds the first alerts, and `nights` ends with this one."""
    ranked = sorted(range(len(drifts)), key=lambda place: _most_drifted_first(drifts[place]))
    charted = [place for place in ranked[:_CHARTED_COLUMNS] if drifts[place].drifted]
    edges = model.profile.score_edges(run.threshold)
    return render(
        "night.html",
        date=date,
        run=run,
        scores=score_chart(edges, summary.histogram, ("passed", "flagged"), run.threshold),
        kinds=_bars("Flagged rows by kind", run.flagged_by_kind or {"no row was flagged": 0}),
        causes=_bars("Rejected rows by cause", run.rejected_by_cause or {"no row was rejected": 0}),
        alerts=[] if top is None else list(_alerts(top, model)),
        drifts=[drifts[place] for place in ranked],
        shifts=[(drifts[place], _drift_bars(model, place, drifts[place])) for place in charted],
        suite=_suite_results(run.rule_results, summary),
        trends=_trends(nights) if len(nights) > 1 else [],
    )


def _most_drifted_first(drift: Drift) -> tuple[bool, bool, float]:
    return not drift.drifted, drift.role == "score", -np.nan_to_num(drift.psi)


def _suite_results(results: Sequence[RuleResult], summary: NightSummary) -> _SuiteResults:
    gravity = ["refusal", "warning", "rejects rows", "none"]
    unmet = sorted((result for result in results if not result.met), key=lambda result: gravity.index(result.effect))
    sample = summary.validation_stats.sample
    return _SuiteResults([result for result in results if result.met], unmet, sample.rows if sample else 0)


def _bars(title: str, counts: dict[str, int]) -> Markup:
    bars = list(counts.items())
    rest = bars[_MOST_BARS:]
    if len(rest) > 1:
        bars[_MOST_BARS:] = [(f"{len(rest)} others", sum(rows for _, rows in rest))]
    return bar_chart(title, bars)


def _alerts(top: pa.Table, model: FittedModel) -> Iterator[_Alert]:
    id_names = top.column_names[1 : top.column_names.index("source_file")]
    ids = {name: as_text(top[name].combine_chunks()).to_pylist() for name in id_names}
    kinds = {column.name: column.kind for column in model.schema.features}
    for place, row in enumerate(top.drop_columns(id_names).to_pylist()):
        cells = [row[name] for name in REASON_FIELDS.names]
        reasons = []
        for first in range(0, len(cells), 3):
            name, value, typical = cells[first : first + 3]
            if name is not None:
                kind = kinds.get(name, "category")  # a derived column's values are in words already
                reasons.append((name, shown(value, kind), shown(typical, kind)))
        yield _Alert(
            rank=row.get(ENTITY_RANK, row["rank"]),
            ids=[(name, texts[place]) for name, texts in ids.items()],
            file=row["source_file"].rpartition("/")[2],
            row=row["source_row"],
            score=row["score"],
            expected_loss=row.get(EXPECTED_LOSS),
            flagged=row["is_outlier"],
            kind=row["kind"],
            reasons=reasons,
        )


def _drift_bars(model: FittedModel, place: int, drift: Drift) -> list[_Bar]:
    """A few ranges or levels of the column at this place, or of the score."""
    trained = model.profile.score if drift.role == "score" else model.profile.columns[place]
    bars = []
    if trained is not None and drift.bins.any() and drift.trained_bins.any():
        before = drift.trained_bins / drift.trained_bins.sum()
        now = drift.bins / drift.bins.sum()
        if isinstance(trained, NumericProfile):
            bars = _range_bars(trained.edges, before, now)
        elif isinstance(encoder := model.encoding.by_name[model.schema.names[place]], CategoryEncoder):
            bars = _level_bars(trained, encoder, before, now)
    if drift.training_missing_share >= _VISIBLE or drift.missing_share >= _VISIBLE:
        bars.append(_Bar("(missing)", drift.training_missing_share, drift.missing_share))
    return [bar for bar in bars if bar.before > 0 or bar.now > 0]


def _level_bars(
    trained: CategoricalProfile, encoder: CategoryEncoder, before: np.ndarray, now: np.ndarray
) -> list[_Bar]:
    """The common levels whose shares moved most, then the other known ones together, then the unseen."""
    change = np.abs(now - before)[: trained.common]
    moved = np.sort(np.argsort(-change, kind="stable")[:_MOST_LEVELS])
    others = np.delete(np.arange(len(before) - 1), moved)
    return [
        *(_Bar(shown(encoder.levels[level], "category"), before[level], now[level]) for level in moved),
        _Bar("(other levels)", before[others].sum(), now[others].sum()),
        _Bar("(unseen)", before[-1], now[-1]),
    ]


def _range_bars(edges: np.ndarray, before: np.ndarray, now: np.ndarray) -> list[_Bar]:
    """The bins, joined into about fifths of the training rows, and what lies outside their range."""
    last_edge = len(edges) - 1
    if len(edges) < 8:
        chosen = set(range(1, last_edge))
    else:
        share_below = before.cumsum()[:-1]
        chosen = {int(np.abs(share_below - fifth).argmin()) for fifth in (0.2, 0.4, 0.6, 0.8)}
    if now[0] >= _VISIBLE:
        chosen.add(0)
    if now[-1] >= _VISIBLE or not chosen:
        chosen.add(last_edge)
    cuts = sorted(chosen)

    texts = _distinct_texts(edges[cuts])
    names = [f"up to {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"over {texts[-1]}"]
    first_bins = [0, *(cut + 1 for cut in cuts)]
    return list(map(_Bar, names, np.add.reduceat(before, first_bins), np.add.reduceat(now, first_bins), strict=True))


def _distinct_texts(values: np.ndarray) -> list[str]:
    """With as few digits as tell them apart."""
    for digits in range(3, 13):
        texts = [readable(value, digits) for value in values]
        if len(set(texts)) == len(texts):
            break
    return texts


def _trends(nights: Sequence[NightCounts]) -> list[Markup]:
    dates = Axis("night", names=[night.date[5:] for night in nights])

    def chart(title: str, unit: str, values: Sequence[float]) -> Markup:
        top = 1.1 * np.nan_to_num(values).max() or 1
        return line_chart(title, [Series(title, np.arange(len(nights)), values)], dates, Axis(unit, (0, top)))

    return [
        chart("Rows read", "rows", [night.rows_read for night in nights]),
        chart("Alert rate", "% of scored rows", [100 * night.alert_rate for night in nights]),
        chart("Rejected", "% of rows read", [100 * night.rejected_share for night in nights]),
    ]
