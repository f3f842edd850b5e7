"""The report on a trained model."""

import contextlib
import datetime
from collections.abc import Iterator
from typing import Literal

import numpy as np
from markupsafe import Markup

from odlib.model.diagnostics import RATES, RECALLS, Diagnostics
from odlib.model.fitted import FittedModel
from odlib.model.quality import Quality
from odlib.reports.charts import Axis, Mark, Series, histogram, scatter_chart
from odlib.reports.page import readable, render
from odlib.reports.quality import precision_chart, roc_chart
from odlib.reports.text import roles

_LONGEST = 120
_COLOURS = (8, 1, 0, 2, 3, 4, 5, 6, 7)  # of outlier kinds; rarer kinds share the last


def model_report(model: FittedModel, version: str) -> str:
    diagnostics = model.diagnostics
    return render(
        "model.html",
        model=model,
        version=version,
        curves=_curves(diagnostics, model.quality) if model.quality.outliers else [],
        scores=_scores(model),
        space=_feature_map(model),
        confusion=_confusion(model) if diagnostics.confusion.size else None,
        columns=list(_columns(model)),
    )


def score_chart(edges: np.ndarray, counts: np.ndarray, names: tuple[str, str], threshold: float) -> Markup:
    """Two groups' scores, on a log scale so that a few rows show beside millions."""
    series = [Series(names[0], edges, counts[0], "normal"), Series(names[1], edges, counts[1], "outlier")]
    rows = Axis("rows", (0.5, max(2 * counts.max(), 100)), log=True)
    return histogram("Scores", series, Axis("score"), rows, [Mark("threshold", threshold)])


def shown(text: str | None, kind: str) -> str:
    """A column's value, in brief. Of a timestamp, a model sees only the weekday and the time."""
    if text is None:
        return "empty"
    if kind == "timestamp":
        with contextlib.suppress(ValueError):  # a year past 9999 is best shown as it is
            return f"{datetime.datetime.fromisoformat(text):%a %H:%M}"
    if kind == "number":
        return readable(float(text), 6)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\N{HORIZONTAL ELLIPSIS}"


def _curves(diagnostics: Diagnostics, quality: Quality) -> list[Markup]:
    def with_threshold(x: np.ndarray, y: np.ndarray, at_x: float, at_y: float) -> list[Series]:
        return [Series("any threshold", x, y), Series("this threshold", [max(at_x, x[0])], [at_y], "outlier")]

    return [
        precision_chart(with_threshold(RECALLS, diagnostics.precisions, quality.recall, quality.precision)),
        roc_chart(with_threshold(RATES, diagnostics.recalls, quality.false_alarm_rate, quality.recall)),
    ]


def _confusion(model: FittedModel) -> tuple[list[str], list[str], list[list[int]]]:
    """The actual classes, largest first, the predicted ones, and the counts. A class that no row has is left out."""
    counts = model.diagnostics.confusion
    names = np.array([*model.classes.names, "unknown"], object)
    largest_first = np.argsort(-counts.sum(axis=1), kind="stable")
    unknown = len(counts)
    actual = [k for k in largest_first if counts[k].any()]
    predicted = [k for k in (*largest_first, unknown) if k in actual or counts[:, k].any()]
    return names[actual].tolist(), names[predicted].tolist(), counts[np.ix_(actual, predicted)].tolist()


def _scores(model: FittedModel) -> Markup:
    names = ("other rows", "labelled outliers") if model.classes.has_outliers else ("passed", "flagged")
    return score_chart(model.diagnostics.edges, model.diagnostics.histogram, names, model.decision.threshold)


def _feature_map(model: FittedModel) -> Markup:
    diagnostics = model.diagnostics
    x, y = diagnostics.points.T
    series = [
        Series(name, x[rows], y[rows], colour) for name, rows, colour in _groups(model, diagnostics) if rows.any()
    ]
    across, up = (tuple(np.quantile(column, [0.002, 0.998])) for column in diagnostics.points.T)
    return scatter_chart("Feature space", series, Axis("first component", across), Axis("second component", up))


def _groups(
    model: FittedModel, diagnostics: Diagnostics
) -> Iterator[tuple[str, np.ndarray, int | Literal["normal", "outlier"]]]:
    if not model.classes.has_outliers:
        yield "passed", ~diagnostics.point_flags, "normal"
        yield "flagged", diagnostics.point_flags, "outlier"
        return
    outlier = np.append(model.classes.outlier, False)[diagnostics.point_classes]
    yield "other rows", ~outlier, "normal"
    sizes = np.bincount(diagnostics.point_classes[outlier])
    named = np.argsort(-sizes, kind="stable")[: len(_COLOURS) - 1]
    for kind, colour in zip(named, _COLOURS, strict=False):
        yield model.classes.names[kind], outlier & (diagnostics.point_classes == kind), colour
    yield "other kinds", outlier & ~np.isin(diagnostics.point_classes, named), _COLOURS[-1]


def _columns(model: FittedModel) -> Iterator[tuple[str, str, str | None, float | None]]:
    """Each column's name, role, typical value and share of empty cells."""
    summary = model.training_summary
    texts = dict(zip(model.encoding.names, model.typical_values.texts, strict=True))
    typical = {}
    empty_share = {}
    for column, empty in zip(model.schema.features, summary.empty, strict=True):
        if column.name in texts:
            typical[column.name] = shown(texts[column.name], column.kind)
        empty_share[column.name] = empty / summary.read
    for name, role in roles(model.schema).items():
        yield name, role, typical.get(name), empty_share.get(name)
