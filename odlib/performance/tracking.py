"""Keeping the `performance` table in step with the published nights and the recorded labels."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa

from odlib.errors import OdlibError, Unavailable
from odlib.labels.store import LabelStore
from odlib.locations import Location
from odlib.performance.falls import Fall, find_falls, new_fall
from odlib.performance.measuring import PERFORMANCE, Performance, measure
from odlib.storage import versions
from odlib.storage.journal import Swap
from odlib.storage.nights import PERFORMANCE_TABLE, Results, read_rows, single_files
from odlib.storage.parquet import table_writer
from odlib.storage.staging import Staging

FOLLOWED_NIGHTS = 366  # the latest, which are plotted and searched for falls
_PROMISED = ("precision", "recall", "average_precision")


@dataclass(frozen=True)
class Tracking:
    nights: dict[datetime.date, Performance]  # oldest first
    measured: tuple[datetime.date, ...]  # by this run
    falls: dict[datetime.date, Fall | None]
    new_fall: Fall | None

    @property
    def standing_fall(self) -> Fall | None:
        """That of the latest night that can be judged."""
        return next(reversed(self.falls.values()), None)


def track(store: LabelStore, model: Location, staging: Staging, tonight: datetime.date | None = None) -> Tracking:
    """Measure each night whose scores or labels have changed since it was measured.

    A file's name holds the run and the delivery that it was measured on. So what a dead run left undone is done here.
    """
    if not store.deliveries:
        return Tracking({}, (), {}, None)
    runs = single_files(store.out / "runs")
    stored = single_files(store.out / PERFORMANCE_TABLE)
    followed = {date: stored[date] for date in list(runs)[-FOLLOWED_NIGHTS:] if date in stored}
    before = {date: Performance(**row) for date, row in read_rows(followed, PERFORMANCE.names).items()}

    due = {}
    for date, file in runs.items():
        delivery = store.last_change(date)
        name = f"part-{delivery:05}-{file.name.rpartition('-')[2]}"
        is_current = date in stored and stored[date].name == name
        if not is_current and (delivery or date in stored or (date == tonight and store.of_night(date).files)):
            due[date] = file

    promises = cache(lambda version: promise_of(model, version))
    measured = {}
    for date, run in read_rows(due, ["run_id", "model_version"]).items():
        night = measure(
            Results(store.out, date), **run, labels=store.of_night(date), rest_normal=store.is_complete(date)
        )
        if night.rows_labelled or date in stored or store.last_change(date):
            measured[date] = replace(night, **promises(night.model_version))
    _publish(measured, store, staging)

    nights = dict(sorted((before | measured).items()))
    falls = find_falls(nights)
    return Tracking(nights, tuple(measured), falls, new_fall(find_falls(before), falls))


def promise_of(model: Location, version: str) -> dict[str, Any]:
    """The held-out quality of a version, if it is still in the model's folder."""
    folder = versions.model_folder(model)
    try:
        quality = versions.read_plain_parts(folder / version)["quality"].fields
    except Unavailable:
        raise
    except OdlibError:
        return {}
    return {f"promised_{name}": quality[name] for name in _PROMISED if not math.isnan(quality[name])}


def _publish(nights: Mapping[datetime.date, Performance], store: LabelStore, staging: Staging) -> None:
    swaps = []
    for date, night in nights.items():
        table = f"{PERFORMANCE_TABLE}/run_date={date}"
        with table_writer(replace(staging, run_id=night.run_id), table, store.last_change(date), PERFORMANCE) as write:
            write(pa.RecordBatch.from_pylist([vars(night)], PERFORMANCE).columns)
        swaps.append(Swap(staging.folder / table, store.out / table))
    if swaps:
        staging.replace(swaps)
