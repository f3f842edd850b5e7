"""The score columns, gathered chunk by chunk, as a DataFrame or as Arrow arrays."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from odlib.kernels.tiles import Tiles
from odlib.scoring.decision import Verdict
from odlib.tables.classes import Classes
from odlib.validation.screening import Screened

SCORE_FIELDS = pa.schema(
    {
        "score": pa.float64(),
        "is_outlier": pa.bool_(),
        "kind": pa.string(),
        "probability": pa.float64(),
        "novelty": pa.float64(),
    }
)
_TEXT = pd.StringDtype("pyarrow", np.nan)
_FRAME_COLUMNS = [*SCORE_FIELDS.names, "rejected"]


def kind_names(classes: Classes) -> pa.Array:
    """The text for each `Verdict.kind`, from NORMAL (-2) and UNKNOWN (-1) up."""
    return pa.array(["normal", "unknown", *classes.names], pa.string())


class ScoreColumns:
    """Threads may fill different rows at once."""

    def __init__(self, rows: int, classes: Classes) -> None:
        self.score, self.probability, self.novelty = np.empty(rows), np.empty(rows), np.empty(rows)
        self.is_outlier, self.kind = np.empty(rows, bool), np.empty(rows, np.int16)
        self._names, self._labelled = kind_names(classes), False
        self._texts: dict[int, tuple[pa.Array, pa.Array]] = {}  # kind and rejection, by the batch's position

    @classmethod
    def of(cls, rows: int, classes: Classes, verdicts: Iterable[tuple[slice, Tiles, Verdict]]) -> "ScoreColumns":
        columns = cls(rows, classes)
        for which, _, verdict in verdicts:
            columns.put(which, verdict)
        return columns

    def put(self, rows: slice | np.ndarray, verdict: Verdict) -> None:
        self.score[rows], self.novelty[rows], self.is_outlier[rows] = verdict.score, verdict.novelty, verdict.is_outlier
        self.probability[rows] = np.nan if verdict.probability is None else verdict.probability
        self.kind[rows], self._labelled = verdict.kind + 2, verdict.probability is not None

    def arrays(self) -> list[pa.Array]:
        """The SCORE_FIELDS, with `kind` dictionary-encoded."""
        probability = pa.array(self.probability) if self._labelled else pa.nulls(len(self.score), pa.float64())
        kind = pa.DictionaryArray.from_arrays(self.kind, self._names, safe=False)
        return [pa.array(self.score), pa.array(self.is_outlier), kind, probability, pa.array(self.novelty)]

    def fill(self, screened: Screened, verdicts: Iterable[tuple[slice, Tiles, Verdict]]) -> None:
        """Put a batch's verdicts in their places among its rejected rows."""
        first, kept, mask = screened.batch.position, screened.kept, None
        whole = slice(first, first + screened.batch.size)
        if kept is not None:
            mask = screened.rejections.mask
            self.score[whole] = self.probability[whole] = self.novelty[whole] = np.nan
            self.is_outlier[whole] = self.kind[whole] = 0
        for rows, _, verdict in verdicts:
            self.put(slice(first + rows.start, first + rows.stop) if kept is None else first + kept[rows], verdict)
        kinds = self._names.cast(pa.large_string()).take(pa.array(self.kind[whole], mask=mask))
        self._texts[first] = kinds, screened.rejections.reason_column()

    def frame(self, index: pd.Index) -> pd.DataFrame:
        kind, rejected = (
            pd.arrays.ArrowStringArray(
                pa.chunked_array([self._texts[first][n] for first in sorted(self._texts)], pa.large_string()),
                dtype=_TEXT,
            )
            for n in range(2)
        )
        columns = [self.score, self.is_outlier, kind, self.probability, self.novelty, rejected]
        return pd.DataFrame(dict(zip(_FRAME_COLUMNS, columns, strict=True)), index, copy=False)
