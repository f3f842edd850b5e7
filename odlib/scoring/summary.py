"""What the scoring pass counts beside writing scores. All of it adds up over batches and partitions, in any order."""

import contextlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from odlib.errors import OdlibError
from odlib.kernels.lanes import kernel
from odlib.model.fitted import FittedModel
from odlib.model.outputs import kind_names
from odlib.model.profile import SCORE_BINS, ProfileCounts
from odlib.performance.flags import FlagFigures
from odlib.scoring.columns import ScoreColumns
from odlib.stats.sampling import uniform_by_position
from odlib.tables.week import HOURS, hours_of_week
from odlib.validation.screening import Screened
from odlib.validation.statistics import ValidationStats

_DRAWN_CELLS = 10_000_000
_FEWEST_DRAWN, _MOST_DRAWN = 10_000, 100_000
_NORMAL, _OUTLIER, _UNLABELLED = range(3)


@dataclass(frozen=True)
class NightSummary:
    validation_stats: ValidationStats
    histogram: np.ndarray  # (2, bins): the scores of passed and of flagged rows
    kinds: np.ndarray  # flagged rows, by their place in `kind_names`
    labelled: np.ndarray  # (2, 2): normal rows and outliers by their labels, each passed or flagged
    counts: ProfileCounts
    hours: np.ndarray  # the counted rows by `hours_of_week`, if the model compares like with like
    shortlists: tuple[str, ...] = ()

    @classmethod
    def empty(cls, model: FittedModel) -> NightSummary:
        return cls(
            validation_stats=ValidationStats(),
            histogram=np.zeros((2, SCORE_BINS), np.int64),
            kinds=np.zeros(len(kind_names(model.kinds)), np.int64),
            labelled=np.zeros((2, 2), np.int64),
            counts=model.profile.zero_counts,
            hours=np.zeros(HOURS + 1, np.int64),
        )

    @classmethod
    def from_batch(cls, screened: Screened, columns: ScoreColumns, model: FittedModel, night_rows: int) -> NightSummary:
        edges = model.profile.score_edges(model.decision.threshold)
        bins_per_unit = 1 / (edges[1] - edges[0])
        drawn = _rows_to_count(screened, night_rows, len(model.schema.features))
        return cls(
            validation_stats=screened.validation_stats(model.schema),
            histogram=_histogram(columns.score, columns.is_outlier, edges[0], bins_per_unit),
            kinds=np.bincount(columns.kind[columns.is_outlier], minlength=len(model.kinds.names) + 2),
            labelled=_labelled(screened, columns, model),
            counts=model.profile.count(model.schema.names, model.encoding, screened.rows, columns.score, drawn),
            hours=_count_hours(screened, model, drawn),
        )

    def __add__(self, other: NightSummary) -> NightSummary:
        return NightSummary(
            validation_stats=self.validation_stats + other.validation_stats,
            histogram=self.histogram + other.histogram,
            kinds=self.kinds + other.kinds,
            labelled=self.labelled + other.labelled,
            counts=self.counts + other.counts,
            hours=self.hours + other.hours,
            shortlists=self.shortlists + other.shortlists,
        )

    @property
    def scored(self) -> int:
        return int(self.histogram.sum())

    @property
    def flagged(self) -> int:
        return int(self.kinds.sum())

    def flagged_by_kind(self, model: FittedModel) -> dict[str, int]:
        """The commonest kind first."""
        found: Counter[str] = Counter()
        for name, rows in zip(kind_names(model.kinds).to_pylist(), self.kinds.tolist(), strict=True):
            found[name] += rows  # a class may be named "unknown" too
        return {name: rows for name, rows in found.most_common() if rows}

    def figures(self, rest_normal: bool) -> FlagFigures:
        """Of the threshold, by the labels in the input."""
        unlabelled = self.histogram.sum(axis=1) - self.labelled.sum(axis=0)
        counts = np.vstack([self.labelled, unlabelled])
        if rest_normal:
            counts[_NORMAL] += unlabelled
            counts[_UNLABELLED] = 0
        return FlagFigures.from_counts(counts)


def _rows_to_count(screened: Screened, night_rows: int, columns: int) -> np.ndarray | slice:
    """The kept rows whose numbers are counted: all, or on a huge night one at random from each run of `stride` rows."""
    batch = screened.batch
    wanted = min(max(_DRAWN_CELLS // columns, _FEWEST_DRAWN), _MOST_DRAWN)
    stride = night_rows // wanted
    if stride < 2:
        return slice(None)
    first_run = batch.position // stride
    last_run = (batch.position + batch.size - 1) // stride
    starts = np.arange(first_run, last_run + 1) * stride
    offsets = (uniform_by_position(first_run, len(starts), 0) * stride).astype(int)
    rows = starts + offsets - batch.position
    rows = rows[(rows >= 0) & (rows < batch.size)]
    if screened.kept is None:
        return rows
    rows = rows[~screened.rejections.mask[rows]]
    return np.searchsorted(screened.kept, rows)


def _count_hours(screened: Screened, model: FittedModel, drawn: np.ndarray | slice) -> np.ndarray:
    """A time that is no feature may be absent or unreadable. The night is then compared with all of training."""
    time = model.drift_time and model.schema.column(model.drift_time)
    seconds = np.empty(0)
    if time and time.name in screened.rows.values:
        seconds = np.asarray(screened.rows.values[time.name])[drawn]
    elif time:
        with contextlib.suppress(OdlibError):
            seconds = np.asarray(time.read(screened.batch)[0], np.float64)
            seconds = (seconds if screened.kept is None else seconds[screened.kept])[drawn]
    return np.bincount(hours_of_week(seconds), minlength=HOURS + 1)


def _labelled(screened: Screened, columns: ScoreColumns, model: FittedModel) -> np.ndarray:
    """A label that training never saw is taken as a new kind of outlier."""
    counts = np.zeros((2, 2), np.int64)
    label = model.schema.label
    if label is None or label not in screened.batch.cells:
        return counts
    kinds = model.kinds
    codes = kinds.codes(screened.batch.cells[label], unseen=len(kinds.names))
    if screened.kept is not None:
        codes = codes[screened.kept]
    side_by_code = np.array([*kinds.outlier, _OUTLIER, _UNLABELLED], np.uint8)  # the code of no label is -1
    sides = side_by_code.take(codes)
    for side in _NORMAL, _OUTLIER:
        on_side = sides == side
        flagged = np.count_nonzero(on_side & columns.is_outlier)
        counts[side] = np.count_nonzero(on_side) - flagged, flagged
    return counts


@kernel
def _histogram(score: np.ndarray, flagged: np.ndarray, low: float, per_unit: float) -> np.ndarray:
    # Most rows fall in one bin. Four tallies let its additions overlap.
    counts = np.zeros((4, 2, SCORE_BINS), np.int64)
    for row in range(len(score)):
        place = (score[row] - low) * per_unit - 1e-6  # a score at the threshold belongs below it
        place = min(place, SCORE_BINS - 1.0) if place > 0 else 0.0
        counts[row & 3, np.uint8(flagged[row]), np.uint64(place)] += 1
    return counts[0] + counts[1] + counts[2] + counts[3]
