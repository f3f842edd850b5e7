"""The report on a night: what an analyst opens in the morning."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from odlib.drift.comparison import Drift
from odlib.drift.recent_nights import NightCounts
from odlib.features.encoding import CategoryEncoder
from odlib.model.fitted import FittedModel
from odlib.model.outputs import REASON_FIELDS, SCORE_FIELDS
from odlib.model.profile import CategoricalProfile, NumericProfile
from odlib.reports.charts import Axis, Series, bar_chart, line_chart
from odlib.reports.model import score_chart, shown
from odlib.reports.page import readable, render
from odlib.scoring.run import Run
from odlib.scoring.summary import NightSummary
from odlib.tables.cells import as_text

_CHARTED, _BARS, _LEVELS = 6, 10, 6
_VISIBLE = 0.005  # a share that earns its own bar


@dataclass(frozen=True)
class _Alert:
    rank: int
    ids: list[tuple[str, str | None]]
    file: str
    row: int
    score: float
    flagged: bool
    kind: str
    reasons: list[tuple[str, str, str]]  # column, value and typical value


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
    ranked = sorted(
        range(len(drifts)),
        key=lambda n: (not drifts[n].drifted, drifts[n].role == "score", -np.nan_to_num(drifts[n].psi)),
    )
    edges = model.profile.score_edges(run.threshold)
    return render(
        "night.html",
        date=date,
        run=run,
        scores=score_chart(edges, summary.histogram, ("passed", "flagged"), run.threshold),
        kinds=_bars("Flagged rows by kind", run.flagged_by_kind or {"no row was flagged": 0}),
        causes=_bars("Rejected rows by cause", run.rejected_by_cause or {"no row was rejected": 0}),
        alerts=[] if top is None else list(_alerts(top, model)),
        drifts=[drifts[n] for n in ranked],
        shifts=[(drifts[n], _shares(model, n, drifts[n])) for n in ranked[:_CHARTED] if drifts[n].drifted],
        trends=_trends(nights) if len(nights) > 1 else [],
    )


def _bars(title: str, counts: dict[str, int]) -> Markup:
    bars = list(counts.items())
    if len(bars) > _BARS + 1:
        bars[_BARS:] = [(f"{len(bars) - _BARS} others", sum(rows for _, rows in bars[_BARS:]))]
    return bar_chart(title, bars)


def _alerts(top: pa.Table, model: FittedModel) -> Iterator[_Alert]:
    id_names = top.column_names[1 : 1 + len(model.schema.ids)]
    ids = {name: as_text(top[name].combine_chunks()).to_pylist() for name in id_names}
    kinds = {column.name: column.kind for column in model.schema.features}
    wanted = ["rank", "source_file", "source_row", *SCORE_FIELDS.names, *REASON_FIELDS.names]
    for n, row in enumerate(top.select(wanted).to_pylist()):
        cells = [row[name] for name in REASON_FIELDS.names]
        reasons = [
            (name, shown(value, kinds[name]), shown(typical, kinds[name]))
            for name, value, typical in zip(cells[::3], cells[1::3], cells[2::3], strict=True)
            if name is not None
        ]
        keys, file = [(name, texts[n]) for name, texts in ids.items()], row["source_file"].rpartition("/")[2]
        yield _Alert(row["rank"], keys, file, row["source_row"], row["score"], row["is_outlier"], row["kind"], reasons)


def _shares(model: FittedModel, n: int, drift: Drift) -> list[tuple[Any, ...]]:
    """A few ranges or levels of a column, each with its share of training's rows and of the night's."""
    trained = (*model.profile.columns, model.profile.score)[n]
    rows: list[tuple[Any, ...]] = []
    if trained is not None and drift.bins.any() and trained.bins(trained.counts).any():
        shares = np.stack([each / each.sum() for each in (trained.bins(trained.counts), drift.bins)], axis=1)
        if isinstance(trained, NumericProfile):
            rows = list(_ranges(trained.edges, shares))
        elif isinstance(trained, CategoricalProfile) and isinstance(
            encoder := model.encoding.encoders[n], CategoryEncoder
        ):
            moved = np.sort(np.argsort(-np.abs(np.diff(shares[: trained.common])).ravel(), kind="stable")[:_LEVELS])
            rows = [(shown(encoder.levels[k], "category"), *shares[k]) for k in moved]
            rows += [("(other levels)", *np.delete(shares[:-1], moved, 0).sum(axis=0)), ("(unseen)", *shares[-1])]
    if drift.training_missing_share >= _VISIBLE or drift.missing_share >= _VISIBLE:
        rows.append(("(missing)", drift.training_missing_share, drift.missing_share))
    return [row for row in rows if row[1] > 0 or row[2] > 0]


def _ranges(edges: np.ndarray, shares: np.ndarray) -> Iterator[tuple[str, float, float]]:
    """The bins, joined into about fifths of the training rows, and what lies outside their range."""
    below = shares[:, 0].cumsum()[:-1]
    middles = (np.abs(below - fifth).argmin() for fifth in (0.2, 0.4, 0.6, 0.8))
    ends = [k for k, share in ((0, shares[0, 1]), (len(edges) - 1, shares[-1, 1])) if share >= _VISIBLE]
    cuts = sorted({*ends, *(range(1, len(edges) - 1) if len(edges) < 8 else middles)}) or [len(edges) - 1]
    digits = next((d for d in range(3, 12) if len({readable(edges[k], d) for k in cuts}) == len(cuts)), 12)
    texts = [readable(edges[k], digits) for k in cuts]
    names = [f"up to {texts[0]}", *(f"{a} to {b}" for a, b in pairwise(texts)), f"over {texts[-1]}"]
    for name, (before, now) in zip(names, np.add.reduceat(shares, [0, *(k + 1 for k in cuts)]), strict=True):
        yield name, before, now


def _trends(nights: Sequence[NightCounts]) -> list[Markup]:
    along, x = Axis("night", names=[night.date[5:] for night in nights]), np.arange(len(nights))
    figures: dict[tuple[str, str], list[float]] = {
        ("Rows read", "rows"): [night.rows_read for night in nights],
        ("Alert rate", "% of scored rows"): [100 * night.alert_rate for night in nights],
        ("Rejected", "% of rows read"): [100 - 100 * n.rows_scored / n.rows_read if n.rows_read else 0 for n in nights],
    }
    return [
        line_chart(title, [Series(title, x, y)], along, Axis(unit, (0, 1.1 * np.nan_to_num(y).max() or 1)))
        for (title, unit), y in figures.items()
    ]
