"""Typed rows as a matrix of finite, scaled numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from odlib.kernels.lanes import WIDTH, kernel
from odlib.kernels.tiles import Tiles, empty_tiles, from_tiles
from odlib.options import Scaling
from odlib.tables.cells import Levels
from odlib.tables.schema import Column, Rows, Schema
from odlib.tables.times import cycles

LIMIT = 1e12  # deviations; squares of it still fit in float32
MAX_LEVELS = 10_000  # rarer levels are treated as unseen
_INDICATORS = 8
_PRIOR_ROWS = 20
_ARRIVING = 0.02
_FOLDS = 5


@dataclass(frozen=True)
class NumberEncoder:
    """(x - centre) / scale. An empty cell stands at the centre, and sets a second feature if training saw any."""

    centre: float
    scale: float
    flags_empty: bool

    @classmethod
    def fit(cls, values: np.ndarray, scaling: Scaling) -> "NumberEncoder":
        present = np.sort(values[~np.isnan(values)]).astype(np.float64)
        if not len(present) or scaling == "none":
            return cls(0.0, 1.0, 0 < len(present) < len(values))
        unit = max(-present[0], present[-1]) or 1.0  # sums of squares must not overflow
        if scaling == "minmax":
            centre, scale = present[0], present[-1] / 2 - present[0] / 2
            scale = min(scale, np.finfo(float).max / 2) * 2
        elif scaling == "standard":
            centre, scale = (present / unit).mean() * unit, (present / unit).std() * unit
        else:  # a few wild values must not flatten the rest
            centre, tail = present[len(present) // 2], max(len(present) // 1000, int(len(present) > 20))
            core = present.clip(present[tail], present[-1 - tail])
            core = core if core[0] < core[-1] else present
            unit = max(-core[0], core[-1]) or 1.0
            scale = (core / unit).std() * unit
        if present[0] == present[-1]:
            centre, scale = present[0], abs(present[0])
        return cls(float(centre), float(scale) if scale > 1e-300 else 1.0, len(present) < len(values))

    @property
    def width(self) -> int:
        return 1 + self.flags_empty

    def write(self, values: np.ndarray, out: Tiles, first: int) -> None:
        _scale(np.ascontiguousarray(values), self.centre, 1 / self.scale, self.flags_empty, out, first)


@dataclass(frozen=True)
class TimestampEncoder:
    """The hour and the weekday, each as a point on a circle. The date itself is no feature."""

    table: np.ndarray  # (features, hours of the week + 1); the last column is for an empty cell

    @classmethod
    def fit(cls, seconds: np.ndarray) -> "TimestampEncoder":
        daily, weekly = cycles(seconds)
        hours = np.arange(168)
        turns = [hours % 24 / 24] * daily + [hours // 24 / 7] * weekly
        features = [np.append(wave(2 * np.pi * turn), 0) for turn in turns for wave in (np.sin, np.cos)]
        if np.isnan(seconds).any() or not features:
            features.append(np.arange(169) == 168)
        return cls(np.array(features, np.float32))

    @property
    def width(self) -> int:
        return len(self.table)

    def write(self, seconds: np.ndarray, out: Tiles, first: int) -> None:
        _look_up(_hours_of_week(np.ascontiguousarray(seconds, np.float64)), self.table, out, first)


@dataclass(frozen=True)
class CategoryEncoder:
    """Indicators of the commonest levels, how rare the level is and, with labels, how often it is an outlier."""

    levels: np.ndarray  # commonest first
    table: np.ndarray  # (features, levels + 2); the last two columns are for an unseen level and an empty cell

    @classmethod
    def fit(
        cls, values: Levels, targets: np.ndarray | None, folds: np.ndarray
    ) -> tuple["CategoryEncoder", np.ndarray | None]:
        """Also gives the last feature for the training rows, if it comes from labels: a row must not see its own."""
        found = pa.table(values.text().drop_null().value_counts().flatten(), ["level", "rows"])
        found = found.sort_by([("rows", "descending"), ("level", "ascending")])[:MAX_LEVELS]
        levels = found["level"].to_numpy()
        codes = cls(levels, np.empty(0)).codes(values)
        counts = np.bincount(codes, minlength=len(levels) + 2)
        # A row is not counted for its own level, so that one seen once in training looks like one never seen.
        rarity = -np.log(np.maximum(counts - 1, 0) + 0.5)
        arriving = _arriving(codes, counts)
        rarity[-2] = np.median(rarity[codes]) if arriving > _ARRIVING else np.log(2)
        if not counts[-1]:
            rarity[-1] = np.median(rarity[codes])
        features = [_standardised(rarity, rarity[codes])]
        common = [n for n in range(min(len(levels), _INDICATORS)) if counts[n] >= 3 and arriving < 0.5]
        marked = (common[1:] if len(levels) == 2 else common) + [len(levels) + 1] * bool(counts[-1])
        features += [np.arange(len(counts)) == n for n in marked]
        held_out = None
        if targets is not None and (len(levels) > 2 or arriving >= 0.5):
            risk = _log_odds(codes, targets, len(counts))
            held_out = np.empty(len(codes))
            for inside in (folds == fold for fold in range(_FOLDS)):
                held_out[inside] = _log_odds(codes[~inside], targets[~inside], len(counts))[codes[inside]]
            features.append(_standardised(risk, held_out))
            held_out = _standardised(held_out, held_out)
        return cls(levels, np.array(features, np.float32)), held_out

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.levels, pa.string())

    @property
    def width(self) -> int:
        return len(self.table)

    def codes(self, values: Levels) -> np.ndarray:
        """Each row's column in the table."""
        return values.among(self._known)

    def write(self, values: Levels, out: Tiles, first: int) -> None:
        _look_up(self.codes(values), self.table, out, first)


