"""Filter, then validate: the two steps that every batch takes, in training and in scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from odlib.tables.batches import Batch, Part, batch_rows
from odlib.tables.cells import Levels
from odlib.tables.schema import Rows, Schema, Values
from odlib.validation.contract import columns_to_read
from odlib.validation.filtering import Rejections, parse_rows, reject_incomplete
from odlib.validation.row_sample import RowSample
from odlib.validation.rules import Rule
from odlib.validation.statistics import RuleCounts, ValidationStats
from odlib.validation.user_rules import apply_rules


@dataclass(frozen=True)
class Screened:
    batch: Batch
    rows: Rows  # those that were kept
    kept: np.ndarray | None  # their positions in the batch, unless they are all of it
    rejections: Rejections
    counts_by_rule: tuple[RuleCounts, ...]
    parsed: Rows  # all of the batch, as read

    def validation_stats(self, schema: Schema) -> ValidationStats:
        return ValidationStats(
            read=self.batch.size,
            causes=self.rejections.counts(),
            counts_by_rule=self.counts_by_rule,
            sample=RowSample.from_batch(self.batch, self.parsed, schema),
            empty=self._count_empty(schema),
        )

    def _count_empty(self, schema: Schema) -> np.ndarray:
        """Only rejected rows can lack a required value. A malformed line says nothing about any one column."""
        rejected = np.flatnonzero(self.rejections.mask)
        if self.batch.broken is not None:
            rejected = rejected[self.batch.broken.take(rejected).is_null().to_numpy(zero_copy_only=False)]
        counts = np.zeros(len(schema.features), np.int64)
        for place, column in enumerate(schema.features):
            if len(rejected):
                counts[place] = _count_unusable(self.parsed.values[column.name][rejected])
            if column.optional:
                counts[place] += _count_unusable(self.rows.values[column.name])
        return counts


def _count_unusable(values: Values) -> int:
    return int(np.count_nonzero(values.codes < 0 if isinstance(values, Levels) else ~np.isfinite(values)))


def screen(part: Part, schema: Schema, rules: Sequence[Rule], *more: str | None) -> Iterator[Screened]:
    """Read a part in bounded batches, with any `more` columns beside those that the schema and the rules need."""
    names = columns_to_read(schema, rules, *more)
    for batch in part.batches(names, batch_rows(len(names))):
        parsed, rejections = parse_rows(batch, schema)
        rows = reject_incomplete(batch, parsed, schema, rejections)
        counts_by_rule = apply_rules(batch, schema, rules, rejections) if rules else ()
        kept = None
        if rejections.reasons is not None:
            kept = np.flatnonzero(~rejections.mask)
            rows = rows[kept]
        yield Screened(batch, rows, kept, rejections, counts_by_rule, parsed)
