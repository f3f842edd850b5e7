"""Scores, reasons and drift for a DataFrame, in this process."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from odlib.drift.comparison import DRIFT, compare, drift_columns
from odlib.model.fitted import FittedModel
from odlib.model.outputs import EXPECTED_LOSS, REASON_FIELDS, SCORE_FIELDS, input_names, kind_names
from odlib.readers.frames import LONGER_BATCHES, Frame, check_matrix_width, column_names
from odlib.scoring.amounts import amount_column, amounts_of_frame, expected_loss
from odlib.scoring.batches import scored_batches, typed_batches
from odlib.scoring.columns import ScoreColumns
from odlib.scoring.frame_past import past_of_frame
from odlib.scoring.summary import NightSummary
from odlib.tables.batches import batch_rows
from odlib.tables.names import positions, require
from odlib.threads import in_threads
from odlib.validation.contract import columns_to_read
from odlib.validation.rules import Rule

_TEXT = pd.StringDtype("pyarrow", np.nan)
_COLUMNS = pd.Index([*SCORE_FIELDS.names, "rejected"])


def score_frame(
    model: FittedModel, frame: pd.DataFrame, decimal: str | None, history: pd.DataFrame | None
) -> pd.DataFrame:
    table, rules = _table_and_rules(model, frame, decimal)
    past = past_of_frame(model, frame, decimal, history)
    all_scores = ScoreColumns.allocate(len(frame))
    kind_texts = kind_names(model.kinds).cast(pa.large_string())
    # Threads share a wide frame in shorter stretches. GX has a fixed cost a call, which longer ones spread.
    stretch = 2**20 if rules else min(LONGER_BATCHES * batch_rows(len(table.columns)), 2**17)
    no_reasons = pa.nulls(min(stretch, len(frame)), pa.large_string())  # shared, since fresh memory is slow

    def score_stretch(start: int) -> list[tuple[pa.Array, pa.Array]]:
        """Fills the number columns, and gives the two text columns of each batch."""
        texts = []
        for screened, _ in scored_batches(table.stretch(start, stretch), model, rules, past, into=all_scores):
            columns = all_scores.view(screened.batch.position, screened.batch.size)
            rejected = None
            reasons = no_reasons[: screened.batch.size]
            if screened.kept is not None:
                columns.move_to(screened.kept)
                rejected = screened.rejections.mask
                reasons = screened.rejections.reason_column()
            kinds = kind_texts.take(pa.array(columns.kind, mask=rejected))
            texts.append((kinds, reasons))
        return texts

    stretches = in_threads(score_stretch, range(0, len(frame), stretch))
    texts = [batch for batches in stretches for batch in batches]
    kind = _text_column([kinds for kinds, _ in texts])
    rejected = _text_column([reasons for _, reasons in texts])
    columns = [all_scores.score, all_scores.is_outlier, kind, all_scores.probability, all_scores.novelty, rejected]
    scores = pd.DataFrame(dict(enumerate(columns)), frame.index, copy=False)
    scores.columns = _COLUMNS.copy()  # quicker than an index made from the names, which shows on a small frame
    return scores


def score_with_expected_loss(
    amount: str, model: FittedModel, frame: pd.DataFrame, decimal: str | None, history: pd.DataFrame | None
) -> pd.DataFrame:
    amounts = amounts_of_frame(frame, amount_column(model.schema, amount), decimal)
    scores = score_frame(model, frame, decimal, history)
    scores[EXPECTED_LOSS] = expected_loss(scores["probability"].to_numpy(), amounts)
    return scores


def explain_frame(
    model: FittedModel, frame: pd.DataFrame, decimal: str | None, history: pd.DataFrame | None
) -> pd.DataFrame:
    table, rules = _table_and_rules(model, frame, decimal)
    past = past_of_frame(model, frame, decimal, history)
    parts = [REASON_FIELDS.empty_table()]
    for screened in typed_batches(table, model, rules, past):
        reasons = pa.table(model.reasons(screened.rows), schema=REASON_FIELDS)
        rejected = screened.rejections.mask
        place_among_kept = pa.array(np.cumsum(~rejected) - 1, mask=rejected)
        parts.append(reasons.take(place_among_kept))
    return pa.concat_tables(parts).to_pandas().set_axis(frame.index)


def drift_of_frame(
    model: FittedModel, frame: pd.DataFrame, decimal: str | None, history: pd.DataFrame | None
) -> pd.DataFrame:
    time = positions((model.drift_time,), column_names(frame)) if model.drift_time else {}
    table, rules = _table_and_rules(model, frame, decimal, *time)
    past = past_of_frame(model, frame, decimal, history)
    summary = NightSummary.empty(model)
    for screened, columns in scored_batches(table, model, rules, past, *time):
        summary += NightSummary.from_batch(screened, columns, model, table.rows)
    drifts = compare(model, summary.counts, summary.hours, summary.validation_stats)
    return pa.table(drift_columns(drifts), schema=DRIFT).to_pandas()


def _table_and_rules(
    model: FittedModel, frame: pd.DataFrame, decimal: str | None, *more: str
) -> tuple[Frame, tuple[Rule, ...]]:
    """The columns of a frame that scoring reads, and the user's rules that can reject its rows."""
    check_matrix_width(frame, model.schema)
    present = column_names(frame)
    rules = tuple(rule for rule in model.rules(present) if rule.rejects)
    trained_names = columns_to_read(model.schema, rules, *model.schema.entities, *more)
    frame_names = input_names(trained_names, present, model.schema)
    table = Frame.from_pandas(frame, frame_names, decimal)
    if len(table.columns) < len(trained_names):
        require(frame_names, present, "The frame")
    if frame_names != trained_names:
        table = replace(table, columns=dict(zip(trained_names, table.columns.values(), strict=True)))
    return table, rules


def _text_column(chunks: list[pa.Array]) -> pd.arrays.ArrowStringArray:
    return pd.arrays.ArrowStringArray(pa.chunked_array(chunks, pa.large_string()), dtype=_TEXT)
