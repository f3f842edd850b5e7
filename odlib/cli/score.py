"""`odlib score`."""

from odlib.flows.score import score
from odlib.locations import Location
from odlib.options import ScoreJob
from odlib.storage.nights import HISTORY, TABLES, Results


def command(job: ScoreJob) -> None:
    results = Results(Location.from_url(job.out), job.date or job.date_at())
    run = score(job.model_copy(update={"date": results.date}))
    print(f"Night {results.date}, model {run.model_version}", *run.describe(), sep="\n")
    places = {name: results.table(name) for name in (*TABLES, HISTORY)}
    places |= {"workbook": results.workbook, "report": results.report, "nights": results.overview}
    for name, place in places.items():
        if place.exists():
            print(f"{name:<9}{place}")
