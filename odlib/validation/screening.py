"""Filter, then validate: the two steps that every batch takes, in training and in scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from odlib.tables.batches import Batch, Part, batch_rows
from odlib.tables.schema import Rows, Schema, is_empty
from odlib.validation.contract import columns_to_read
from odlib.validation.filtering import Rejections, filter_rows
from odlib.validation.rules import Rule
from odlib.validation.statistics import RuleCounts, ValidationStats, apply_rules, extremes_of


@dataclass(frozen=True)
class Screened:
    batch: Batch
    rows: Rows  # those that were kept
    kept: np.ndarray | None  # their positions in the batch, unless they are all of it
    rejections: Rejections
    counts_by_rule: tuple[RuleCounts, ...]
    typed: Rows  # all of the batch

    def validation_stats(self, schema: Schema) -> ValidationStats:
        extremes = extremes_of(self.rows, schema)
        return ValidationStats(
            self.batch.size, self.rejections.counts(), self.counts_by_rule, extremes, self._empty(schema)
        )

    def _empty(self, schema: Schema) -> np.ndarray:
        """Only rejected rows can lack a required value. A malformed line says nothing about any one column."""
        counts, rejected = np.zeros(len(schema.features), np.int64), np.flatnonzero(self.rejections.mask)
        if self.batch.broken is not None:
            rejected = rejected[self.batch.broken.take(rejected).is_null().to_numpy(zero_copy_only=False)]
        for n, column in enumerate(schema.features):
            if len(rejected):
                counts[n] = np.count_nonzero(is_empty(self.typed.values[column.name][rejected]))
            if column.optional:
                counts[n] += np.count_nonzero(is_empty(self.rows.values[column.name]))
        return counts


def screen(part: Part, schema: Schema, rules: Sequence[Rule], *more: str | None) -> Iterator[Screened]:
    """Read a part in bounded batches, with any `more` columns beside those that the schema and the rules need."""
    names = columns_to_read(schema, rules, *more)
    # Each call of GX has a fixed cost of some milliseconds a rule, which larger batches spread.
    size = batch_rows(len(names), 16_000_000) if rules else batch_rows(len(names))
    for batch in part.batches(names, size):
        rows, rejections = filter_rows(batch, schema)
        counts_by_rule = apply_rules(batch, schema, rules, rejections) if rules else ()
        kept = None if rejections.reasons is None else np.flatnonzero(~rejections.mask)
        yield Screened(batch, rows if kept is None else rows[kept], kept, rejections, counts_by_rule, rows)
