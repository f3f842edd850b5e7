"""Reading a table of ids and labels."""

import contextlib
import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.errors import NoInput, OdlibError, listing
from odlib.history.keys import hash_keys, row_hashes
from odlib.kernels.hashing import NO_KEY
from odlib.labels.keys import BATCH_ROWS, SOURCE_NAMES
from odlib.labels.meanings import is_decided
from odlib.locations import Location
from odlib.model.fitted import FittedModel
from odlib.model.outputs import VERDICT, output_name
from odlib.options import ReadOptions
from odlib.readers.files import ANY_DATE, list_files
from odlib.readers.input_file import InputFile
from odlib.readers.partitions import Plan
from odlib.readers.planning import open_files
from odlib.storage.nights import Results
from odlib.tables.batches import Batch
from odlib.tables.cells import Cells, as_arrow, as_text, is_instant, read_labels, read_timestamps
from odlib.tables.classes import Classes
from odlib.tables.names import plain, positions
from odlib.tables.schema import Column
from odlib.tables.time_text import DAY
from odlib.tables.zones import NO_ZONE

RUN_DATE = "run_date"


@dataclass(frozen=True)
class GivenLabels:
    """A batch of rows that have a label."""

    ids: dict[str, pa.Array]  # as text, under their names in the results
    hashes: np.ndarray
    nights: np.ndarray  # as dates, NaT where the table names none
    labels: pa.Array


@dataclass(frozen=True)
class LabelLayout:
    """What a table of labels is expected to hold."""

    ids: dict[str, str]  # by its name in the results, each id's name in the input
    trained_label: str | None
    classes: Classes = Classes()  # noqa: RUF009
    times: frozenset[str] = frozenset()  # the ids that are timestamps

    @classmethod
    def of_model(cls, model: FittedModel, out: Location) -> LabelLayout:
        published = Results(out, datetime.date.min).earlier_schema("scores")
        schema = model.schema
        ids = {output_name(name, schema): name for name in schema.ids}
        times = frozenset(each.name for each in published or () if is_instant(each.type))
        return cls(ids, schema.label, model.classes, times)


@dataclass(frozen=True)
class LabelTable:
    plan: Plan
    layout: LabelLayout
    ids: dict[str, str]  # by its name in the results, each identifying column's name here
    label: str
    source: str
    date_format: str | None

    @classmethod
    def open(
        cls, files: Sequence[InputFile], spool: Location, layout: LabelLayout, options: ReadOptions, label: str | None
    ) -> list[LabelTable]:
        """A table for each file that has rows, since workbooks and lists may lie in one folder."""
        expected = tuple(layout.ids.values()) or SOURCE_NAMES
        tables = []
        for number, file in enumerate(files):
            plan = Plan.from_segments(open_files([(number, file)], spool, options, expected), workers=1)
            if plan.rows:
                present = plan.names(implied=True)
                ids = _id_columns(layout, present, str(file))
                found = _label_column(present, ids, label, layout.trained_label, str(file))
                tables.append(cls(plan, layout, ids, found, str(file), options.date_format))
        return tables

    def batches(self) -> Iterator[GivenLabels]:
        names = (*self.ids.values(), self.label, RUN_DATE)
        for part in self.plan.parts:
            for batch in part.batches(names, BATCH_ROWS):
                given = self._labelled_rows(batch)
                if len(given.hashes):
                    yield given

    def _labelled_rows(self, batch: Batch) -> GivenLabels:
        if batch.broken is not None and (lines := batch.broken.drop_null().to_pylist()):
            raise OdlibError(f"In {self.source}, the line {lines[0][:80]!r} does not fit the header. Mend it.")
        labels = read_labels(batch.column(self.label))
        rows = np.flatnonzero(is_decided(labels, self.layout.classes))
        ids = {name: self._as_published(name, batch.column(here).take(rows)) for name, here in self.ids.items()}
        lacks_id = np.logical_and.reduce([hash_keys(cells) == NO_KEY for cells in ids.values()])
        if lacks_id.any():
            first = batch.source_row[rows[lacks_id][0]] + 1  # type: ignore[index]
            raise OdlibError(f"In {self.source}, row {first} has a label but no {listing(ids)}. Mend or remove it.")
        return GivenLabels(
            ids={name: as_text(cells) for name, cells in ids.items()},
            hashes=row_hashes(list(ids.values())),
            nights=self._nights(batch.column(RUN_DATE).take(rows)),
            labels=labels[rows].text().cast(pa.string()),
        )

    def _as_published(self, name: str, cells: Cells) -> Cells:
        """A time has many spellings, so it is hashed by its value."""
        return as_instants(cells, self.date_format) if name in self.layout.times else cells

    def _nights(self, cells: Cells) -> np.ndarray:
        try:
            seconds, unreadable = Column(RUN_DATE, "timestamp", date_format=self.date_format, zone=NO_ZONE).parse(
                cells, None
            )
        except OdlibError as error:
            raise OdlibError(f"In the {RUN_DATE} of {self.source}, {error}.") from None
        if unreadable is not None:
            text = as_text(cells).filter(unreadable)[0].as_py()
            raise OdlibError(f"In {self.source}, {text!r} is no {RUN_DATE}. Write YYYY-MM-DD, or give --date-format.")
        return np.floor(seconds / DAY).astype("datetime64[D]")


