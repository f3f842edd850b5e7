"""Which rows of a table each model learns from, and which it is tested on."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, listing
from odlib.evaluation.tables import EvaluatedTable
from odlib.options import EvaluateJob
from odlib.stats.splitters import LaterRows, RandomHoldOut, Split, Splitter, StratifiedFolds
from odlib.tables.cells import Levels, read_levels
from odlib.training.copies import copy_groups
from odlib.training.entity_key import EntityKey
from odlib.training.hold_out import describe_later_rows, time_and_key
from odlib.training.sampling import Sample
from odlib.training.survey import TrainingSetup
from odlib.training.time_column import TimeColumn, later_rows, time_quantile

FOLDS = 5


@dataclass(frozen=True)
class TableSplits:
    description: str
    splits: list[Split]  # each tests some rows, all of them labelled
    rows: int  # in the sample


def split_table(sample: Sample, table: EvaluatedTable, setup: TrainingSetup, job: EvaluateJob) -> TableSplits:
    """Stops unless there are outliers and normal rows to test on, and to learn from."""
    targets = sample.targets(setup.classes)
    if table.split is not None:
        description = f"split by {table.split!r}"
        splits = [_marked_split(sample, table, table.split, job.test_value)]
    elif job.folds == 1:
        every_row = np.arange(len(targets))
        description = "tested on the training rows"
        splits = [Split(every_row, every_row)]
    else:
        time, key = time_and_key(sample, setup.schema, targets, table.options)
        by_time = _by_time(sample, time, targets, table, job) if time else None
        description, splitter = by_time or _at_random(sample, key, job)
        splits = splitter.splits(sample.y, job.folds or FOLDS, job.seed)
        if not isinstance(splitter, LaterRows):
            unlabelled = np.flatnonzero(np.isnan(targets))
            splits = [Split(np.union1d(split.train, unlabelled), split.test) for split in splits]
    splits = [Split(split.train, split.test[~np.isnan(targets[split.test])]) for split in splits]

    sides = {"test on": np.concatenate([split.test for split in splits])}
    if not job.unsupervised:
        sides["learn from"] = splits[0].train
    for purpose, rows in sides.items():
        for target, name in (1, "outlier"), (0, "normal row"):
            if target not in targets[rows]:
                raise OdlibError(
                    f"In {table.name} ({description}), no {name} is left to {purpose}. "
                    "Both sides need labelled normal rows and outliers."
                )
    if len(splits[0].train) < 2:
        raise OdlibError(f"In {table.name} ({description}), too few rows are left to learn from.")
    return TableSplits(description, [split for split in splits if len(split.test)], len(targets))


def _marked_split(sample: Sample, table: EvaluatedTable, column: str, test_value: str) -> Split:
    values = cast(Levels, sample.columns[column])
    marked = values.among(read_levels(pa.array([test_value])).names) == 0
    if not marked.any():
        raise OdlibError(
            f"In {table.name}, the column {column!r} never holds {test_value!r}. "
            f"Name one of its values with --test-value: {listing(values.names.to_pylist())}."
        )
    return Split(np.flatnonzero(~marked), np.flatnonzero(marked))


def _by_time(
    sample: Sample, time: TimeColumn, targets: np.ndarray, table: EvaluatedTable, job: EvaluateJob
) -> tuple[str, Splitter] | None:
    """As training holds out. `--folds` and `--hold-out` draw at random, unless `--time` or `--label-delay` is given."""
    options = table.options
    asked = options.time is not None or options.label_delay is not None
    if not asked and (job.folds or job.hold_out):
        return None
    delay = options.label_delay.total_seconds() if options.label_delay else 0.0
    splitter: LaterRows | None
    if job.folds or job.hold_out:
        # Folds are equal periods of the later half.
        earlier_shares = [1 - job.hold_out] if job.hold_out else np.linspace(0.5, 1, (job.folds or 1) + 1)[:-1]
        starts = {time_quantile(time.times, sample.weights, share) for share in earlier_shares}
        splitter = LaterRows(time.times, tuple(sorted(starts)), delay)
        if np.sum(time.times < min(starts) - delay) < 2:
            raise OdlibError(f"In {table.name}, no rows are left to learn from before the test rows and --label-delay.")
    else:
        splitter = later_rows(time, sample.weights, targets, delay)
    if splitter is None and asked:
        raise OdlibError(
            f"In {table.name}, the earlier or the later rows by {time.column.name!r} have too few outliers."
        )
    return (describe_later_rows(splitter, time, sample), splitter) if splitter else None


def _at_random(sample: Sample, key: EntityKey | None, job: EvaluateJob) -> tuple[str, Splitter]:
    groups = key.keys if key else copy_groups(sample.rows, sample.y)
    together = f", with the rows of each {key.name!r} kept together" if key else ""
    if job.hold_out is not None:
        return f"{job.hold_out:.0%} held out{together}", RandomHoldOut(job.hold_out, groups)
    return f"{job.folds or FOLDS} stratified folds{together}", StratifiedFolds(groups)