def _arriving(codes: np.ndarray, counts: np.ndarray) -> float:
    """The share of the last rows whose level is new, beyond what chance explains. Where new levels keep arriving, as
    those of batches or orders do, an unseen one is ordinary."""
    earlier, last = np.split(codes, [len(codes) * 4 // 5])
    new = np.bincount(earlier, minlength=len(counts)) == 0
    return float(np.mean(new[last] & (counts[last] > 1)) - np.mean(counts[codes] == 1) - 3 / len(last))


def _standardised(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return (values - np.median(seen)) / max(seen.std(), 1.0)


def _log_odds(codes: np.ndarray, targets: np.ndarray, size: int) -> np.ndarray:
    """How far each level's odds of an outlier are from the table's, shrunk towards them. Targets are NaN if unknown."""
    outliers, normals = (np.bincount(codes[targets == side], minlength=size) for side in (1, 0))
    share = (outliers.sum() + 0.5) / (outliers.sum() + normals.sum() + 1)
    prior = max(_PRIOR_ROWS, 1 / share)
    return np.log((outliers / share + prior) / (normals / (1 - share) + prior))


ColumnEncoder = NumberEncoder | TimestampEncoder | CategoryEncoder


@dataclass(frozen=True)
class Encoding:
    names: tuple[str, ...]
    encoders: tuple[ColumnEncoder, ...]

    @classmethod
    def fit(
        cls, rows: Rows, schema: Schema, targets: np.ndarray | None, scaling: Scaling, copies: np.ndarray | None = None
    ) -> tuple["Encoding", np.ndarray]:
        """The encoding, and the (rows, features) matrix to train on. A target is 1 for an outlier, 0, or NaN."""
        folds = np.random.default_rng(0).integers(_FOLDS, size=rows.size)
        folds = folds if copies is None else folds[copies]
        fitted = [_fit_encoder(column, rows, targets, folds, scaling) for column in schema.features]
        encoding = cls(schema.names, tuple(encoder for encoder, _ in fitted))
        x = np.ascontiguousarray(from_tiles(encoding(rows), rows.size))
        for end, (_, held_out) in zip(encoding.firsts[1:], fitted, strict=True):
            if held_out is not None:
                x[:, end - 1] = held_out
        return encoding, x

    @cached_property
    def firsts(self) -> list[int]:
        """Each column's first feature, and then the number of features."""
        return np.cumsum([0, *(encoder.width for encoder in self.encoders)]).tolist()

    @property
    def sources(self) -> np.ndarray:
        """For each feature, the number of its column."""
        return np.repeat(np.arange(len(self.encoders)), np.diff(self.firsts))

    def __call__(self, rows: Rows) -> Tiles:
        out = empty_tiles(-(-rows.size // WIDTH), self.firsts[-1])
        out[-1:] = 0
        for name, encoder, first in zip(self.names, self.encoders, self.firsts, strict=False):
            encoder.write(rows.values[name], out, first)  # type: ignore[arg-type]
        return out


def _fit_encoder(
    column: Column, rows: Rows, targets: np.ndarray | None, folds: np.ndarray, scaling: Scaling
) -> tuple[ColumnEncoder, np.ndarray | None]:
    values = rows.values[column.name]
    if isinstance(values, Levels):
        return CategoryEncoder.fit(values, targets, folds)
    return TimestampEncoder.fit(values) if column.kind == "timestamp" else NumberEncoder.fit(values, scaling), None


@kernel
def _scale(values: np.ndarray, centre: float, factor: float, flags_empty: bool, out: Tiles, first: int) -> None:
    for tile in range(len(out)):
        cells, line = values[tile * WIDTH : (tile + 1) * WIDTH], out[tile, first]
        for lane in range(len(cells)):
            scaled = (cells[lane] - centre) * factor
            scaled = scaled if scaled == scaled else 0.0
            scaled = scaled if scaled < LIMIT else LIMIT
            line[lane] = scaled if scaled > -LIMIT else -LIMIT
        if flags_empty:
            line = out[tile, first + 1]
            for lane in range(len(cells)):
                line[lane] = cells[lane] != cells[lane]


@kernel
def _hours_of_week(seconds: np.ndarray) -> np.ndarray:
    """Hours since Monday's midnight, or 168 for an empty cell. 1970 began on a Thursday."""
    hours = np.empty(len(seconds), np.int32)
    for row, second in enumerate(seconds):
        hours[row] = (int(np.floor(second / 3600)) + 72) % 168 if second == second else 168
    return hours


@kernel
def _look_up(codes: np.ndarray, table: np.ndarray, out: Tiles, first: int) -> None:
    for tile in range(len(out)):
        cells = codes[tile * WIDTH : (tile + 1) * WIDTH]
        for feature in range(len(table)):
            entries, line = table[feature], out[tile, first + feature]
            for lane in range(len(cells)):
                line[lane] = entries[np.uint32(cells[lane])]