def as_instants(cells: Cells, date_format: str | None = None) -> pa.Array:
    """Microseconds since 1970."""
    seconds, _ = read_timestamps(cells, date_format)
    return as_arrow(np.round(seconds * 1e6)).cast(pa.int64())


def _id_columns(layout: LabelLayout, present: tuple[str, ...], place: str) -> dict[str, str]:
    found = positions((*layout.ids, *layout.ids.values(), *SOURCE_NAMES), present)
    ids = {name: name if name in found else in_input for name, in_input in layout.ids.items()}
    if ids and all(name in found for name in ids.values()):
        return ids
    if all(name in found for name in SOURCE_NAMES):
        return {name: name for name in SOURCE_NAMES}
    wanted = listing(layout.ids.values()) if ids else f"{listing(SOURCE_NAMES)}, since the model has no --id"
    raise OdlibError(f"{place} must name each row by {wanted}. Its columns are {listing(present)}.")


def label_column(present: tuple[str, ...], given: str | None, trained: str | None) -> str | None:
    """A job file names training's label for every command, so a workbook's verdict stands in for it."""
    candidates = (given, VERDICT) if given else (VERDICT, trained, "label")
    return next((name for name in candidates if name and positions((name,), present)), None)


def _label_column(
    present: tuple[str, ...], ids: dict[str, str], given: str | None, trained: str | None, place: str
) -> str:
    if found := label_column(present, given, trained):
        return found
    taken = set(map(plain, (*ids.values(), *SOURCE_NAMES, RUN_DATE)))
    others = [name for name in present if plain(name) not in taken]
    if len(others) == 1 and (given is None or plain(given) == plain(trained or "")):
        return others[0]
    raise OdlibError(
        f"{place} has no column {given or trained or VERDICT!r}. Add the labels under that name, or name theirs "
        f"by --label. Its columns are {listing(present)}."
    )


def files_until(source: str, date: datetime.date) -> list[InputFile]:
    """The files of a job's `labels`. With {date}, those of this date and of all before it.

    A file without even a header is what a failed export leaves. It must not pass for a day with no outliers.
    """
    if "{date}" not in source:
        files = list_files(source, date)
    else:
        files = []
        with contextlib.suppress(NoInput):
            every_date = list_files(source.replace("{date}", ANY_DATE), date, quiet=True)
            files = [file for file in every_date if date_of(file, source) <= str(date)]
    files = [file for file in files if file.size]
    if not files:
        raise NoInput(f"There are no files of labels in {source} up to {date}. Check the path.")
    return files


def date_of(file: InputFile, source: str) -> str:
    """What stands for the source's {date} in a file's path."""
    before_date = Location.from_url(source).path.partition("{date}")[0]
    fixed_start = re.split(r"[*?\[]", before_date)[0]
    return re.findall(ANY_DATE, file.location.path.removeprefix(fixed_start))[0]


def file_stamp(file: InputFile) -> str:
    return f"{file} {file.size} {file.stamp}"
