"""The folder of results, and publishing a night into it."""

import datetime
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from odlib.storage.staging import Staging
from odlib.tables.locations import Location

TABLES = ("scores", "rejected", "alerts", "drift", "runs")  # `runs` is last: its row says that the night is whole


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

    def earlier_schema(self, name: str) -> pa.Schema | None:
        """A table's schema on the latest other night."""
        for night in reversed((self.folder / name).children()):
            if night.name.startswith("run_date=") and night.path != self.table(name).path:
                for file in (each for each in night.children() if each.name.endswith(".parquet")):
                    with file.open() as stream:
                        return pq.read_schema(stream)
        return None

    def publish(self, stage: Staging) -> None:
        """Replace the night with the staged tables and report."""
        staged = [(stage.folder / name, self.table(name)) for name in TABLES]
        staged.insert(-1, (stage.folder / "report.html", self.report))
        _move_aside(self.table("runs"), stage)
        for source, target in staged:
            _move_aside(target, stage)
            _move(source, target)
        self.refused.remove()

    def keep_evidence(self, stage: Staging) -> None:
        """Keep the rejected rows and the run's row of a night that is not published."""
        self.refused.remove()
        for name in "rejected", "runs":
            _move(stage.folder / name, self.refused / name)


def _move_aside(target: Location, stage: Staging) -> None:
    _move(target, stage.folder / "replaced" / target.parent.name)


def _move(source: Location, target: Location) -> None:
    if source.exists():
        target.parent.create()
        source.fs.mv(source.path, target.path, recursive=True)
