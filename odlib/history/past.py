"""The features that a model takes from each entity's earlier rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from odlib.errors import listing
from odlib.history import wording
from odlib.history.base import DerivedScale, EntityFeatures, Reason
from odlib.history.events import EventReader
from odlib.history.measures import MEASURES, PastFeature
from odlib.history.quantities import Quantity
from odlib.kernels.checks import check_that
from odlib.tables.classes import Classes
from odlib.tables.schema import Column, Rows, Schema


@dataclass(frozen=True)
class EntityPast(EntityFeatures):
    time: str
    has_dates: bool  # whether times are seconds since 1970, and not plain numbers
    label_delay: float | None  # None if no feature reads labels
    features: dict[str, PastFeature]  # by the name of the derived column
    rows_by_weekday: tuple[float, ...] = ()  # on a usual day of training, from Monday

    def check(self) -> None:
        check_that(self.features and (self.label_delay or 0) >= 0, "the features of the past are out of range")
        check_that(len(self.rows_by_weekday) in (0, 7), "a week has the wrong number of days")

    @cached_property
    def entities(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(feature.entity for feature in self.features.values()))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.features)

    @property
    def replaced(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def reach(self) -> float:
        """No feature depends on a row that is older than this."""
        return max(map(self._reach_of, self.features.values()))

    def _reach_of(self, feature: PastFeature) -> float:
        return max(feature.window, feature.baseline) + (self.label_delay or 0) * MEASURES[feature.measure].needs_labels

    def features_of(self, entity: str) -> dict[str, PastFeature]:
        return {name: feature for name, feature in self.features.items() if feature.entity == entity}

    def reader(self, schema: Schema, classes: Classes) -> EventReader:
        features = self.features.values()
        numbers = dict.fromkeys(feature.quantity.column for feature in features if feature.quantity)
        return EventReader(
            entities=self.entities,
            numbers=tuple(cast(Column, schema.column(name)) for name in numbers),
            levels=tuple(dict.fromkeys(feature.level for feature in features if feature.level)),
            time=schema.column(self.time),
            ids=schema.ids,
            label=schema.label,
            classes=classes,
        )

    @property
    def scales(self) -> dict[str, DerivedScale]:
        return {name: self._scale(feature) for name, feature in self.features.items() if feature.is_encoded}

    def _scale(self, feature: PastFeature) -> DerivedScale:
        match MEASURES[feature.measure].unit:
            case "time":
                shortest = min(other.window for other in self.features.values() if other.entity == feature.entity)
                return DerivedScale(shortest / 10, empty=2 * self._reach_of(feature), odd_side="low")
            case "value":
                assert feature.quantity
                usual = float(feature.quantity.unscaled(np.zeros(1))[0])
                return DerivedScale(max(abs(usual), feature.quantity.unit), empty=usual)
            case "spreads":
                return DerivedScale(3.0, empty=0.0, z_weight=float(feature.measure == "z_score"))
        return DerivedScale(1.0, empty=0.0, odd_side="high")

    def reason(self, name: str, rows: Rows, typical: float) -> Reason:
        feature = self.features[name]
        measure = MEASURES[feature.measure]
        window = self._duration(feature.window).removeprefix("1 ")
        phrase = measure.phrase.format(entity=feature.entity, subject=feature.subject, window=window)

        def column(of: PastFeature) -> np.ndarray:
            return cast(np.ndarray, rows.values[self._name_of[of]])

        if measure.unit == "spreads":  # the analyst gets the value and the mean, which say more than their distance
            quantity = cast(Quantity, feature.quantity)
            means = column(replace(feature, measure="mean", window=feature.baseline or feature.window, baseline=0.0))
            values = cast(np.ndarray, rows.values[feature.subject])
            if feature.baseline:
                values = quantity.unscaled(quantity.scaled(means) + column(feature))
            return Reason(phrase, self._texts("value", values), self._texts("value", means))
        usual = self._texts(measure.unit, np.array([typical])) * rows.size
        if feature.measure in ("outliers", "outlier_share"):
            outliers = column(replace(feature, measure="outliers"))
            shares = column(replace(feature, measure="outlier_share"))
            return Reason(phrase, list(map(_outliers_in_rows, outliers, shares, strict=True)), usual)
        return Reason(phrase, self._texts(measure.unit, column(feature)), usual)

    @cached_property
    def _name_of(self) -> dict[PastFeature, str]:
        return {feature: name for name, feature in self.features.items()}

    def _texts(self, unit: str, values: np.ndarray) -> list[str]:
        def text(value: float) -> str:
            if np.isnan(value):
                return "none"
            if unit == "flag":
                return "yes" if value else "no"
            if unit == "share":
                return f"{wording.number(100 * value, 2)}%"
            return self._duration(value) if unit == "time" else wording.number(value, 5)

        return list(map(text, values.tolist()))

    def _duration(self, length: float) -> str:
        return wording.duration(length) if self.has_dates else f"{wording.number(length)} of {self.time}"

    def describe(self) -> list[str]:
        lines = [f"History, by {self.time!r}"]
        for entity in self.entities:
            features = self.features_of(entity).values()
            windows = sorted({feature.window for feature in features})
            subjects = dict.fromkeys(feature.subject for feature in features if feature.subject)
            parts = [f"{len(features)} features over {', '.join(map(self._duration, windows))}"]
            if subjects:
                parts.append(f"follows {listing(subjects)}")
            if self.label_delay is not None:
                parts.append(f"labels once they are {self._duration(self.label_delay)} old")
            lines.append(f"  {entity!r}: {'; '.join(parts)}")
        return lines


def _outliers_in_rows(outliers: float, share: float) -> str:
    if np.isnan(share):
        return "no labelled rows"
    if not outliers:
        return "0"
    rows = round(outliers / share)
    return f"{outliers:,.0f} in {rows:,} {'row' if rows == 1 else 'rows'}"
