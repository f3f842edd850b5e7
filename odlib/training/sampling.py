"""The second pass over a training table: filter and validate every row, and keep a bounded sample of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from odlib.stats.sampling import UNLABELLED, uniform_by_position
from odlib.tables.batches import Part
from odlib.tables.schema import Rows
from odlib.training.survey import TrainingSetup
from odlib.validation.rules import Rule
from odlib.validation.screening import screen
from odlib.validation.statistics import ValidationStats


@dataclass(frozen=True)
class ClassCounts:
    """What became of the rows. The arrays count each class, and last the unlabelled rows."""

    validation_stats: ValidationStats
    read: np.ndarray
    kept: np.ndarray

    def __add__(self, other: "ClassCounts") -> "ClassCounts":
        return ClassCounts(
            self.validation_stats + other.validation_stats, self.read + other.read, self.kept + other.kept
        )


@dataclass(frozen=True)
class Sample:
    rows: Rows
    y: np.ndarray  # a class, or UNLABELLED
    weights: np.ndarray  # how many of the table's kept rows each stands for

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.rows[rows], self.y[rows], self.weights[rows])


@dataclass(frozen=True)
class PartSample:
    rows: tuple[Rows, ...]
    y: tuple[np.ndarray, ...]
    class_counts: ClassCounts


def sample_part(part: Part, setup: TrainingSetup, rules: Sequence[Rule], seed: int) -> PartSample:
    schema, strata = setup.schema, len(setup.rates)
    class_counts = ClassCounts(ValidationStats(), np.zeros(strata, int), np.zeros(strata, int))
    rows, labels = [], []
    for screened in screen(part, schema, rules, schema.label):
        batch = screened.batch
        y = np.full(batch.size, UNLABELLED) if schema.label is None else setup.classes.codes(batch.column(schema.label))
        kept = slice(None) if screened.kept is None else screened.kept
        counts = (np.bincount(each % strata, minlength=strata) for each in (y, y[kept]))
        class_counts += ClassCounts(screened.validation_stats(schema), *counts)
        drawn = np.flatnonzero((uniform_by_position(batch.position, batch.size, seed + 1) < setup.rates[y])[kept])
        rows.append(screened.rows[drawn])
        labels.append(y[kept][drawn])
    return PartSample(tuple(rows), tuple(labels), class_counts)


def total_counts(parts: Sequence[PartSample]) -> ClassCounts:
    return sum((part.class_counts for part in parts[1:]), parts[0].class_counts)


def join_samples(parts: Sequence[PartSample]) -> Sample:
    y = np.concatenate([y for part in parts for y in part.y]).astype(np.int32)
    kept = total_counts(parts).kept
    weights = kept[y] / np.bincount(y % len(kept), minlength=len(kept))[y]
    return Sample(Rows.join([rows for part in parts for rows in part.rows]), y, weights)
