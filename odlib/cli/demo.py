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
    _claim(folder)
    history_file = folder / "data/history.parquet"
    night_file = folder / "data/tonight.parquet"
    model = folder / "model"
    out = folder / "results"
    date = datetime.date.today()

    history, night = datasets.digits()
    night.loc[night.index[:3], "pixel_3_3"] = np.nan
    history.to_parquet(history_file, index=False)
    night.to_parquet(night_file, index=False)

    print("Handwritten digits: 0 to 6 are ordinary, and a few 7s, 8s and 9s hide among them.")
    print(f"\n$ odlib train {history_file} --label label --id id --model {model}", flush=True)
    train.command(TrainJob.checked({"data": history_file, "label": "label", "id": "id", "model": model}))
    print("\nTonight's rows are new to the model, and three have a cell blanked.")
    print(f"\n$ odlib score {night_file} --model {model} --out {out}", flush=True)
    score.command(ScoreJob.checked({"data": night_file, "model": model, "out": out, "date": date, "rescore": True}))

    results = Results(Location.from_url(out), date)
    _compare_with_truth(results, night)
    print(f"Open the report: {Path(results.report.path).as_uri()}")


def _claim(folder: Path) -> None:
    """Mark the folder as the demo's, unless it holds something that the demo would overwrite."""
    taken = [folder / name for name in ("data", "model", "results") if (folder / name).exists()]
    if taken and not (folder / _MARK).exists():
        raise OdlibError(f"The demo would write into {taken[0]}, which it did not make. Name another folder.")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()


def _compare_with_truth(results: Results, night: pd.DataFrame) -> None:
    scored = pd.read_parquet(results.table("scores").path).merge(night[["id", "label"]])
    outliers = scored[scored.label != "ordinary"]
    ordinary = scored[scored.label == "ordinary"]
    print("\nAgainst the truth\n")
    print(pd.crosstab(scored.label.rename("truly"), scored.kind.rename("called")))
    print(
        f"\nCaught {outliers.is_outlier.sum()} of {len(outliers)} outliers. "
        f"False alarms: {ordinary.is_outlier.sum()} of {len(ordinary)} ordinary rows."
    )
