"""`odlib demo`: both flows, on real data that needs no download."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from odlib import datasets
from odlib.cli import score, train
from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.options import DemoJob, ScoreJob, TrainJob
from odlib.storage.nights import Results

_MARK = ".odlib-demo"


def command(job: DemoJob) -> None:
    folder = Path(job.folder).expanduser()
    history, night = datasets.digits()
    night.loc[night.index[:3], "pixel_3_3"] = np.nan
    files = {folder / "data/history.parquet": history, folder / "data/tonight.parquet": night}
    taken = [path for path in (folder / "data", folder / "model", folder / "results") if path.exists()]
    if taken and not (folder / _MARK).exists():
        raise OdlibError(f"The demo would write into {taken[0]}, which it did not make. Name another folder.")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    for path, table in files.items():
        table.to_parquet(path, index=False)
    past, tonight = files
    model, out, date = folder / "model", folder / "results", datetime.date.today()

    print("Handwritten digits: 0 to 6 are ordinary, and a few 7s, 8s and 9s hide among them.")
    print(f"\n$ odlib train {past} --label label --id id --model {model}", flush=True)
    train.command(TrainJob.checked({"data": past, "label": "label", "id": "id", "model": model}))
    print("\nTonight's rows are new to the model, and three have a cell blanked.")
    print(f"\n$ odlib score {tonight} --model {model} --out {out}", flush=True)
    score.command(ScoreJob.checked({"data": tonight, "model": model, "out": out, "date": date}))

    results = Results(Location.from_url(out), date)
    scored = pd.read_parquet(results.table("scores").path).merge(night[["id", "label"]])
    truth = scored.label != "ordinary"
    print("\nAgainst the truth\n")
    print(pd.crosstab(scored.label.rename("truly"), scored.kind.rename("called")))
    print(
        f"\nCaught {scored.is_outlier[truth].sum()} of {truth.sum()} outliers. "
        f"False alarms: {scored.is_outlier[~truth].sum()} of {(~truth).sum()} ordinary rows."
    )
    print(f"Open the report: {Path(results.report.path).as_uri()}")
