"""Finding the published rows that labels are of."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, listing
from odlib.history.keys import row_hashes
from odlib.labels.keys import BATCH_ROWS, ids_repeat, places_among, published_batches
from odlib.labels.reading import RUN_DATE, GivenLabels, as_instants
from odlib.locations import Location
from odlib.storage.nights import Results, nights_of
from odlib.tables.cells import is_instant


@dataclass(frozen=True)
class Match:
    night: datetime.date
    rows: pa.RecordBatch  # as published
    places: np.ndarray  # of each row's label, among the given ones


def find_rows(given: GivenLabels, out: Location, tables: tuple[str, ...], whole_rows: bool = False) -> Iterator[Match]:
    """The rows of these tables that the labels name, newest night first. Of several labels, a row takes the last.

    A label that names no night holds for every row with its id. The search ends at a night with none, if all are found.
    """
    is_undated = np.isnat(given.nights)
    if is_undated.any() and ids_repeat(out):
        raise OdlibError(
            f"The same {listing(given.ids)} come on every night, so they do not say which row a label is of. "
            f"Add the column {RUN_DATE}, or train with an --id that does not repeat."
        )
    unfound = np.unique(given.hashes[is_undated])
    named_nights = set(np.unique(given.nights[~is_undated]).tolist())
    is_searching = bool(len(unfound))
    for night in reversed(nights_of(out / "scores")):
        if not (is_searching or night in named_nights):
            continue
        latest_first = np.flatnonzero(is_undated | (given.nights == np.datetime64(night)))[::-1]
        distinct, firsts = np.unique(given.hashes[latest_first], return_index=True)
        has_match = False
        for table in tables:
            for rows in published_batches(Results(out, night).table(table), None if whole_rows else (), BATCH_ROWS):
                if not set(given.ids) <= set(rows.schema.names):  # a model with other ids scored that night
                    break
                is_found, places = places_among(distinct, _hashes(rows, tuple(given.ids)))
                if len(places):
                    has_match = True
                    unfound = unfound[~np.isin(unfound, distinct[places])]
                    yield Match(night, rows.filter(is_found), latest_first[firsts[places]])
        is_searching = is_searching and (has_match or bool(len(unfound)))


def _hashes(rows: pa.RecordBatch, names: tuple[str, ...]) -> np.ndarray:
    return row_hashes([as_instants(rows[name]) if is_instant(rows[name].type) else rows[name] for name in names])
