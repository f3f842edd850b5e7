"""Which of a row's columns raise its score most: those whose reset to a typical value lowers it most."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.features.combinations import Combinations
from odlib.features.encoding import Encoding
from odlib.features.text import TextEncoder
from odlib.history import wording
from odlib.history.base import EntityFeatures
from odlib.kernels.lanes import WIDTH, kernel, load, store, where
from odlib.kernels.tiles import Tiles, empty_tiles, from_tiles, to_tiles
from odlib.model.outputs import REASONS
from odlib.tables.cells import Levels, as_text
from odlib.tables.schema import Column, Rows, Schema, Values, is_empty
from odlib.tables.time_text import clock_text

_TRIED = 64  # columns of a wide row that are tried: those furthest from typical
_FINALISTS = 12  # columns that are tried again, for the second and third reason
_CELLS = 2**20  # features of trial rows held at once
_TYPICAL_ROWS = 20_000
_TYPICAL_TEXT = "ordinary wording"  # a model keeps no row's text
_WITH, _EMPTY = " with ", "empty"  # in the reason that a pair of columns gives

Scorer = Callable[[Tiles], np.ndarray]


@dataclass(frozen=True)
class TypicalValues:
    """Each column's typical value among the normal training rows: the median, or the commonest level or hour."""

    features: np.ndarray  # the values, encoded
    texts: tuple[str | None, ...]  # None for a column that is usually empty

    @classmethod
    def fit(cls, rows: Rows, normal: np.ndarray, schema: Schema, encoding: Encoding) -> TypicalValues:
        """`normal` holds the positions of the normal rows."""
        rows = encoding.with_intervals(rows[np.random.default_rng(0).permutation(normal)[:_TYPICAL_ROWS]])
        typical = {}
        texts: list[str | None] = []
        for column in _encoded_columns(schema, encoding):
            encoder = encoding.by_name[column.name]
            if isinstance(encoder, Combinations):
                texts.append(None)  # a reason shows its two columns' own
                continue
            values = rows.values[column.name]
            if isinstance(encoder, TextEncoder):
                features = np.where(is_empty(values), np.nan, encoder(cast(Levels, values)))
                typical[column.name] = values[_typical_row(column, features)]
                texts.append(None if is_empty(typical[column.name])[0] else _TYPICAL_TEXT)
            else:
                typical[column.name] = values[_typical_row(column, values)]
                texts.append(_texts(column, typical[column.name])[0].as_py())
        features = from_tiles(encoding(Rows(1, typical)), 1)[0]
        features = features.copy()
        if combined := encoding.combinations:  # the commonest levels together may be a rare or risky combination
            features[-combined.width :] = np.median(combined(encoding.codes(rows, combined.columns)), axis=0)
        return cls(features, tuple(texts))


def reason_columns(
    rows: Rows,
    schema: Schema,
    entities: EntityFeatures | None,
    encoding: Encoding,
    typical: TypicalValues,
    score: Scorer,
) -> list[pa.Array]:
    """The REASON_FIELDS. A column that already holds its typical value is no reason, so the last may be empty."""
    chosen = np.empty((rows.size, REASONS), np.intp)
    step = 32 * WIDTH
    for start in range(0, rows.size, step):
        chunk = rows[start : start + step]
        with_padding = _choose(encoding(chunk), encoding.sources, typical.features, score)
        chosen[start : start + step] = with_padding[: chunk.size]

    columns = _encoded_columns(schema, encoding)
    intervals = {each.name: each for each in encoding.intervals}

    def worded(number: int, own: np.ndarray) -> list[pa.Array]:
        """The column of this number, as the reason for the rows at these positions."""
        name = columns[number].name
        usual = typical.texts[number]
        if entities and name in entities.scales:
            reason = entities.reason(name, rows[own], float(usual or "nan"))
            return [_repeated(reason.phrase, len(own)), pa.array(reason.values), pa.array(reason.typical)]
        if name in intervals:
            lengths = pa.array(map(_length, intervals[name](rows[own])), pa.string())
            return [_repeated(name, len(own)), lengths, _repeated(_length(float(usual or "nan")), len(own))]
        encoder = encoding.encoders[number]
        if isinstance(encoder, Combinations):
            return _pair_reasons(rows[own], encoder, encoding, columns, typical)
        if isinstance(encoder, TextEncoder):
            words = encoder.telling_words(cast(Levels, rows.values[name][own]))
            return [_repeated(name, len(own)), words, _repeated(usual, len(own))]
        return [_repeated(name, len(own)), _texts(columns[number], rows.values[name][own]), _repeated(usual, len(own))]

    arrays = []
    for numbers in chosen.T:
        texts = [[_repeated(None, int(np.sum(numbers < 0)))] * 3]
        for number in np.unique(numbers[numbers >= 0]):
            texts.append(worded(number, np.flatnonzero(numbers == number)))
        # The texts stand in the order of their columns. The inverse of that sort puts them in the order of the rows.
        in_row_order = np.argsort(np.argsort(numbers, kind="stable"))
        arrays += [pa.concat_arrays(parts).take(in_row_order) for parts in zip(*texts, strict=True)]
    return arrays


