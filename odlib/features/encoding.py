"""Typed rows as a matrix of finite, scaled numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from odlib.errors import OdlibError
from odlib.features.categories import CategoryEncoder
from odlib.features.combinations import NAME as COMBINATIONS
from odlib.features.combinations import Codes, Combinations
from odlib.features.context import EncodingContext
from odlib.features.derived import DerivedEncoder
from odlib.features.integer_codes import CodeEncoder, are_integer_codes
from odlib.features.intervals import Interval, find_intervals
from odlib.features.numbers import NumberColumns, NumberEncoder
from odlib.features.text import TextEncoder
from odlib.features.timestamps import TimestampEncoder
from odlib.history.base import EntityFeatures
from odlib.kernels.curves import Curves
from odlib.kernels.lanes import WIDTH
from odlib.kernels.tiles import Tiles, empty_tiles, from_tiles
from odlib.tables.cells import Levels
from odlib.tables.schema import Column, Rows, Schema

ColumnEncoder = (
    NumberEncoder | TimestampEncoder | CategoryEncoder | CodeEncoder | TextEncoder | DerivedEncoder | Combinations
)

_HasLevels = CategoryEncoder | CodeEncoder


@dataclass(frozen=True)
class Encoding:
    names: tuple[str, ...]
    encoders: tuple[ColumnEncoder, ...]
    intervals: tuple[Interval, ...] = ()

    @classmethod
    def fit(
        cls, rows: Rows, schema: Schema, context: EncodingContext, entities: EntityFeatures | None = None
    ) -> tuple[Encoding, np.ndarray]:
        """The encoding, and the (rows, features) matrix to train on."""
        encoders: list[ColumnEncoder] = []
        cross_fitted = {}  # by the column's number
        columns = [column for column in schema.features if not (entities and column.name in entities.replaced)]
        if not context.free_text:  # `evaluate` gives all methods the same rows
            columns = [column for column in columns if column.kind != "text"]
        if not columns and not entities:
            raise OdlibError("The table has only free text, which no method but auto reads. Use auto alone.")
        for number, column in enumerate(columns):
            values = rows.values[column.name]
            if isinstance(values, Levels) and column.kind == "text":
                text_encoder, cross_fitted[number] = TextEncoder.fit(values, context)
                encoders.append(text_encoder)
            elif isinstance(values, Levels):
                encoder, cross_fitted[number] = CategoryEncoder.fit(values, context)
                if column.name in context.as_unseen:
                    cross_fitted[number][:, context.as_unseen[column.name]] = encoder.unseen_features[:, None]
                encoders.append(encoder)
            elif column.kind == "timestamp":
                encoders.append(TimestampEncoder.fit(values))
            elif _may_hold_codes(column, context) and are_integer_codes(values, context):
                code_encoder, cross_fitted[number] = CodeEncoder.fit(values, context)
                encoders.append(code_encoder)
            else:
                encoders.append(NumberEncoder.fit(values, context))
        intervals = find_intervals(rows, schema) if context.intervals else ()
        encoders += [NumberEncoder.fit(interval(rows), context) for interval in intervals]
        derived = entities.scales if entities else {}
        for name, scale in derived.items():
            encoders.append(DerivedEncoder.fit(np.asarray(rows.values[name]), scale, context))
        names = (*(column.name for column in columns), *(interval.name for interval in intervals), *derived)
        if context.learns_outliers and not schema.column(COMBINATIONS):
            with_levels = [name for name, each in zip(names, encoders, strict=True) if isinstance(each, _HasLevels)]
            if found := Combinations.fit(cls(names, tuple(encoders)).codes(rows, with_levels), context):
                combinations, cross_fitted[len(encoders)] = found
                encoders.append(combinations)
                names += (COMBINATIONS,)
        encoding = cls(names, tuple(encoders), intervals)
        x = np.ascontiguousarray(from_tiles(encoding(rows), rows.size))
        for number, features in cross_fitted.items():
            end = encoding.firsts[number + 1]
            x[:, end - len(features) : end] = features.T
        return encoding, x

    @cached_property
    def by_name(self) -> dict[str, ColumnEncoder]:
        return dict(zip(self.names, self.encoders, strict=True))

    @property
    def combinations(self) -> Combinations | None:
        """If there are any, they are the last encoded column."""
        last = self.encoders[-1]
        return last if isinstance(last, Combinations) else None

    @cached_property
    def firsts(self) -> list[int]:
        """Each column's first feature, and then the number of features."""
        return np.cumsum([0, *(encoder.width for encoder in self.encoders)]).tolist()

    @property
    def sources(self) -> np.ndarray:
        """For each feature, the number of its column."""
        return np.repeat(np.arange(len(self.encoders)), np.diff(self.firsts))

    @property
    def guessed_features(self) -> np.ndarray:
        """Marks those that take numbers for codes, or pair levels. A new value there need be nothing odd."""
        is_guessed = np.zeros(self.firsts[-1], bool)
        for encoder, end in zip(self.encoders, self.firsts[1:], strict=True):
            if isinstance(encoder, CodeEncoder):
                is_guessed[end - len(encoder.table) : end] = True
            elif isinstance(encoder, Combinations):
                is_guessed[end - encoder.width : end] = True
        return is_guessed

    def z_scores(self, entities: EntityFeatures | None) -> Curves | None:
        """From each feature to how many deviations the row is from its entity's usual value. 0 for the others."""
        scales = entities.scales if entities else {}
        if not any(scale.z_weight for scale in scales.values()):
            return None
        curves = []
        for name, encoder in self.by_name.items():
            if isinstance(encoder, DerivedEncoder) and scales[name].z_weight:
                curves.append(encoder.z_curve(scales[name].z_weight))
            else:
                curves += [(np.zeros(1), np.zeros(1))] * encoder.width
        return Curves.through(curves)

    def with_intervals(self, rows: Rows) -> Rows:
        """The rows with a column for each interval, unless they have it."""
        if not self.intervals:
            return rows
        return Rows(rows.size, {**{each.name: each(rows) for each in self.intervals}, **rows.values})

    def codes(self, rows: Rows, names: Sequence[str]) -> Codes:
        """The levels in these columns of categories or integer codes."""
        encoders = {name: cast(_HasLevels, self.by_name[name]) for name in names}
        return {name: each.codes(rows.values[name]) for name, each in encoders.items()}  # type: ignore[arg-type]

    def __call__(self, rows: Rows) -> Tiles:
        rows = self.with_intervals(rows)
        out = empty_tiles(math.ceil(rows.size / WIDTH), self.firsts[-1])
        numbers = []
        for name, encoder, first in zip(self.names, self.encoders, self.firsts[:-1], strict=True):
            if isinstance(encoder, NumberEncoder):
                numbers.append(rows.values[name])
            elif isinstance(encoder, Combinations):
                encoder.write(self.codes(rows, encoder.columns), out, first)
            else:
                encoder.write(rows.values[name], out, first)  # type: ignore[arg-type]
        self._numbers.write(numbers, out)  # type: ignore[arg-type]
        out[-1:, :, rows.size % WIDTH or WIDTH :] = 0
        return out

    @cached_property
    def _numbers(self) -> NumberColumns:
        numbers = {n: encoder for n, encoder in enumerate(self.encoders) if isinstance(encoder, NumberEncoder)}
        return NumberColumns.join(list(numbers.values()), [self.firsts[n] for n in numbers])


def _may_hold_codes(column: Column, context: EncodingContext) -> bool:
    """Neither a duration does, nor a column that --number names."""
    return context.integer_codes and column.kind == "number" and not column.chosen and column.date_format is None
