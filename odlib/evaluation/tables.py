"""The tables under evaluation: their names, their options, and how their rows are divided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import cast

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, listing
from odlib.options import EvaluateJob, TableOptions
from odlib.passwords import without_password
from odlib.stats.sampling import UNLABELLED, hold_out, stratified_folds
from odlib.tables.cells import Levels, read_levels
from odlib.tables.names import positions, require
from odlib.tables.schema import Column
from odlib.training.sampling import Sample
from odlib.training.survey import TrainingSetup

FOLDS = 5
_COLUMN_OPTIONS = ("id", "exclude", "number", "category", "timestamp")


@dataclass(frozen=True)
class EvaluatedTable:
    name: str
    options: TableOptions  # naming only the columns that this table has
    split: str | None

    def carrying_split(self, setup: TrainingSetup) -> TrainingSetup:
        """The layout to read with: its sample holds the split column beside the features."""
        extra = () if self.split is None else (Column(self.split, "category", optional=True),)
        return replace(setup, schema=replace(setup.schema, features=setup.schema.features + extra))


def evaluated_tables(job: EvaluateJob, columns: Sequence[tuple[str, ...]]) -> list[EvaluatedTable]:
    """One for each DATA, given its columns. Apart from the label, a named column need be in only one of the tables."""
    splits = () if job.split is None else (job.split,)
    for name in (*job.named_columns, *splits):
        if not any(positions((name,), present) for present in columns):
            require((name,), columns[0], without_password(job.data[0]))
    subjects = []
    for name, present in zip(_short_names(job.data), columns, strict=True):
        named = {option: tuple(positions(getattr(job, option), present)) for option in _COLUMN_OPTIONS}
        split = tuple(present[n] for n in positions(splits, present).values())
        options = TableOptions.from_options(job, **named | {"exclude": named["exclude"] + split})
        subjects.append(EvaluatedTable(name, options, split[0] if split else None))
    return subjects


def _short_names(sources: Sequence[str]) -> list[str]:
    whole = [without_password(source) for source in sources]
    if len(set(whole)) < len(whole):
        raise OdlibError("A table is named twice. Name each once: the t-tests take the tables as independent.")
    stems = [PurePosixPath(name).name.split(".")[0] for name in whole]
    usable = (stems.count(stem) == 1 and stem and not set(stem) & set("*?[{") for stem in stems)
    return [stem if short else name for stem, name, short in zip(stems, whole, usable, strict=True)]


@dataclass(frozen=True)
class Division:
    """Which rows of a sample each model learns from, and which it is tested on."""

    description: str
    held_out_in: np.ndarray  # for each row, a fold, or a negative number if it always trains
    trains_on_all: bool = False

    @property
    def folds(self) -> list[int]:
        return np.unique(self.held_out_in[self.held_out_in >= 0]).tolist()

    def sides(self, sample: Sample, fold: int) -> tuple[Sample, Sample]:
        """The training rows and the test rows. A held-out row with no label is in neither."""
        held = self.held_out_in == fold
        train, test = ~held | self.trains_on_all, held & (sample.y != UNLABELLED)
        return sample.take(np.flatnonzero(train)), sample.take(np.flatnonzero(test))


def divide(sample: Sample, subject: EvaluatedTable, setup: TrainingSetup, job: EvaluateJob) -> Division:
    """Stops unless there are outliers and normal rows to test on, and to learn from."""
    division = _division(sample, subject, job)
    outlier = np.array(setup.classes.outlier)
    sides = {"test on": division.held_out_in >= 0}
    if subject.split is not None and not job.unsupervised:
        sides["learn from"] = division.held_out_in < 0
    for purpose, rows in sides.items():
        present = set(outlier[sample.y[rows & (sample.y != UNLABELLED)]].tolist())
        if len(present) < 2:
            raise OdlibError(
                f"In {subject.name} ({division.description}), no {'normal row' if True in present else 'outlier'} "
                f"is left to {purpose}. Both sides need labelled normal rows and outliers."
            )
    if not (division.trains_on_all or len(division.folds) > 1 or (division.held_out_in < 0).sum() > 1):
        raise OdlibError(f"In {subject.name} ({division.description}), too few rows are left to learn from.")
    return division


def _division(sample: Sample, subject: EvaluatedTable, job: EvaluateJob) -> Division:
    if subject.split is not None:
        values = cast(Levels, sample.rows.values[subject.split])
        marked = np.where(values.among(read_levels(pa.array([job.test_value])).names) == 0, 0, -1)
        if marked.max() < 0:
            raise OdlibError(
                f"In {subject.name}, the column {subject.split!r} never holds {job.test_value!r}. "
                f"Name one of its values with --test-value: {listing(values.names.to_pylist())}."
            )
        return Division(f"split by {subject.split!r}", marked)
    if job.hold_out is not None:
        return Division(f"{job.hold_out:.0%} held out", np.where(hold_out(sample.y, job.hold_out, job.seed), 0, -1))
    if job.folds == 1:
        return Division("tested on the training rows", np.zeros(len(sample.y), int), trains_on_all=True)
    count = job.folds or FOLDS
    return Division(f"{count} stratified folds", stratified_folds(sample.y, count, job.seed))
