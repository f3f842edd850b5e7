"""Adding labels to the store. Only those that change something are written."""

import datetime
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.history.keys import row_hashes
from odlib.labels.ages import whole_days
from odlib.labels.keys import SOURCE_NAMES, id_hashes, ids_repeat
from odlib.labels.matching import find_rows
from odlib.labels.meanings import Meaning
from odlib.labels.reading import GivenLabels, LabelTable
from odlib.labels.store import CLASS, LABEL_FIELDS, LEDGER, Delivery, LabelStore, table_of
from odlib.storage.journal import Swap
from odlib.storage.parquet import table_writer
from odlib.storage.staging import Staging
from odlib.tables.names import plain

Interpreter = Callable[[Sequence[str]], dict[str, Meaning]]
_EXAMPLES = 3


@dataclass
class Recording:
    """The deliveries of one run, which are prepared in a staging folder, and the account of them."""

    store: LabelStore
    staging: Staging
    source: str
    date: datetime.date
    # A source that is read each night may repeat itself. That must not undo a correction that came from elsewhere.
    is_nightly: bool = False
    counts: Counter[str] = field(default_factory=Counter)  # by label
    meanings: dict[str, Meaning] = field(default_factory=dict)
    changed: int = 0
    unmatched: int = 0
    unmatched_examples: list[str] = field(default_factory=list)
    nights: set[datetime.date] = field(default_factory=set)

    def add(self, tables: Sequence[LabelTable], interpret: Interpreter) -> None:
        for given in (batch for table in tables for batch in table.batches()):
            counts = {each["values"]: each["counts"] for each in given.labels.value_counts().to_pylist()}
            self.counts.update(counts)
            self.meanings |= interpret(sorted(counts.keys() - self.meanings.keys()))
            self._deliver(given)

    def close(self, files: Sequence[str], normal_through: datetime.date | None) -> None:
        """Note what was read, how its labels were taken, and up to which night the rest is normal."""
        is_later = normal_through is not None and not self.store.is_complete(normal_through)
        if self.store.staged or is_later or files:
            delivery = replace(
                self._next_delivery(),
                files=list(files),
                normal_through=str(normal_through) if is_later else None,
                meanings={plain(label): meaning for label, meaning in self.meanings.items()},
            )
            self.store = self.store.with_staged(delivery, self.staging.folder)

    def publish(self) -> None:
        """The list of deliveries comes last, so whatever it names is there."""
        if not self.store.staged:
            return
        paths: list[str] = []
        for delivery in self.store.deliveries[min(self.store.staged) - 1 :]:
            paths += map(delivery.path, delivery.nights)
            paths += [delivery.path(None)] if delivery.has_unmatched else []
        out = self.store.out
        if paths:
            self.staging.replace([Swap(self.staging.folder / path, out / path, is_table=False) for path in paths])
        (out / LEDGER).parent.create()
        self.staging.overwrite(out / LEDGER, self.store.as_json())
        self.store = replace(self.store, staged={})

    def last_mature_night(self, delay: datetime.timedelta | None, newest: datetime.date) -> datetime.date | None:
        """The last night whose labels are all in. `newest` is the last one that has been scored, or is about to be.

        Where old nights are replayed, today says nothing. So it is never past both the newest night less the delay,
        and the newest night that has a label. With no delay known, only the second counts.
        """
        if delay is None:
            return max(self.nights, default=None)
        days = whole_days(delay)
        return min(self.date - days, max([newest - days, *self.nights]))

    def describe(self) -> Iterator[str]:
        total = self.counts.total()
        nights = f"{len(self.nights):,} {'night' if len(self.nights) == 1 else 'nights'}"
        yield f"Labels: {total:,} read, {total - self.unmatched:,} matched in {nights}; {self.changed:,} new or changed"
        for label, meaning in self.meanings.items():
            yield f"  {label!r}: {'outlier' if meaning.is_outlier else 'normal'}, {self.counts[label]:,} rows"
        if self.unmatched:
            yield f"Warning: {self.unmatched_text}. They are kept for history, training and nights still to be scored."

    @property
    def unmatched_text(self) -> str:
        return f"{self.unmatched:,} labels match no published row, such as {', '.join(self.unmatched_examples)}"

    def _next_delivery(self) -> Delivery:
        recorded_on = max(self.date, datetime.date.today())  # a backfill may read labels of nights after its own
        return Delivery(len(self.store.deliveries) + 1, self.staging.run_id, str(recorded_on), self.source)

    def _deliver(self, given: GivenLabels) -> None:
        delivery = self._next_delivery()
        nights = []
        matched = [given.hashes[:0]]
        for night, of_night in groupby(find_rows(given, self.store.out, ("scores", "rejected")), lambda m: m.night):
            matches = list(of_night)
            rows = pa.concat_batches([match.rows for match in matches])
            places = np.concatenate([match.places for match in matches])
            matched.append(given.hashes[places])
            self.nights.add(night)
            source_hashes = row_hashes([rows[name] for name in SOURCE_NAMES])
            if self._write(delivery, str(night), rows, given.labels.take(places), id_hashes(rows), source_hashes):
                nights.append(str(night))

        unmatched = np.flatnonzero(~np.isin(given.hashes, np.concatenate(matched)))
        has_unmatched = len(unmatched) > 0 and self._keep_unmatched(delivery, given, unmatched)
        if nights or has_unmatched:
            delivery = replace(delivery, nights=sorted(nights), has_unmatched=has_unmatched)
            self.store = self.store.with_staged(delivery, self.staging.folder)

    def _keep_unmatched(self, delivery: Delivery, given: GivenLabels, places: np.ndarray) -> bool:
        self.unmatched += len(places)
        for place in places[: _EXAMPLES - len(self.unmatched_examples)]:
            self.unmatched_examples.append(repr(", ".join(str(ids[place].as_py()) for ids in given.ids.values())))
        if ids_repeat(self.store.out):  # they would be taken for those of other nights' rows
            return False
        latest_first = places[::-1]
        hashes, firsts = np.unique(given.hashes[latest_first], return_index=True)
        places = latest_first[firsts]
        rows = pa.record_batch(given.ids).take(places)
        return self._write(delivery, None, rows, given.labels.take(places), hashes, hashes)

    def _write(
        self,
        delivery: Delivery,
        night: str | None,
        rows: pa.RecordBatch,
        labels: pa.Array,
        hashes: np.ndarray,
        source_hashes: np.ndarray,
    ) -> bool:
        """Whether any of these labels is news."""
        codes = pc.index_in(labels, pa.array(list(self.meanings), pa.string()))
        classes = pa.array([meaning.name for meaning in self.meanings.values()], pa.string()).take(codes)
        outliers = pa.array([meaning.is_outlier for meaning in self.meanings.values()], pa.bool_()).take(codes)

        known = self.store.from_source(self.source) if self.is_nightly else self.store
        before = known.filed_under(night).latest(hashes, CLASS)
        news = np.flatnonzero(pc.not_equal(before, classes).fill_null(True))
        if not len(news):
            return False
        news = news[np.argsort(hashes[news])]  # which makes look-ups several times as quick
        numbers = np.full(len(labels), delivery.number)
        columns = [*rows.columns, labels, classes, outliers, *map(pa.array, (numbers, hashes, source_hashes))]
        with table_writer(self.staging, table_of(night), delivery.number, _schema(rows.schema)) as write:
            write([column.take(news) for column in columns])
        self.changed += len(news)
        return True


def _schema(keys: pa.Schema) -> pa.Schema:
    renamed = [each.with_name(f"input_{each.name}") if each.name in LABEL_FIELDS.names else each for each in keys]
    return pa.schema([*renamed, *LABEL_FIELDS])
