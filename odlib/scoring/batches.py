"""The loop that all scoring runs: read a batch, screen it, and score the rows that are kept."""

from collections.abc import Iterator, Sequence

from odlib.model.fitted import FittedModel
from odlib.scoring.columns import ScoreColumns
from odlib.tables.batches import Part
from odlib.validation.rules import Rule
from odlib.validation.screening import Screened, screen


def scored_batches(
    part: Part, model: FittedModel, rules: Sequence[Rule], *more: str | None, into: ScoreColumns | None = None
) -> Iterator[tuple[Screened, ScoreColumns]]:
    """Each batch, read with any `more` columns, and the scores of its kept rows.

    `into` has room for the whole table. Each batch's scores are then written there, from the batch's position on.
    """
    for screened in screen(part, model.schema, rules, *more):
        kept = screened.rows
        columns = into.view(screened.batch.position, kept.size) if into else ScoreColumns.allocate(kept.size)
        for rows, predictions in model.predict_chunks(kept):
            columns.put(rows, predictions)
        yield screened, columns
