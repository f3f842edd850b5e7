"""The folder of results, and publishing a night into it."""

import contextlib
import datetime
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError, Unavailable, is_passing, listing
from odlib.locations import Location
from odlib.retries import retrying
from odlib.storage.journal import Swap, is_our_page, is_part, parts_of
from odlib.storage.staging import FOLDER, Staging, leaving_no_empty_folders, staging_folder

log = logging.getLogger(__name__)

TABLES = ("scores", "rejected", "alerts", "drift", "runs")  # `runs` is last: its row says that the night is whole
HISTORY, GIVEN_HISTORY = "history", "given_history"  # only for a model that looks back on entities
_KEPT_IF_REFUSED = ("rejected", "drift", "runs")
_ALL_TABLES = (HISTORY, GIVEN_HISTORY, *TABLES)
REPORT, WORKBOOK = "report.html", "alerts.xlsx"  # in a staging folder
LABELS, UNMATCHED_LABELS, PERFORMANCE_TABLE = "labels", "unmatched_labels", "performance"
OVERVIEW = "reports/index.html"
# In the footer of a night's `runs`, whose columns stay those of format 1: how many deliveries of labels the run saw.
DELIVERIES = "label_deliveries"


@dataclass(frozen=True)
class Results:
    folder: Location
    date: datetime.date

    def table(self, name: str) -> Location:
        return self.folder / name / f"run_date={self.date}"

    @property
    def report(self) -> Location:
        return self.folder / "reports" / f"{self.date}.html"

    @property
    def workbook(self) -> Location:
        return self.folder / "reports" / f"{self.date}.xlsx"

    @property
    def overview(self) -> Location:
        return self.folder / OVERVIEW

    @property
    def replaced(self) -> Location:
        """Where the alerts of the night's earlier runs are kept."""
        return self.folder / "replaced" / str(self.date)

    @property
    def refused(self) -> Location:
        """Where the evidence about a refused night is left."""
        return self.folder / "refused" / str(self.date)

    @property
    def examples(self) -> list[str]:
        """A path of each form that is written, relative to the folder."""
        part = "part-00000-000000000000.parquet"
        tables = [f"{name}/run_date={self.date}/{part}" for name in (*_ALL_TABLES, LABELS, PERFORMANCE_TABLE)]
        pages = [f"reports/{self.date}.html", f"reports/{self.date}.xlsx"]
        return [*tables, f"{UNMATCHED_LABELS}/{part}", *pages, f"refused/{self.date}", f"replaced/{self.date}", FOLDER]

    @contextlib.contextmanager
    def staging(self, looks_back: bool) -> Iterator[Staging]:
        """Nights that look back on each other take turns."""
        turn = staging_folder(self.folder, HISTORY) if looks_back else contextlib.nullcontext()
        with turn, staging_folder(self.folder, str(self.date)) as staging:
            yield staging

    def nights(self, name: str) -> dict[datetime.date, Location]:
        return nights_of(self.folder / name)

    @retrying
    def earlier_schema(self, name: str) -> pa.Schema | None:
        """A table's schema on the latest other night."""
        for date, night in reversed(self.nights(name).items()):
            if date != self.date:
                for file in parts_of(night):
                    try:
                        with file.open() as stream:
                            return pq.read_schema(stream)
                    except FileNotFoundError:  # that night is being replaced
                        break
        return None

    def last_run(self) -> dict[str, Any] | None:
        """The night's row in `runs`, with its DELIVERIES."""
        try:
            (file,) = parts_of(self.table("runs"))
            parquet = pq.ParquetFile(pa.BufferReader(file.read()))
            (row,) = parquet.read(use_threads=False).to_pylist()
        except Unavailable:  # the night may well be there
            raise
        except ValueError, FileNotFoundError:
            return None
        footer = parquet.schema_arrow.metadata or {}
        return row | {DELIVERIES: int(footer.get(DELIVERIES.encode(), 0))}

    def published(self) -> dict[str, Any] | None:
        """The `last_run`, if the files of that run are in every table."""
        row = self.last_run()
        if row is None:
            return None
        for name in TABLES:
            if not any(row["run_id"] in part.name for part in parts_of(self.table(name))):
                return None
        return row

    def check_no_foreign_files(self) -> None:
        """Stop if a place that the night will take holds something that odlib did not put there."""
        tables = [*map(self.table, _ALL_TABLES), *(self.refused / name for name in _KEPT_IF_REFUSED)]
        taken = [each for each in tables if each.is_local and (os.path.islink(each.path) or os.path.isfile(each.path))]
        taken += [page for page in (self.report, self.refused / REPORT) if page.exists() and not is_our_page(page)]
        if taken:
            raise OdlibError(f"odlib did not write {taken[0]}, and will not replace it. Move it, or use another --out.")

    def publish(
        self, staging: Staging, history: Sequence[str] = (), expired: Sequence[Location] = (), more: Sequence[Swap] = ()
    ) -> None:
        """Replace the night with the new tables and report, these tables of `history`, and any `more` files.

        The evidence of an earlier refusal and the `expired` folders of history are cleared in the same step.
        """
        nothing = staging.folder / "nothing"
        clearing = [*self._refusal_swaps(source=nothing), *(Swap(nothing / "table", folder) for folder in expired)]
        swaps = [Swap(staging.folder / REPORT, self.report, is_table=False)]
        swaps += [Swap(staging.folder / name, self.table(name)) for name in (*history, *TABLES)]
        self._replace(staging, [*clearing, *more, *swaps])
        for table in map(self.table, TABLES):
            ours = parts_of(table)
            visible = [each for each in table.children() if not each.name.startswith((".", "_"))]
            if others := [each.name for each in visible if each not in ours]:
                log.warning("Kept %s in %s. Readers will take it for part of the table.", listing(others, 3), table)

    def keep_evidence(self, staging: Staging) -> None:
        """Keep the rejected rows, the drift, the report and the run's row of a night that is not published."""
        self._replace(staging, self._refusal_swaps(staging.folder))

    def _refusal_swaps(self, source: Location) -> list[Swap]:
        report = Swap(source / REPORT, self.refused / REPORT, is_table=False)
        return [report, *(Swap(source / name, self.refused / name) for name in _KEPT_IF_REFUSED)]

    def _replace(self, staging: Staging, swaps: list[Swap]) -> None:
        self.check_no_foreign_files()
        parents = [swap.place.parent for swap in swaps]
        may_stay_empty = [folder for folder in parents if folder.is_local and not folder.exists()]
        if self.refused.exists():
            may_stay_empty += [self.refused, self.refused.parent]
        with leaving_no_empty_folders(*may_stay_empty):
            staging.replace(swaps)


