"""The loop that all scoring runs: read a batch, screen it, and score the rows that are kept."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from odlib.history.derived import DerivedColumns
from odlib.history.peers import PeerGroups
from odlib.model.fitted import FittedModel
from odlib.scoring.columns import ScoreColumns
from odlib.tables.batches import Part
from odlib.tables.schema import Rows
from odlib.validation.rules import Rule
from odlib.validation.screening import Screened, screen


def typed_batches(
    part: Part, model: FittedModel, rules: Sequence[Rule], past: DerivedColumns | None, *more: str | None
) -> Iterator[Screened]:
    """Each batch, read with any `more` columns. Its kept rows have all that the model reads, derived columns too."""
    peers = model.entities if isinstance(model.entities, PeerGroups) else None
    reader = peers.reader(model.schema, model.classes) if peers else None
    past = past and past.for_one_reader()
    for screened in screen(part, model.schema, rules, *(peers.entities if peers else ()), *more):
        batch = screened.batch
        if peers and reader:
            derived = peers(reader.read(batch))
        elif past:
            derived = past.read(batch.position, batch.size)
        else:
            yield screened
            continue
        if screened.kept is not None:
            derived = {name: values[screened.kept] for name, values in derived.items()}
        yield replace(screened, rows=Rows(screened.rows.size, {**screened.rows.values, **derived}))


def scored_batches(
    part: Part,
    model: FittedModel,
    rules: Sequence[Rule],
    past: DerivedColumns | None,
    *more: str | None,
    into: ScoreColumns | None = None,
) -> Iterator[tuple[Screened, ScoreColumns]]:
    """Each of the `typed_batches`, and the scores of its kept rows.

    `into` has room for the whole table. Each batch's scores are then written there, from the batch's position on.
    """
    for screened in typed_batches(part, model, rules, past, *more):
        kept = screened.rows
        columns = into.view(screened.batch.position, kept.size) if into else ScoreColumns.allocate(kept.size)
        for rows, predictions in model.predict_chunks(kept):
            columns.put(rows, predictions)
        yield screened, columns
