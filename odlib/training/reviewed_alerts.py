"""Reviews that are only ids and labels. Their values come from the published alerts."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError
from odlib.labels.keys import id_hashes, published_batches
from odlib.labels.matching import find_rows
from odlib.labels.meanings import NORMAL_WORD
from odlib.labels.reading import LabelTable
from odlib.labels.store import CLASS, LabelStore
from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.model.outputs import VERDICT, workbook_name
from odlib.options import ReviewOptions
from odlib.readers.frames import Frame
from odlib.storage.nights import nights_of
from odlib.tables.names import plain
from odlib.training.learning import ReviewedRows, columns_of, read_reviewed

log = logging.getLogger(__name__)

_NIGHTS = 28  # the latest that have labels. Older ones are for retraining

LabelledAlerts = tuple[pa.RecordBatch, pa.Array]


def alerts_named(tables: Sequence[LabelTable], out: Location) -> Iterator[LabelledAlerts]:
    """The alerts that these tables label."""
    for given in (batch for table in tables for batch in table.batches()):
        matches = list(find_rows(given, out, ("alerts",), whole_rows=True))
        found = np.concatenate([given.hashes[:0], *(given.hashes[match.places] for match in matches)])
        if others := np.count_nonzero(~np.isin(given.hashes, found)):
            log.warning(
                "Left out %s labelled rows that are no alerts. `odlib label` keeps them for retraining.", others
            )
        yield from ((match.rows, given.labels.take(match.places)) for match in reversed(matches))


def alerts_recorded(store: LabelStore) -> Iterator[LabelledAlerts]:
    """The latest alerts with their recorded classes."""
    labelled = {date: table for date, table in nights_of(store.out / "alerts").items() if store.last_change(date)}
    for date, table in list(labelled.items())[-_NIGHTS:]:
        for rows in published_batches(table, more=None):
            classes = store.of_night(date).latest(id_hashes(rows), CLASS)
            yield rows, classes.fill_null(NORMAL_WORD) if store.is_complete(date) else classes


def with_recorded_meanings(options: ReviewOptions, store: LabelStore, model: FittedModel) -> ReviewOptions:
    """The recorded classes mean what they did when they were recorded."""
    known = set(map(plain, model.kinds.names))
    meanings = [meaning for meaning in store.meanings.values() if plain(meaning.name) not in known]
    normal = [meaning.name for meaning in meanings if not meaning.is_outlier]
    kinds = [meaning.name for meaning in meanings if meaning.is_outlier]
    return ReviewOptions.from_options(options, normal=(*options.normal, *normal), new_kind=(*options.new_kind, *kinds))


def read_alerts(
    alerts: Iterable[LabelledAlerts], model: FittedModel, options: ReviewOptions, out: Location
) -> ReviewedRows:
    """Alerts that an earlier version wrote are left out if they lack some of this one's columns."""
    frames = []
    columns: tuple[str, ...] = ()
    problem = f"No alert in {out} has a label. Check the ids, or record labels with `odlib label`."
    for rows, labels in alerts:
        table = pa.table([*rows.columns, labels], [*map(workbook_name, rows.schema.names), VERDICT])
        try:
            columns = columns_of(model, table.column_names, VERDICT, "A night's alerts table")
        except OdlibError as error:
            problem = str(error)
            log.warning("Left out %s alerts of an earlier version, which lack some of the model's columns.", len(rows))
            continue
        frames.append(Frame.from_pandas(table.to_pandas(), columns, None))
    if not frames:
        raise OdlibError(problem)
    return read_reviewed(frames, columns, model, options)