def _pair_reasons(
    rows: Rows, combined: Combinations, encoding: Encoding, columns: list[Column], typical: TypicalValues
) -> list[pa.Array]:
    """For each row, the name, the values and the typical values of its most telling pair of columns."""
    telling = combined.telling_pairs(encoding.codes(rows, combined.columns))
    reasons = np.empty((3, rows.size), object)
    for place in np.unique(telling):
        own = np.flatnonzero(telling == place)
        names = combined.pairs[place].columns
        numbers = [encoding.names.index(name) for name in names]
        values = [_texts(columns[n], rows.values[columns[n].name][own]).fill_null(_EMPTY).to_pylist() for n in numbers]
        reasons[0, own] = _WITH.join(names)
        reasons[1, own] = [_WITH.join(both) for both in zip(*values, strict=True)]
        reasons[2, own] = _WITH.join(typical.texts[n] or _EMPTY for n in numbers)
    return [pa.array(texts, pa.string()) for texts in reasons]


def _encoded_columns(schema: Schema, encoding: Encoding) -> list[Column]:
    """A derived column or an interval is a number."""
    inputs = dict(zip(schema.names, schema.features, strict=True))
    return [inputs.get(name) or Column(name, "number") for name in encoding.names]


def _length(seconds: float) -> str | None:
    return None if np.isnan(seconds) else "-" * int(seconds < 0) + wording.duration(abs(seconds))


def _repeated(text: str | None, rows: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string()), rows)


def _choose(x: Tiles, sources: np.ndarray, typical: np.ndarray, score: Scorer) -> np.ndarray:
    """For each row, the numbers of its reasons' columns, or -1.

    Each reason is chosen with the earlier ones reset, since one wild column can hide the effect of all the others.
    """
    feature_gaps = from_tiles(np.square(x - typical[:, None]))
    first_features = np.flatnonzero(np.diff(sources, prepend=-1))
    gaps = np.add.reduceat(feature_gaps, first_features, axis=1)
    # Candidates stay in this order, so that of two which lower the score alike, the less typical one is named.
    candidates = np.argsort(-gaps, axis=1, kind="stable")[:, :_TRIED]
    candidates[np.take_along_axis(gaps, candidates, 1) == 0] = -1
    chosen = np.full((len(gaps), REASONS), -1)
    rows = np.arange(len(gaps))
    for n in range(REASONS):
        scores = np.where(candidates < 0, np.inf, _scores_without(x, candidates, sources, typical, score))
        best = scores.argmin(axis=1)
        chosen[:, n] = candidates[rows, best]
        candidates[rows, best] = -1
        x = _reset(x, chosen[:, n : n + 1], sources, typical)
        if candidates.shape[1] > _FINALISTS:
            scores[:, : REASONS + 1] = -np.inf  # the least typical columns are finalists in any case
            finalists = np.argsort(scores, axis=1, kind="stable")[:, :_FINALISTS]
            candidates = np.take_along_axis(candidates, np.sort(finalists, axis=1), 1)
    return chosen


def _scores_without(
    x: Tiles, candidates: np.ndarray, sources: np.ndarray, typical: np.ndarray, score: Scorer
) -> np.ndarray:
    """(rows, candidates): the score with that one column reset."""
    step = max(_CELLS // (x[0].size * candidates.shape[1]), 1)
    scores = []
    for tile in range(0, len(x), step):
        rows = slice(tile * WIDTH, (tile + step) * WIDTH)
        scores.append(score(_reset(x[tile : tile + step], candidates[rows], sources, typical)))
    by_tile_candidate_lane = np.concatenate(scores).reshape(len(x), -1, WIDTH)
    return by_tile_candidate_lane.transpose(0, 2, 1).reshape(candidates.shape)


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
        wanted = load(columns, trial)
        first = trial // columns.shape[1] * features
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
    if column.is_time_of_day:
        return clock_text(values)
    if column.kind == "timestamp":
        seconds = pa.array(np.floor(values), from_pandas=True).cast(pa.int64())
        return as_text(seconds.cast(pa.timestamp("s")))
    text = as_text(values)
    if column.kind == "boolean":
        text = pc.if_else(pc.equal(text, "1"), "True", text)
        text = pc.if_else(pc.equal(text, "0"), "False", text)
    return text
