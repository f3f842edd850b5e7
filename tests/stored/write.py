"""Write the fixtures of the current format, once, when a format is released: python tests/stored/write.py

Later versions must open them as they are. Never write the folder of a released format again.
"""

import datetime
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import odlib
from odlib.cli.server import prefect_api
from odlib.flows.score import score
from odlib.options import ScoreJob
from odlib.storage.versions import FORMAT

SMALL = {"trees": 3, "epochs": 3, "dimension": 2, "shards": 2}
METHODS = "sae-pnn", "pca-knn", "ae-rf", "hybrid-iforest"
SUITE = {
    "expectations": [{"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": 0}}]
}


def table(rows, seed):
    """Generated rows with a column of each role, and two kinds of outlier."""
    random = np.random.default_rng(seed)
    label = random.choice(["ok", "large", "far"], rows, p=[0.88, 0.06, 0.06])
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "amount": random.lognormal(3, 0.3, rows) * np.where(label == "large", 5, 1),
            "distance": np.where(random.random(rows) < 0.2, np.nan, random.normal(9, 1, rows) + 8 * (label == "far")),
            "paid": random.random(rows) < 0.5,
            "shop": random.choice(["food", "fuel", "books"], rows),
            "at": pd.to_datetime(1.8e9 + random.integers(0, 10**6, rows), unit="s"),
            "label": label,
        }
    )


def main():
    folder = Path(__file__).parent / f"format-{FORMAT}"
    folder.mkdir()
    history = table(120, 0)
    night = table(30, 1)
    night.loc[0, "amount"] = -1
    night.loc[1, "amount"] = np.nan
    night.loc[2, "shop"] = "new"
    night.to_parquet(folder / "night.parquet")
    with tempfile.TemporaryDirectory() as name, prefect_api() as wait:
        (suite := Path(name, "suite.json")).write_text(json.dumps(SUITE))
        auto = odlib.fit(history, label="label", ids=["id"], shards=2, expectations=suite)
        models = {method: odlib.fit(history, label="label", ids=["id"], method=method, **SMALL) for method in METHODS}
        models["auto-with-reviews"] = auto.learn(table(5, 2).assign(amount=0.5, label="small"), new_kind="small")
        models["auto-unlabelled"] = odlib.fit(history.drop(columns="label"), ids=["id"])
        for method, model in models.items():
            version = model.save(folder / "models" / method)
            (folder / "models" / method / version / "report.html").unlink()  # loading does not read it
        scores = {method: model.score(night).join(model.explain(night).reason_1) for method, model in models.items()}
        pd.concat(scores).to_parquet(folder / "expected.parquet")
        wait()
        # A neutral path, since the results name their input.
        data = shutil.copy(folder / "night.parquet", "/tmp/night.parquet")
        model, out = folder / "models/auto-with-reviews", folder / "results"
        score(ScoreJob(data=data, model=model, out=out, date=datetime.date(2027, 1, 1)))
        shutil.rmtree(out / "reports")


if __name__ == "__main__":
    main()
