"""The second pass over a training table: filter and validate every row, and keep a bounded sample of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.stats.sampling import UNLABELLED, uniform_by_position
from odlib.tables.batches import Batch, Part
from odlib.tables.cells import Levels
from odlib.tables.classes import Classes
from odlib.tables.schema import Column, Rows, Values
from odlib.training.survey import TrainingSetup
from odlib.validation.rules import Rule
from odlib.validation.screening import screen
from odlib.validation.statistics import ValidationStats

_LONGEST_KEY = 200  # characters


@dataclass(frozen=True)
class ClassCounts:
    """What became of the rows. The arrays count each class, and last the unlabelled rows."""

    validation_stats: ValidationStats
    read: np.ndarray
    kept: np.ndarray

    def __add__(self, other: ClassCounts) -> ClassCounts:
        return ClassCounts(
            self.validation_stats + other.validation_stats, self.read + other.read, self.kept + other.kept
        )


@dataclass(frozen=True)
class Sample:
    rows: Rows
    context: Rows  # columns that are no features, but may decide how rows are held out
    y: np.ndarray  # a class, or UNLABELLED
    weights: np.ndarray  # how many of the table's kept rows each stands for
    positions: np.ndarray  # in the table
    is_oversampled: bool = False  # whether equal rows are known to be copies, such as those made for sample weights

    def take(self, rows: np.ndarray) -> Sample:
        taken = Sample(self.rows[rows], self.context[rows], self.y[rows], self.weights[rows], self.positions[rows])
        return replace(taken, is_oversampled=self.is_oversampled)

    def targets(self, classes: Classes) -> np.ndarray:
        """1 for an outlier, 0 for a normal row, and NaN for a row with no label."""
        return np.append(classes.outlier, np.nan)[self.y]

    @property
    def columns(self) -> dict[str, Values]:
        return {**self.rows.values, **self.context.values}


@dataclass(frozen=True)
class PartSample:
    rows: tuple[Rows, ...]
    context: tuple[Rows, ...]
    y: tuple[np.ndarray, ...]
    positions: tuple[np.ndarray, ...]
    class_counts: ClassCounts


def sample_part(
    part: Part, setup: TrainingSetup, rules: Sequence[Rule], seed: int, context: Sequence[Column] = ()
) -> PartSample:
    schema = setup.schema
    strata = len(setup.rates)
    class_counts = ClassCounts(ValidationStats(), np.zeros(strata, int), np.zeros(strata, int))
    rows = []
    context_rows = []
    labels = []
    positions = []
    for screened in screen(part, schema, rules, schema.label, *(column.name for column in context)):
        batch = screened.batch
        y = np.full(batch.size, UNLABELLED) if schema.label is None else setup.classes.codes(batch.column(schema.label))
        kept = np.arange(batch.size) if screened.kept is None else screened.kept
        class_counts += ClassCounts(
            screened.validation_stats(schema), _count_classes(y, strata), _count_classes(y[kept], strata)
        )
        is_drawn = uniform_by_position(batch.position, batch.size, seed + 1) < setup.rates[y]
        drawn = np.flatnonzero(is_drawn[kept])
        rows.append(screened.rows[drawn])
        context_rows.append(_read_context(batch, context, kept[drawn], schema.entities))
        labels.append(y[kept[drawn]])
        positions.append(batch.position + kept[drawn])
    return PartSample(tuple(rows), tuple(context_rows), tuple(labels), tuple(positions), class_counts)


def _count_classes(y: np.ndarray, strata: int) -> np.ndarray:
    return np.bincount(y % strata, minlength=strata)  # UNLABELLED comes last


def _read_context(batch: Batch, columns: Sequence[Column], rows: np.ndarray, entities: Sequence[str]) -> Rows:
    """These columns reject no row: what cannot be read is empty."""
    cells = {column.name: batch.column(column.name).take(rows) for column in columns}
    drawn = replace(batch, size=len(rows), cells=cells)
    values: dict[str, Values] = {}
    for column in columns:
        try:
            found, _ = column.read(drawn)
        except OdlibError:
            found = np.full(len(rows), np.nan)
        if isinstance(found, Levels) and column.name not in entities:  # an excluded column may hold whole documents
            found = Levels(found.codes, pc.utf8_slice_codeunits(found.names, 0, _LONGEST_KEY))
        values[column.name] = found
    return Rows(len(rows), values)


def total_counts(parts: Sequence[PartSample]) -> ClassCounts:
    return sum((part.class_counts for part in parts[1:]), parts[0].class_counts)


def join_samples(parts: Sequence[PartSample]) -> Sample:
    y = np.concatenate([y for part in parts for y in part.y]).astype(np.int32)
    kept = total_counts(parts).kept
    weights = kept[y] / _count_classes(y, len(kept))[y]
    rows = Rows.join([rows for part in parts for rows in part.rows])
    context = Rows.join([rows for part in parts for rows in part.context])
    return Sample(rows, context, y, weights, np.concatenate([each for part in parts for each in part.positions]))
