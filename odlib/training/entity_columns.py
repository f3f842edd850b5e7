"""Choosing the few columns that are followed from row to row of an entity, however wide the table is."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import cast

import numpy as np

from odlib.history.events import Events, number_name
from odlib.history.quantities import Quantity
from odlib.tables.cells import Levels
from odlib.tables.schema import Schema
from odlib.training.sampling import Sample

_LEAST_VALUES = 10  # a number with fewer is a flag or a code
_LEAST_PAIRS = 20
_LEAST_CHANGE = 0.1  # of the pairs. A number that changes less, such as an age, belongs to the entity itself
_LEVEL_CHANGES = 0.005, 0.7  # of the pairs. Outside these, a new level is never seen or is no news
_LEAST_OUTLIERS = 20
_RATIO_GAIN = 0.7  # a ratio must vary less than either of its columns, by this factor
_MOST_PAIRS = 50_000
_UNITS = 6  # that are tried


@dataclass(frozen=True)
class Pairs:
    """Consecutive rows of an entity, in the training sample."""

    earlier: np.ndarray
    later: np.ndarray
    targets: np.ndarray  # of the later rows: 1 for an outlier, 0, or NaN if unknown or not to be learned from

    @classmethod
    def find(cls, keys: Levels, times: np.ndarray, targets: np.ndarray) -> Pairs:
        order = np.lexsort((times, keys.codes))
        codes = keys.codes[order]
        places = np.flatnonzero((codes[1:] == codes[:-1]) & (codes[1:] >= 0))
        places = places[np.argsort(order[places + 1])]  # in the table's order, which no type of the keys changes
        is_thinned = (targets[order[places + 1]] != 1) & (np.arange(len(places)) % (len(places) // _MOST_PAIRS + 1) > 0)
        places = places[~is_thinned]
        return cls(order[places], order[places + 1], targets[order[places + 1]])

    def steps(self, values: np.ndarray) -> np.ndarray:
        return values[self.later] - values[self.earlier]

    def relevance(self, change: np.ndarray) -> float | None:
        """How far outliers follow a change of this size. None without enough labels to tell."""
        known = ~np.isnan(self.targets) & ~np.isnan(change)
        if min(np.sum(self.targets[known] == side) for side in (0, 1)) < _LEAST_OUTLIERS:
            return None
        return float(abs(np.corrcoef(change[known], self.targets[known])[0, 1])) if np.ptp(change[known]) else 0.0


def numbers_to_follow(sample: Sample, schema: Schema, pairs: Pairs, most: int) -> list[Quantity]:
    """Those whose changes go with outliers or, without labels, those that an entity's other rows foretell best."""
    ranked = {}
    for column in schema.features:
        if column.kind != "number":
            continue
        found = _scaled(Quantity(column.name, None, 0.0, 1.0), sample, pairs)
        if found is None:
            continue
        quantity, values = found
        steps = pairs.steps(values)
        relevance = pairs.relevance(np.abs(steps).clip(max=10))
        if relevance is not None:
            relevance = max(relevance, pairs.relevance(steps.clip(-10, 10)) or 0)
        ranked[quantity] = _spread(values) if relevance is None else relevance
    return sorted(ranked, key=lambda quantity: (-ranked[quantity], quantity.column))[:most]


def ratios_to_follow(sample: Sample, numbers: list[Quantity], pairs: Pairs, most: int) -> list[Quantity]:
    """Ratios that are steadier than their columns, as a unit price is. The larger column is divided by the smaller."""
    positive = sorted((each for each in numbers if not each.origin), key=lambda each: -each.unscaled(np.zeros(1))[0])
    ranked = {}
    for larger, smaller in combinations(positive, 2):
        if found := _scaled(Quantity(larger.column, smaller.column, 0.0, 1.0), sample, pairs):
            ratio, _ = found
            ranked[ratio] = ratio.spread / min(larger.spread, smaller.spread)
    steady = [ratio for ratio in ranked if ranked[ratio] < _RATIO_GAIN and not ratio.origin]
    return sorted(steady, key=ranked.__getitem__)[:most]


def levels_to_follow(sample: Sample, schema: Schema, pairs: Pairs, most: int) -> list[str]:
    """Categories that an entity mostly keeps to, such as a card's country."""
    ranked = {}
    for column in schema.features if len(pairs.later) >= _LEAST_PAIRS else ():
        if column.kind == "category":
            changed = pairs.steps(cast(Levels, sample.rows.values[column.name]).codes) != 0
            if _LEVEL_CHANGES[0] <= changed.mean() <= _LEVEL_CHANGES[1]:
                relevance = pairs.relevance(changed.astype(float))
                ranked[column.name] = -changed.mean() if relevance is None else relevance
    return sorted(ranked, key=lambda name: (-ranked[name], name))[:most]


def _scaled(quantity: Quantity, sample: Sample, pairs: Pairs) -> tuple[Quantity, np.ndarray] | None:
    """The quantity with a scale that suits it, and the sample's values on it. None if it is not worth following."""
    numbers: Events = {number_name(name): cast(np.ndarray, sample.rows.values[name]) for name in quantity.columns}
    values = quantity.values(numbers)
    present = np.sort(values[np.isfinite(values)])
    if np.count_nonzero(np.diff(present)) < _LEAST_VALUES:
        return None
    median = float(np.median(present))
    positive = present[present > 0]
    if present[len(present) // 100] >= 0 and len(positive):  # an amount: what counts is by how many times it changes
        quantity = _most_gaussian(quantity, values, positive, pairs)
    else:
        quantity = replace(quantity, origin=median or np.finfo(float).tiny, unit=3 * _spread(present))

    on_scale = quantity.scaled(values)
    steps = pairs.steps(on_scale)
    steps = steps[~np.isnan(steps)]
    spread = _spread(on_scale)
    if len(steps) >= _LEAST_PAIRS:
        if np.mean(steps != 0) < _LEAST_CHANGE:
            return None
        spread = _spread(steps[steps != 0]) / np.sqrt(2)  # a retried payment says nothing of how far others vary
    quantity = replace(quantity, centre=float(np.nanmedian(on_scale)), spread=float(spread))
    return quantity, quantity.scaled(values)


def _most_gaussian(quantity: Quantity, values: np.ndarray, positive: np.ndarray, pairs: Pairs) -> Quantity:
    """Between a logarithm and a straight line, the scale on which an entity's values are likeliest to be Gaussian.

    This is how Box and Cox choose a power. A few outliers must not decide, so the spread is a robust one.
    """
    smallest, median = np.quantile(positive, [0.01, 0.5])
    candidates = [replace(quantity, unit=float(unit)) for unit in np.geomspace(smallest / 2, 2 * median, _UNITS)]
    is_known = np.isfinite(pairs.steps(values))
    if is_known.sum() < _LEAST_PAIRS:
        return candidates[0]
    earlier = values[pairs.earlier[is_known]]
    later = values[pairs.later[is_known]]

    def log_likelihood(candidate: Quantity) -> float:
        steps = np.abs(candidate.scaled(later) - candidate.scaled(earlier))
        spread = np.sqrt(np.square(steps.clip(max=np.quantile(steps, 0.97))).mean()) or 1.0
        return -np.log(spread) - np.log(np.hypot(later, candidate.unit)).mean()

    return max(candidates, key=log_likelihood)


def _spread(values: np.ndarray) -> float:
    """The standard deviation of a Gaussian that has the same middle 80%, or else the same mean distance."""
    low, median, high = np.nanquantile(values, [0.1, 0.5, 0.9])
    return float((high - low) / 2.563 or np.nanmean(np.abs(values - median)) * 1.253 or 1.0)
