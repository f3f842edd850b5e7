"""Which of a row's columns raise its score most: those whose reset to a typical value lowers it most."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.features.encoding import Encoding
from odlib.kernels.lanes import WIDTH, kernel, load, store, where
from odlib.kernels.tiles import Tiles, empty_tiles, from_tiles, to_tiles
from odlib.model.outputs import REASONS
from odlib.tables.cells import Levels, as_text
from odlib.tables.schema import Column, Rows, Schema, Values, is_empty

_TRIED = 64  # columns of a wide row that are tried: those furthest from typical
_FINALISTS = 12  # columns that are tried again, for the second and third reason
_CELLS = 2**20  # features of trial rows held at once
_TYPICAL_ROWS = 20_000

Scorer = Callable[[Tiles], np.ndarray]


@dataclass(frozen=True)
class TypicalValues:
    """Each column's typical value among the normal training rows: the median, or the commonest level or hour."""

    features: np.ndarray  # the values, encoded
    texts: tuple[str | None, ...]  # None for a column that is usually empty

    @classmethod
    def fit(cls, rows: Rows, normal: np.ndarray, schema: Schema, encoding: Encoding) -> "TypicalValues":
        """`normal` holds the positions of the normal rows."""
        rows = rows[np.random.default_rng(0).permutation(normal)[:_TYPICAL_ROWS]]
        values = {c.name: rows.values[c.name][_typical_row(c, rows.values[c.name])] for c in schema.features}
        texts = tuple(_texts(column, values[column.name])[0].as_py() for column in schema.features)
        return cls(from_tiles(encoding(Rows(1, values)), 1)[0].copy(), texts)


def reason_columns(
    rows: Rows, schema: Schema, encoding: Encoding, typical: TypicalValues, score: Scorer
) -> list[pa.Array]:
    """The REASON_FIELDS. A column that already holds its typical value is no reason, so the last may be empty."""
    chosen = np.empty((rows.size, REASONS), np.intp)
    step = 32 * WIDTH
    for start in range(0, rows.size, step):
        some = rows[start : start + step]
        chosen[start : start + step] = _choose(encoding(some), encoding.sources, typical.features, score)[: some.size]

    names, usual, arrays = pa.array(schema.names, pa.string()), pa.array(typical.texts, pa.string()), []
    for columns in chosen.T:
        order = np.argsort(columns, kind="stable")
        texts = [pa.nulls(np.count_nonzero(columns < 0), pa.string())]
        for n in np.unique(columns[columns >= 0]):
            texts.append(_texts(schema.features[n], rows.values[schema.names[n]][np.flatnonzero(columns == n)]))
        which = pa.array(columns, mask=columns < 0)
        arrays += [names.take(which), pa.concat_arrays(texts).take(np.argsort(order)), usual.take(which)]
    return arrays


def _choose(x: Tiles, sources: np.ndarray, typical: np.ndarray, score: Scorer) -> np.ndarray:
    """For each row, the numbers of its reasons' columns, or -1.

    Each reason is chosen with the earlier ones reset, since one wild column can hide the effect of all the others.
    """
    gaps = from_tiles(np.square(x - typical[:, None]))
    gaps = np.add.reduceat(gaps, np.flatnonzero(np.diff(sources, prepend=-1)), axis=1)
    # Candidates stay in this order, so that of two which lower the score alike, the less typical one is named.
    candidates = np.argsort(-gaps, axis=1, kind="stable")[:, :_TRIED]
    candidates[np.take_along_axis(gaps, candidates, 1) == 0] = -1
    chosen, rows = np.full((len(gaps), REASONS), -1), np.arange(len(gaps))
    for n in range(REASONS):
        scores = np.where(candidates < 0, np.inf, _scores_without(x, candidates, sources, typical, score))
        best = scores.argmin(axis=1)
        chosen[:, n], candidates[rows, best] = candidates[rows, best], -1
        x = _reset(x, chosen[:, n : n + 1], sources, typical)
        if candidates.shape[1] > _FINALISTS:
            scores[:, : REASONS + 1] = -np.inf
            kept = np.sort(np.argsort(scores, axis=1, kind="stable")[:, :_FINALISTS], axis=1)
            candidates = np.take_along_axis(candidates, kept, 1)
    return chosen


def _scores_without(
    x: Tiles, candidates: np.ndarray, sources: np.ndarray, typical: np.ndarray, score: Scorer
) -> np.ndarray:
    """(rows, candidates): the score with that one column reset."""
    step = max(_CELLS // (x[0].size * candidates.shape[1]), 1)
    trials = (
        _reset(x[tile : tile + step], candidates[tile * WIDTH : (tile + step) * WIDTH], sources, typical)
        for tile in range(0, len(x), step)
    )
    scores = np.concatenate([score(trial) for trial in trials])
    return scores.reshape(len(x), -1, WIDTH).transpose(0, 2, 1).reshape(candidates.shape)


def _reset(x: Tiles, columns: np.ndarray, sources: np.ndarray, typical: np.ndarray) -> Tiles:
    """A copy of each tile for each column of `columns`, in which each row's column of that number is typical.

    A tile's copies stand together: they take nearly the same paths, so the tree walker skips more.
    """
    out = empty_tiles(len(x) * columns.shape[1], x.shape[1])
    _copy_reset(x, to_tiles(columns), sources.astype(np.float32), typical, out)
    return out


@kernel
def _copy_reset(x: Tiles, columns: Tiles, sources: np.ndarray, typical: np.ndarray, out: Tiles) -> None:
    features = x.shape[1]
    for trial in range(len(out)):
        wanted, first = load(columns, trial), trial // columns.shape[1] * features
        for n in range(features):
            store(out, trial * features + n, where(wanted == sources[n], typical[n], load(x, first + n)))


def _typical_row(column: Column, values: Values) -> np.ndarray:
    """The position of a row with the typical value, in an array."""
    if isinstance(values, Levels):
        groups = values.codes
    elif column.kind == "timestamp":
        groups = np.nan_to_num(values // 3600 % 168, nan=-1)  # the hour of the week is all that a model sees
    else:
        empty = is_empty(values)
        middle = -1 if empty.mean() > 0.5 else int(np.sum(~empty)) // 2
        return np.argsort(values)[[middle]]  # empty cells sort last
    _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
    return firsts[counts == counts.max()].min(keepdims=True)


def _texts(column: Column, values: Values) -> pa.Array:
    if isinstance(values, Levels):
        return values.text().cast(pa.string())
    if column.kind == "timestamp":
        seconds = pa.array(np.floor(values), from_pandas=True).cast(pa.int64())
        return as_text(seconds.cast(pa.timestamp("s")))
    text = as_text(values)
    if column.kind == "boolean":
        return pc.if_else(pc.equal(text, "1"), "True", pc.if_else(pc.equal(text, "0"), "False", text))
    return text
