"""The labels that are recorded in a folder of results.

Each delivery adds files and changes none, so the labels can be read as they stood after any delivery.
"""

import datetime
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError
from odlib.history.events import UNKNOWN
from odlib.labels.keys import BATCH_ROWS, places_among
from odlib.labels.meanings import Meaning
from odlib.locations import Location
from odlib.storage.nights import LABELS, UNMATCHED_LABELS

LEDGER = f"{LABELS}/_deliveries.json"  # readers of the table skip a name that starts with an underscore
LABEL, CLASS, IS_OUTLIER, ID_HASH, SOURCE_HASH = "label", "label_class", "label_is_outlier", "id_hash", "source_hash"
LABEL_FIELDS = pa.schema(
    {
        LABEL: pa.string(),
        CLASS: pa.string(),
        IS_OUTLIER: pa.bool_(),
        "label_delivery": pa.int64(),
        ID_HASH: pa.int64(),
        SOURCE_HASH: pa.int64(),
    }
)


@dataclass(frozen=True)
class Delivery:
    """Labels that were recorded together. Dates are ISO text, which sorts as they do."""

    number: int  # from 1
    run_id: str
    date: str  # on which they were recorded
    source: str
    files: list[str] = field(default_factory=list)  # that were read, each with its size and stamp
    nights: list[str] = field(default_factory=list)  # whose rows they are of
    has_unmatched: bool = False
    normal_through: str | None = None  # with --rest-normal, the last night whose other rows are normal
    meanings: dict[str, Meaning] = field(default_factory=dict)  # by the label's plain form

    def path(self, night: str | None) -> str:
        """Of the file for a night, or for the labels that matched none."""
        return f"{table_of(night)}/part-{self.number:05}-{self.run_id}.parquet"


def table_of(night: str | None) -> str:
    return f"{LABELS}/run_date={night}" if night else UNMATCHED_LABELS


@dataclass(frozen=True)
class Labels:
    """Some files of labels, oldest first. They are read in batches at each look-up, so none is held in memory."""

    files: tuple[Location, ...] = ()

    def outliers(self, hashes: np.ndarray) -> np.ndarray:
        """For each row's id hash, OUTLIER, NORMAL or UNKNOWN."""
        return self.latest(hashes, IS_OUTLIER).cast(pa.int8()).fill_null(UNKNOWN).to_numpy()

    def latest(self, hashes: np.ndarray, column: str, by: str = ID_HASH) -> pa.Array:
        """For each hash, a column of its latest label, or null."""
        kind = LABEL_FIELDS.field(column).type
        if not self.files:
            return pa.nulls(len(hashes), kind)
        distinct, place_of_row = np.unique(hashes, return_inverse=True)
        values = [pa.nulls(1, kind)]
        value_count = 1
        latest = np.zeros(len(distinct), np.intp)  # a position in the joined values
        for batch in self._batches([by, column]):
            is_found, places = places_among(distinct, batch[by].to_numpy())
            latest[places] = value_count + np.arange(len(places))
            values.append(batch[column].filter(is_found))
            value_count += len(places)
        return pa.concat_arrays(values).take(latest[place_of_row])

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        for file in self.files:
            try:
                with file.open() as stream:
                    parquet = pq.ParquetFile(stream, pre_buffer=False)
                    yield from parquet.iter_batches(BATCH_ROWS, columns=columns, use_threads=False)
            except FileNotFoundError:
                continue  # the user has cleared out old nights
            except pa.ArrowInvalid as error:
                raise OdlibError(f"{file} is damaged ({error}). Remove it, and record its labels again.") from None


@dataclass(frozen=True)
class LabelStore:
    out: Location
    deliveries: tuple[Delivery, ...] = ()
    staged: dict[int, Location] = field(default_factory=dict)  # by number, the folder of a delivery not yet published

    @classmethod
    def open(cls, out: Location) -> LabelStore:
        ledger = out / LEDGER
        if not ledger.exists():
            return cls(out)
        content = ledger.read()
        try:
            return cls(out, tuple(Delivery(**entry) for entry in json.loads(content)))
        except (ValueError, TypeError) as error:
            raise OdlibError(f"{ledger} is damaged ({error}). Restore it, or record the labels anew.") from None

    def as_json(self) -> bytes:
        lines = ",\n".join(json.dumps(asdict(delivery)) for delivery in self.deliveries)
        return f"[\n{lines}\n]\n".encode()

    def with_staged(self, delivery: Delivery, folder: Location) -> LabelStore:
        return LabelStore(self.out, (*self.deliveries, delivery), self.staged | {delivery.number: folder})

    def first(self, count: int) -> LabelStore:
        return replace(self, deliveries=self.deliveries[:count])

    def from_source(self, source: str) -> LabelStore:
        return replace(self, deliveries=tuple(each for each in self.deliveries if each.source == source))

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {label: Meaning(*meaning) for each in self.deliveries for label, meaning in each.meanings.items()}

    @property
    def normal_through(self) -> datetime.date | None:
        dates = [each.normal_through for each in self.deliveries if each.normal_through]
        return datetime.date.fromisoformat(max(dates)) if dates else None

    def is_complete(self, night: datetime.date) -> bool:
        """Whether the night's rows that have no label are normal."""
        last = self.normal_through
        return last is not None and night <= last

    def last_change(self, night: datetime.date) -> int:
        """The number of the last delivery that labelled rows of this night or completed it, or 0."""
        name = str(night)
        labelling = [each.number for each in self.deliveries if name in each.nights]
        completing = [each.number for each in self.deliveries if name <= (each.normal_through or "")]
        return max([0, *labelling, *completing[:1]])

    def of_night(self, night: datetime.date) -> Labels:
        """With those that were recorded before it was published."""
        return self._labels(str(night).__eq__, unmatched_since=night)

    def since(self, first: datetime.date) -> Labels:
        """Those of any row from this date on, whether or not it was scored."""
        return self._labels(str(first).__le__, unmatched_since=first)

    def filed_under(self, night: str | None) -> Labels:
        return self._labels(lambda name: name == night, unmatched_since=None if night else datetime.date.min)

    def _labels(self, is_wanted: Callable[[str], bool], unmatched_since: datetime.date | None) -> Labels:
        """No label is known before its row happened, so older deliveries need no reading."""
        files = []
        for delivery in self.deliveries:
            nights: list[str | None] = [night for night in delivery.nights if is_wanted(night)]
            if delivery.has_unmatched and unmatched_since and delivery.date >= str(unmatched_since):
                nights.append(None)
            folder = self.staged.get(delivery.number, self.out)
            files += [folder / delivery.path(night) for night in nights]
        return Labels(tuple(files))
