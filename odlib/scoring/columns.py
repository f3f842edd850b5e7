"""The score columns of some rows, filled chunk by chunk."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.kernels.tiles import empty_array
from odlib.model.decision import NORMAL, Predictions
from odlib.model.outputs import kind_names
from odlib.tables.classes import Classes


@dataclass(frozen=True)
class ScoreColumns:
    score: np.ndarray
    is_outlier: np.ndarray
    kind: np.ndarray  # positions in `kind_names`
    probability: np.ndarray  # NaN where the model gives none
    novelty: np.ndarray

    @classmethod
    def allocate(cls, rows: int) -> ScoreColumns:
        return cls(
            score=empty_array((rows,), np.float64),
            is_outlier=empty_array((rows,), np.bool_),
            kind=empty_array((rows,), np.int16),
            probability=empty_array((rows,), np.float64),
            novelty=empty_array((rows,), np.float64),
        )

    def view(self, start: int, rows: int) -> ScoreColumns:
        """Some of the rows, in the same memory."""
        return self.take(slice(start, start + rows))

    def take(self, rows: slice | np.ndarray) -> ScoreColumns:
        return ScoreColumns(
            self.score[rows], self.is_outlier[rows], self.kind[rows], self.probability[rows], self.novelty[rows]
        )

    def put(self, rows: slice, predictions: Predictions) -> None:
        self.score[rows] = predictions.score
        self.is_outlier[rows] = predictions.is_outlier
        self.kind[rows] = predictions.kind - NORMAL
        self.probability[rows] = np.nan if predictions.probability is None else predictions.probability
        self.novelty[rows] = predictions.novelty

    def move_to(self, kept: np.ndarray) -> None:
        """Move the first rows to these positions, and blank the rejected rows between them."""
        blanks = (
            (self.score, np.nan),
            (self.is_outlier, False),
            (self.kind, 0),
            (self.probability, np.nan),
            (self.novelty, np.nan),
        )
        for column, blank in blanks:
            values = column[: len(kept)].copy()
            column[:] = blank
            column[kept] = values

    def arrays(self, kinds: Classes) -> list[pa.Array]:
        """The SCORE_FIELDS, with `kind` dictionary-encoded."""
        kind = pa.DictionaryArray.from_arrays(self.kind, kind_names(kinds), safe=False)
        # A model gives a probability for every row or for none.
        has_probability = not np.isnan(self.probability[:1]).any()
        probability = pa.array(self.probability) if has_probability else pa.nulls(len(self.score), pa.float64())
        return [pa.array(self.score), pa.array(self.is_outlier), kind, probability, pa.array(self.novelty)]
