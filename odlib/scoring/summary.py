"""What the scoring pass counts beside writing scores. All of it adds up over batches and partitions, in any order."""

from dataclasses import dataclass, fields

import numpy as np

from odlib.kernels.lanes import kernel
from odlib.model.fitted import FittedModel
from odlib.model.outputs import kind_names
from odlib.model.profile import SCORE_BINS, ProfileCounts
from odlib.scoring.columns import ScoreColumns
from odlib.stats.metrics import FlagMeasures
from odlib.stats.sampling import uniform_by_position
from odlib.validation.screening import Screened
from odlib.validation.statistics import ValidationStats

_DRAWN_CELLS = 10_000_000


@dataclass(frozen=True)
class NightSummary:
    validation_stats: ValidationStats
    histogram: np.ndarray  # (2, bins): the scores of passed and of flagged rows
    kinds: np.ndarray  # flagged rows, by their place in `kind_names`
    labelled: np.ndarray  # (2, 2): normal rows and outliers by their labels, each passed or flagged
    counts: ProfileCounts
    shortlists: tuple[str, ...] = ()

    @classmethod
    def empty(cls, model: FittedModel) -> "NightSummary":
        shapes = (2, SCORE_BINS), len(kind_names(model.kinds)), (2, 2)
        histogram, kinds, labelled = (np.zeros(shape, np.int64) for shape in shapes)
        return cls(ValidationStats(), histogram, kinds, labelled, model.profile.nothing)

    @classmethod
    def from_batch(
        cls, screened: Screened, columns: ScoreColumns, model: FittedModel, night_rows: int
    ) -> "NightSummary":
        edges = model.profile.score_edges(model.decision.threshold)
        histogram = _histogram(columns.score, columns.is_outlier, edges[0], 1 / (edges[1] - edges[0]))
        kinds = np.bincount(columns.kind[columns.is_outlier], minlength=len(model.kinds.names) + 2)
        drawn = _drawn(screened, night_rows, len(model.schema.features))
        counts = model.profile.count(model.encoding, screened.rows, columns.score, drawn)
        return cls(
            screened.validation_stats(model.schema), histogram, kinds, _labelled(screened, columns, model), counts
        )

    def __add__(self, other: "NightSummary") -> "NightSummary":
        return NightSummary(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    @property
    def scored(self) -> int:
        return int(self.histogram.sum())

    @property
    def flagged(self) -> int:
        return int(self.kinds.sum())

    def flagged_by_kind(self, model: FittedModel) -> dict[str, int]:
        """The commonest kind first."""
        found: dict[str, int] = {}
        for name, rows in zip(kind_names(model.kinds).to_pylist(), self.kinds.tolist(), strict=True):
            found[name] = found.get(name, 0) + rows  # a class may be named "unknown" too
        return dict(sorted(((name, rows) for name, rows in found.items() if rows), key=lambda item: -item[1]))

    @property
    def precision_and_recall(self) -> tuple[float | None, float | None]:
        """Of the threshold, on the scored rows that have labels. None where no row can tell."""
        measures = FlagMeasures.from_flags(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), self.labelled.ravel())
        return (
            measures.precision if self.labelled[:, 1].any() else None,
            measures.recall if self.labelled[1].any() else None,
        )


def _drawn(screened: Screened, night_rows: int, columns: int) -> np.ndarray | slice:
    """The kept rows whose numbers are counted: all, or on a huge night one by lot from each stretch of the table."""
    batch, stride = screened.batch, night_rows // min(max(_DRAWN_CELLS // columns, 10_000), 100_000)
    if stride < 2:
        return slice(None)
    stretches = np.arange(batch.position // stride, (batch.position + batch.size - 1) // stride + 1)
    rows = (
        stretches * stride
        + (uniform_by_position(int(stretches[0]), len(stretches), 0) * stride).astype(int)
        - batch.position
    )
    rows = rows[(rows >= 0) & (rows < batch.size)]
    return rows if screened.kept is None else np.searchsorted(screened.kept, rows[~screened.rejections.mask[rows]])


def _labelled(screened: Screened, columns: ScoreColumns, model: FittedModel) -> np.ndarray:
    """A label that training never saw is taken as a new kind of outlier."""
    batch = screened.batch
    if model.schema.label is None or model.schema.label not in batch.cells:
        return np.zeros((2, 2), np.int64)
    kinds = model.kinds
    codes = kinds.codes(batch.cells[model.schema.label], unseen=len(kinds.names))
    sides = np.array([*kinds.outlier, 1, 2], np.uint8).take(codes if screened.kept is None else codes[screened.kept])
    rows = [side := sides == 0, side & columns.is_outlier, side := sides == 1, side & columns.is_outlier]
    total, flagged = np.array([np.count_nonzero(each) for each in rows]).reshape(2, 2).T
    return np.column_stack([total - flagged, flagged])


@kernel
def _histogram(score: np.ndarray, flagged: np.ndarray, low: float, per_unit: float) -> np.ndarray:
    # Most rows fall in one bin. Four tallies let its additions overlap.
    counts = np.zeros((4, 2, SCORE_BINS), np.int64)
    for row in range(len(score)):
        place = (score[row] - low) * per_unit - 1e-6  # a score at the threshold belongs below it
        counts[row & 3, np.uint8(flagged[row]), np.uint64(min(place, SCORE_BINS - 1.0) if place > 0 else 0.0)] += 1
    return counts[0] + counts[1] + counts[2] + counts[3]
