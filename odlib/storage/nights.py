"""The folder of results, and publishing a night into it."""

import contextlib
import datetime
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError, Unavailable, listing
from odlib.locations import Location
from odlib.retries import retrying
from odlib.storage.journal import Swap, is_our_page, parts_of
from odlib.storage.staging import FOLDER, Staging, leaving_no_empty_folders, staging_folder

log = logging.getLogger(__name__)

TABLES = ("scores", "rejected", "alerts", "drift", "runs")  # `runs` is last: its row says that the night is whole
HISTORY, GIVEN_HISTORY = "history", "given_history"  # only for a model that looks back on entities
_KEPT_IF_REFUSED = ("rejected", "drift", "runs")
_ALL_TABLES = (HISTORY, GIVEN_HISTORY, *TABLES)
_REPORT = "report.html"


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
    def refused(self) -> Location:
        """Where the evidence about a refused night is left."""
        return self.folder / "refused" / str(self.date)

    @property
    def examples(self) -> list[str]:
        """A path of each form that is written, relative to the folder."""
        tables = [f"{name}/run_date={self.date}/part-00000-000000000000.parquet" for name in _ALL_TABLES]
        return [*tables, f"reports/{self.date}.html", f"refused/{self.date}", FOLDER]

    @contextlib.contextmanager
    def staging(self, looks_back: bool) -> Iterator[Staging]:
        """Nights that look back on each other take turns."""
        turn = staging_folder(self.folder, HISTORY) if looks_back else contextlib.nullcontext()
        with turn, staging_folder(self.folder, str(self.date)) as staging:
            yield staging

    def nights(self, name: str) -> dict[datetime.date, Location]:
        """A table's folder for each night, oldest first."""
        found = {}
        for night in (self.folder / name).children():
            with contextlib.suppress(ValueError):
                found[datetime.datetime.strptime(night.name, "run_date=%Y-%m-%d").date()] = night
        return found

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

    def published(self) -> dict[str, Any] | None:
        """The night's row in `runs`, if there is one and the files of that run are in every table."""
        try:
            (file,) = parts_of(self.table("runs"))
            (row,) = pq.ParquetFile(pa.BufferReader(file.read())).read(use_threads=False).to_pylist()
        except Unavailable:  # the night may well be there
            raise
        except (ValueError, OSError):
            return None
        for name in TABLES:
            if not any(row["run_id"] in part.name for part in parts_of(self.table(name))):
                return None
        return row

    def check_no_foreign_files(self) -> None:
        """Stop if a place that the night will take holds something that odlib did not put there."""
        tables = [*map(self.table, _ALL_TABLES), *(self.refused / name for name in _KEPT_IF_REFUSED)]
        taken = [each for each in tables if each.is_local and (os.path.islink(each.path) or os.path.isfile(each.path))]
        taken += [page for page in (self.report, self.refused / _REPORT) if page.exists() and not is_our_page(page)]
        if taken:
            raise OdlibError(f"odlib did not write {taken[0]}, and will not replace it. Move it, or use another --out.")

    def publish(self, staging: Staging, history: Sequence[str] = (), expired: Sequence[Location] = ()) -> None:
        """Replace the night with the new tables and report, and with these tables of `history`.

        The evidence of an earlier refusal and the `expired` folders of history are cleared in the same step.
        """
        nothing = staging.folder / "nothing"
        clearing = [*self._refusal_swaps(source=nothing), *(Swap(nothing / "table", folder) for folder in expired)]
        swaps = [Swap(staging.folder / _REPORT, self.report, is_table=False)]
        swaps += [Swap(staging.folder / name, self.table(name)) for name in (*history, *TABLES)]
        self._replace(staging, [*clearing, *swaps])
        for table in map(self.table, TABLES):
            ours = parts_of(table)
            visible = [each for each in table.children() if not each.name.startswith((".", "_"))]
            if others := [each.name for each in visible if each not in ours]:
                log.warning("Kept %s in %s. Readers will take it for part of the table.", listing(others, 3), table)

    def keep_evidence(self, staging: Staging) -> None:
        """Keep the rejected rows, the drift, the report and the run's row of a night that is not published."""
        self._replace(staging, self._refusal_swaps(staging.folder))

    def _refusal_swaps(self, source: Location) -> list[Swap]:
        report = Swap(source / _REPORT, self.refused / _REPORT, is_table=False)
        return [report, *(Swap(source / name, self.refused / name) for name in _KEPT_IF_REFUSED)]

    def _replace(self, staging: Staging, swaps: list[Swap]) -> None:
        self.check_no_foreign_files()
        parents = [swap.place.parent for swap in swaps]
        may_stay_empty = [folder for folder in parents if folder.is_local and not folder.exists()]
        if self.refused.exists():
            may_stay_empty += [self.refused, self.refused.parent]
        with leaving_no_empty_folders(*may_stay_empty):
            staging.replace(swaps)