def nights_of(table: Location) -> dict[datetime.date, Location]:
    """A table's folder for each night, oldest first."""
    return {date: night for night in table.children() if (date := _date_of(night))}


@retrying
def single_files(table: Location) -> dict[datetime.date, Location]:
    """Each night's file, oldest first, in a table that has one row a night. This takes one listing."""
    paths = sorted(table.fs.find(table.path)) if table.exists() else []
    files = (Location(table.fs, path) for path in paths)
    return {date: file for file in files if is_part(file) and (date := _date_of(file.parent))}


@retrying
def read_rows(files: Mapping[datetime.date, Location], columns: Sequence[str]) -> dict[datetime.date, dict[str, Any]]:
    """The row of each of the `single_files`. One that is damaged, or is being replaced, is left out."""
    if not files:
        return {}
    store = next(iter(files.values())).fs
    contents = store.cat_ranges([file.path for file in files.values()], None, None)  # a store sends them all at once
    rows = {}
    for date, content in zip(files, contents, strict=True):
        if isinstance(content, Exception) and is_passing(content):
            raise content
        with contextlib.suppress(ValueError, TypeError, OSError):
            (rows[date],) = pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False).to_pylist()
    return rows


def schema_of(night: Location) -> pa.Schema:
    with parts_of(night)[0].open() as stream:
        return pq.read_schema(stream)


def _date_of(night: Location) -> datetime.date | None:
    with contextlib.suppress(ValueError):
        return datetime.datetime.strptime(night.name, "run_date=%Y-%m-%d").date()
    return None
