"""The stage of training that derives columns from the other rows of each row's entities."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from odlib.errors import OdlibError
from odlib.history.blobs import spill_folder
from odlib.history.derived import DerivedColumns
from odlib.history.events import EventReader, level_name, number_name
from odlib.history.files import Destination
from odlib.history.keys import hash_keys
from odlib.history.lookback import Lookback
from odlib.history.peers import PeerGroups, measure_groups
from odlib.history.quantities import Quantity
from odlib.history.shuffle import deal
from odlib.model.outputs import derived_names
from odlib.options import TableOptions
from odlib.storage.staging import Staging
from odlib.tables.batches import Part, Table, batch_rows
from odlib.tables.cells import Levels
from odlib.tables.names import require
from odlib.tables.schema import Column, Rows
from odlib.training.entity_columns import Pairs, numbers_to_follow, ratios_to_follow
from odlib.training.entity_windows import plausible_times
from odlib.training.past_features import choose_past
from odlib.training.sampling import Sample
from odlib.training.survey import TrainingSetup
from odlib.training.time_column import named_time
from odlib.workers import Handle, Workers

_COMPARED, _RATIOS = 20, 3  # the most numbers and ratios that are compared with a group's

ByNames = dict[tuple[str, str], Quantity]


@dataclass(frozen=True)
class EntityStage:
    """Each method gives the sample with its derived columns, and the setup with what derives them."""

    workers: Workers
    staging: Staging | None  # without one, all stays in memory
    table: Table
    sample: Handle
    setup: TrainingSetup
    options: TableOptions

    def compare_with_peers(self) -> tuple[Handle, TrainingSetup]:
        schema = self.setup.schema
        by_entity = self._fetch(_choose_comparisons, self.sample, self.setup)
        names = {name for compared in by_entity.values() for each in compared.values() for name in each.columns}
        numbers = tuple(column for column in schema.features if column.name in names)
        label = self.options.label and schema.label
        reader = EventReader(tuple(by_entity), numbers, label=label, classes=self.setup.classes)
        events = deal(self.workers, reader, self.table.parts, spill_folder(self.staging))
        groups = tuple(measure_groups(self.workers, events, entity, each) for entity, each in by_entity.items())
        peers = PeerGroups(groups, replaces_numbers=label is None)
        return self.workers.call(_with_peers, self.sample, peers), replace(self.setup, entities=peers)

    def look_back(self, history: Table | None) -> tuple[Handle, TrainingSetup]:
        schema = self.setup.schema
        options = self.options
        time = cast(Column, named_time(schema, options))
        history_start = np.inf
        if history is not None:
            require((time.name, *schema.entities), history.names(implied=True), "The history")
            starts = self.workers.map("Surveying", _first_time, history.parts, time)
            history_start = min(map(self.workers.result, starts), default=np.inf)
        past, warnings = self._fetch(choose_past, self.sample, self.setup, options, history_start)

        lookback = Lookback(self.workers, self.staging, past, past.reader(schema, self.setup.classes))
        positions, end = self._fetch(_positions_and_end, self.sample, time.name)
        # The next rows will look back as far as this. The model keeps it for them.
        since = end - past.reach
        own = lookback.deal(self.table.parts, "the table", wanted=positions)
        earlier, kept = [], []
        if history:
            given = lookback.deal(history.parts, "the history")
            earlier.append(lookback.record(given, own.first - past.reach))
            kept.append(lookback.record(given, since, "history/given"))
        derived = lookback.derive(own, earlier, Destination(self.staging, "history/own", since))

        warnings = [*self.setup.warnings, *warnings]
        setup = replace(self.setup, entities=past, history=(*kept, derived.recorded), warnings=tuple(warnings))
        return self.workers.call(_with_past, self.sample, derived.columns), setup

    def _fetch(self, *call: Any) -> Any:
        return self.workers.result(self.workers.call(*call))


def _choose_comparisons(sample: Sample, setup: TrainingSetup) -> dict[str, ByNames]:
    schema = setup.schema
    chosen = []
    for entity in schema.entities:
        unlabelled = np.full(len(sample.y), np.nan)  # no rows are held out yet, so no label may choose
        pairs = Pairs.find(cast(Levels, sample.columns[entity]), np.zeros(len(sample.y)), unlabelled)
        numbers = numbers_to_follow(sample, schema, pairs, _COMPARED)
        if not numbers:
            raise OdlibError(
                f"No number varies among the rows of a {entity!r}, so there is nothing to compare with its group. "
                "Add --time to follow its rows over time, or leave out --entity."
            )
        chosen += [(entity, each) for each in [*numbers, *ratios_to_follow(sample, numbers, pairs, _RATIOS)]]
    distances = derived_names([f"{entity}_{quantity.name}_z_score" for entity, quantity in chosen], schema)
    medians = derived_names([f"{entity}_{quantity.name}_median" for entity, quantity in chosen], schema)
    by_entity: dict[str, ByNames] = {}
    for (entity, quantity), distance, median in zip(chosen, distances, medians, strict=True):
        by_entity.setdefault(entity, {})[distance, median] = quantity
    return by_entity


def _with_peers(sample: Sample, peers: PeerGroups) -> Sample:
    events = {}
    for name, values in sample.columns.items():
        if name in peers.entities:
            events[level_name(name)] = hash_keys(cast(Levels, values).text())
        elif isinstance(values, np.ndarray):
            events[number_name(name)] = values.astype(np.float32)
    return _with_columns(sample, peers(events))


def _first_time(part: Part, time: Column) -> float:
    times = (np.asarray(time.read(batch)[0], np.float64) for batch in part.batches((time.name,), batch_rows(1)))
    return min((float(np.nanmin(each, initial=np.inf)) for each in times), default=np.inf)


def _positions_and_end(sample: Sample, time: str) -> tuple[np.ndarray, float]:
    """The end is a time near the last, which a few wrong dates do not move."""
    return sample.positions, float(np.quantile(plausible_times(cast(np.ndarray, sample.columns[time])), 0.99))


def _with_past(sample: Sample, columns: DerivedColumns) -> Sample:
    return _with_columns(sample, columns.read(0, len(sample.y)))


def _with_columns(sample: Sample, derived: dict[str, np.ndarray]) -> Sample:
    return replace(sample, rows=Rows(sample.rows.size, {**sample.rows.values, **derived}))
