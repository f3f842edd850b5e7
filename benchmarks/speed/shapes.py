"""Every interface on tables of unusual shapes, with XGBoost in memory as a yardstick.

ODLIB_SHAPE picks the shapes whose names contain it.
"""

import json
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from xgboost import XGBClassifier

import odlib
from benchmarks.speed.bench import in_turn, seconds


def synthetic(rows, numbers, texts=0, kinds=1, outliers=0.02, seed=0):
    """Correlated numbers and text columns of up to 3,000 levels. Each kind of outlier shifts three columns."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    x = random.standard_normal((rows, 8), np.float32) @ fixed.standard_normal((8, numbers), np.float32) / 3
    x += random.standard_normal(x.shape, np.float32) / 2
    label = np.where(random.random(rows) < outliers, random.integers(1, kinds + 1, rows), 0)
    for kind in range(1, kinds + 1):
        x[np.ix_(label == kind, fixed.choice(numbers, 3, replace=False))] += fixed.choice([-3, 3], 3)
    columns = {f"x{n}": column for n, column in enumerate(np.ascontiguousarray(x.T))}
    for n, levels in enumerate(np.geomspace(2, 3000, texts).astype(int)):
        codes = (levels * random.random(rows) ** np.where(label > 0, 2, 3)).astype(int)
        columns[f"t{n}"] = pa.array([f"level {level}" for level in range(levels)]).take(codes).to_pandas()
    return pd.DataFrame(columns | {"label": label})


def one_file(night, path):
    night.to_parquet(path / "0.parquet", index=False, row_group_size=100_000)
    return len(night)


def one_group(night, path):
    table = pa.concat_tables([pa.table(night)] * 10)
    pq.write_table(table, path / "0.parquet", row_group_size=len(table), use_dictionary=False)
    return len(table)


def huge_csv(night, path):
    csv.write_csv(pa.table(night), sink := pa.BufferOutputStream())
    header, body = sink.getvalue().to_pybytes().split(b"\n", 1)
    copies = -(-5 * 10**9 // len(body))
    with (path / "0.csv").open("wb") as file:
        file.writelines([header + b"\n", *[body] * copies])
    return len(night) * copies


def tiny_files(suffix):
    def write(night, path):
        table = pa.table(night)
        for n in range(5000):
            writer = csv.write_csv if suffix == "csv" else pq.write_table
            writer(table.slice(100 * n, 100), path / f"{n:04}.{suffix}")
        return 500_000

    return write


# For each shape: the training table's and the night's arguments to `synthetic`, and how the night is stored.
PLAIN = {"rows": 100_000, "numbers": 20}
SHAPES = {
    "20 number columns": (PLAIN, {"rows": 2_000_000}, one_file),
    "1,000 columns": ({"rows": 20_000, "numbers": 1000}, {"rows": 200_000}, one_file),
    "30 text columns and 3 numbers": ({"rows": 100_000, "numbers": 3, "texts": 30}, {"rows": 1_000_000}, one_file),
    "20 kinds": (PLAIN | {"kinds": 20, "outliers": 0.05}, {"rows": 2_000_000}, one_file),
    "30% alerts": (PLAIN, {"rows": 2_000_000, "outliers": 0.3}, one_file),
    "a suite of 50 rules": (PLAIN, {"rows": 2_000_000}, one_file),
    "one row group": (PLAIN, {"rows": 2_000_000}, one_group),
    "one 5 GB CSV": (PLAIN, {"rows": 1_000_000}, huge_csv),
    "5,000 Parquet files": (PLAIN, {"rows": 500_000}, tiny_files("parquet")),
    "5,000 CSV files": (PLAIN, {"rows": 500_000}, tiny_files("csv")),
}


def fifty_rules(path):
    rules = [
        ("be_between", {"min_value": -50, "max_value": 50}),
        ("not_be_null", {}),
        ("not_be_in_set", {"value_set": [99]}),
    ]
    suite = [
        {
            "type": f"expect_column_values_to_{rules[n // 20][0]}",
            "kwargs": {"column": f"x{n % 20}", **rules[n // 20][1]},
        }
        for n in range(50)
    ]
    path.write_text(json.dumps({"expectations": suite}))
    return path


def _times_in_python(history, night, suite):
    """Seconds to fit, and rows a second to score, for odlib and for XGBoost."""
    options, fitted = {"expectations": suite} if suite else {}, []
    fit = seconds(lambda: fitted.append(odlib.fit(history, label="label", **options)))
    (model,) = fitted
    (explain,) = in_turn(lambda: model.explain(night[:1000]), repeats=1)
    # XGBoost is handed text already encoded, which odlib has to do within its time.
    levels = {name: pd.CategoricalDtype(history[name].unique()) for name in history if name.startswith("t")}
    x, rows = (table.drop(columns="label").astype(levels) for table in (history, night.where(_known(night, levels))))
    peer = XGBClassifier(n_estimators=100, max_delta_step=1, enable_categorical=True)
    peer_fit = seconds(lambda: peer.fit(x, history.label))
    score, peer_score = in_turn(lambda: model.score(night), lambda: peer.predict_proba(rows), repeats=3)
    rates = f"{len(night) / score / 1e6:.2f} ({len(night) / peer_score / 1e6:.2f})"
    return [f"{fit:.1f} ({peer_fit:.1f})", rates, f"{explain:.2f}"]


def _known(night, levels):
    return pd.DataFrame(
        {name: night[name].isin(levels[name].categories) if name in levels else True for name in night}, night.index
    )


def _chosen(bench):
    """For each shape: its name, the training table, the night, how to store that, and any suite."""
    for name, (training, changes, write) in SHAPES.items():
        if os.environ.get("ODLIB_SHAPE", "") in name:
            suite = fifty_rules(bench.work / "suite.json") if "rules" in name else None
            yield name, synthetic(**training), synthetic(**training | changes, seed=1), write, suite


def shapes_in_python(bench):
    yield ["shape", "`fit`, s (XGBoost)", "`Model.score`, M rows/s (XGBoost)", "`explain` 1,000 rows, s"]
    odlib.fit(synthetic(2000, 8, 1), label="label")
    for name, history, night, write, suite in _chosen(bench):
        if write is one_file:
            yield [name, *_times_in_python(history, night, suite)]


def shapes(bench):
    yield ["shape", "`odlib train`, s", "rows of the night", "`odlib score`, s", "its peak memory, GB"]
    with bench.server() as url:
        for number, (name, history, night, write, suite) in enumerate(_chosen(bench)):
            (folder := bench.work / f"shape-{number}").mkdir()
            rows = write(night, folder)
            source = folder  # where only the storage is unusual, training reads the night itself
            if write is one_file:
                history.to_parquet(source := bench.work / "history.parquet", index=False)
            model = bench.work / f"model-{number}"
            train = bench.train(source, model, *(("--expectations", suite) if suite else ()), server=url)
            score = bench.score(folder, model, server=url)
            yield [name, f"{train.seconds:.0f}", f"{rows:,}", f"{score.seconds:.1f}", f"{score.peak:.2f}"]
            for file in folder.iterdir():
                file.unlink()
