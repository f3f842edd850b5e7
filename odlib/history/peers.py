"""Comparing a row's numbers with those of its peers: the training rows that have its key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from odlib.errors import listing
from odlib.history import wording
from odlib.history.base import DerivedScale, EntityFeatures, Reason
from odlib.history.events import KEY, LABEL, OUTLIER, EventReader, Events, level_name, take
from odlib.history.quantities import Quantity
from odlib.history.shuffle import Bucket, Shuffled
from odlib.kernels.checks import check_array, check_that
from odlib.kernels.groups import find_keys, medians_and_spreads
from odlib.tables.classes import Classes
from odlib.tables.schema import Column, Rows, Schema
from odlib.workers import Workers

MOST_GROUPS = 1_000_000  # of each entity column; the largest are kept
_LEAST_ROWS = 3  # with fewer, a median tells no odd row from the others
_PRIOR_ROWS = 10  # a group's spread starts as the usual one, with the weight of so many rows
_MOST_OWN = 0.5  # of its variance. In a group that hardly varies, any small change would be an outlier
_SLACK = 3.0
_MAD = 1.4826  # a Gaussian's deviation, in median distances from its median


@dataclass(frozen=True)
class GroupNorms:
    """A quantity's median and spread in each group, on its scale. The last entry is the table's, for other rows.

    A row with no group is an ordinary case, so its z-score counts only beyond the `slack`.
    """

    quantity: Quantity
    usual_name: str  # of the derived column that shows the median
    medians: np.ndarray
    spreads: np.ndarray
    slack: np.ndarray


@dataclass(frozen=True)
class Groups:
    entity: str
    keys: np.ndarray  # hashes, in rising order
    norms: dict[str, GroupNorms]  # by the name of the derived column that holds the distance from the median

    def check(self) -> None:
        check_array(self.keys, np.int64, None)
        check_that((np.diff(self.keys, prepend=0) > 0).all(), "the keys of peer groups are out of order")
        for norms in self.norms.values():
            for array in norms.medians, norms.spreads, norms.slack:
                check_array(array, np.float32, len(self.keys) + 1)


@dataclass(frozen=True)
class PeerGroups(EntityFeatures):
    groups: tuple[Groups, ...]
    replaces_numbers: bool  # without labels, a value that is usual in its group is no outlier, however rare it is

    @property
    def entities(self) -> tuple[str, ...]:
        return tuple(groups.entity for groups in self.groups)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each for name, (_, norms) in self._by_name.items() for each in (name, norms.usual_name))

    @property
    def scales(self) -> dict[str, DerivedScale]:
        """Two columns with a steady ratio both tell the size of a row. A large order is less odd than a wrong price."""
        quantities = {name: norms.quantity for name, (_, norms) in self._by_name.items()}
        sizes = {column for each in quantities.values() if each.per for column in each.columns}
        weights = {name: 0.5 if each.name in sizes else 1.0 for name, each in quantities.items()}
        return {name: DerivedScale(3.0, empty=0.0, z_weight=weight) for name, weight in weights.items()}

    @property
    def replaced(self) -> tuple[str, ...]:
        return self._columns if self.replaces_numbers else ()

    @property
    def _by_name(self) -> dict[str, tuple[str, GroupNorms]]:
        return {name: (groups.entity, norms) for groups in self.groups for name, norms in groups.norms.items()}

    @property
    def _columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for _, norms in self._by_name.values() for name in norms.quantity.columns))

    def reader(self, schema: Schema, classes: Classes) -> EventReader:
        return EventReader(self.entities, tuple(cast(Column, schema.column(name)) for name in self._columns))

    def __call__(self, events: Events) -> dict[str, np.ndarray]:
        derived = {}
        for groups in self.groups:
            group = find_keys(events[level_name(groups.entity)], groups.keys)
            for name, norms in groups.norms.items():
                quantity = norms.quantity
                medians = norms.medians[group]
                distances = (quantity.scaled(quantity.values(events)) - medians) / norms.spreads[group]
                distances -= distances.clip(-norms.slack[group], norms.slack[group])
                with np.errstate(over="ignore"):
                    derived[name] = distances.astype(np.float32)
                    derived[norms.usual_name] = quantity.unscaled(medians.astype(np.float64)).astype(np.float32)
        return derived

    def reason(self, name: str, rows: Rows, typical: float) -> Reason:
        entity, norms = self._by_name[name]
        quantity = norms.quantity
        values = cast(np.ndarray, rows.values[quantity.column]).astype(np.float64)
        if quantity.per:
            with np.errstate(all="ignore"):
                values /= cast(np.ndarray, rows.values[quantity.per])

        def texts(numbers: np.ndarray) -> list[str]:
            return [wording.number(value, 5) if np.isfinite(value) else "none" for value in numbers.tolist()]

        usual = cast(np.ndarray, rows.values[norms.usual_name])
        return Reason(f"{quantity.name} against this {entity}'s usual", texts(values), texts(usual))

    def describe(self) -> list[str]:
        lines = ["Peer groups"]
        for groups in self.groups:
            compared = listing(norms.quantity.name for norms in groups.norms.values())
            lines.append(f"  {groups.entity!r}: {len(groups.keys):,} groups; compares {compared}")
        return lines


def measure_groups(
    workers: Workers, events: Shuffled, entity: str, quantities: Mapping[tuple[str, str], Quantity]
) -> Groups:
    """From all the rows of a table, apart from labelled outliers. The `quantities` are by their two derived names."""
    buckets = [bucket for bucket in events.buckets if bucket.entity == entity]
    handles = workers.map("Comparing", _measure_bucket, buckets, tuple(quantities.values()))
    found = [workers.result(handle) for handle in handles]
    keys = np.concatenate([keys for keys, _ in found])
    measured = np.concatenate([measured for _, measured in found], axis=2)

    norms = {}
    for ((name, usual_name), quantity), (rows, medians, distances) in zip(quantities.items(), measured, strict=True):
        own_share = _MOST_OWN * rows / (rows + _PRIOR_ROWS)
        spreads = np.sqrt(own_share * np.square(_MAD * distances) + 1 - own_share)
        # A row with no group is compared with the table, in which the groups' medians differ too.
        is_known = rows >= _LEAST_ROWS
        between = np.average(np.square(medians), weights=rows) if is_known.any() else 0.0
        table_spread = np.sqrt(1 + between)
        medians = np.append(np.where(is_known, medians, 0), 0)
        spreads = np.append(np.where(is_known, spreads, table_spread), table_spread)
        slack = np.append(~is_known, True) * _SLACK
        norms[name] = GroupNorms(quantity, usual_name, *(each.astype(np.float32) for each in (medians, spreads, slack)))
    return Groups(entity, keys, norms)


def _measure_bucket(bucket: Bucket, quantities: Sequence[Quantity]) -> tuple[np.ndarray, np.ndarray]:
    """The keys, and for each quantity what `medians_and_spreads` gives."""
    events = bucket.read()
    if LABEL in events:
        events = take(events, np.flatnonzero(events[LABEL] != OUTLIER))
    keys, sizes = np.unique(events[KEY], return_counts=True)
    bounds = np.append(0, sizes.cumsum())
    largest = np.sort(np.argsort(-sizes, kind="stable")[: MOST_GROUPS // bucket.count + 1])
    kept = largest[sizes[largest] >= _LEAST_ROWS]
    measured = [medians_and_spreads(bounds, each.scaled(each.values(events))) for each in quantities]
    return keys[kept], np.array(measured)[:, :, kept]
