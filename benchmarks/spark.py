"""Has Spark read every table in folders of results. It fails unless Spark sees in each what Arrow sees.

python -m benchmarks.spark [RESULTS ...]

Without a folder, it scores and labels two nights whose ids have every type that Parquet can store, and compares two
methods. It needs pyspark and Java.
"""

import argparse
import contextlib
import datetime
import decimal
import io
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import SparkSession, functions

from benchmarks.markdown import markdown
from benchmarks.servers import HOST, prefect
from odlib.cli import main as cli
from odlib.storage import nights

ROWS = 2000
START = datetime.datetime(2026, 4, 1)
OF_LABELS = nights.LABELS, nights.UNMATCHED_LABELS, nights.PERFORMANCE_TABLE
ALL_TABLES = *nights.TABLES, nights.HISTORY, nights.GIVEN_HISTORY, *OF_LABELS


def ids_of_every_type(numbers: np.ndarray) -> dict[str, pa.Array]:
    times = [START + datetime.timedelta(microseconds=int(n)) for n in numbers]
    whole = pa.array(numbers)
    return {
        "int64": pa.array(numbers + 2**62),
        "int16": whole.cast(pa.int16()),
        "uint32": whole.cast(pa.uint32()),
        "uint64": pa.array(numbers.astype("uint64") + 2**63),
        "float16": pa.array(numbers.astype("float16")),
        "decimal": pa.array(map(decimal.Decimal, numbers.tolist()), pa.decimal128(20, 2)),
        "decimal256": pa.array(map(decimal.Decimal, numbers.tolist()), pa.decimal256(50, 2)),
        "text": whole.cast(pa.string()),
        "bytes": pa.array([int(n).to_bytes(4) for n in numbers], pa.binary(4)),
        "uuid": pa.array([uuid.UUID(int=int(n) << 100).bytes for n in numbers], pa.uuid()),
        "date": pa.array([time.date() for time in times]),
        "time": pa.array([time.time() for time in times]),
        "duration": whole.cast(pa.duration("ms")),
        "microseconds": pa.array(times, pa.timestamp("us", "UTC")),
        "round_nanoseconds": pa.array(times, pa.timestamp("ns")),
        "nanoseconds": whole.cast(pa.timestamp("ns", "UTC")),
    }


def make_table(seed: int) -> pa.Table:
    random = np.random.default_rng(seed)
    is_fraud = random.random(ROWS) < 0.05
    amount = random.lognormal(3, 0.4, ROWS) * np.where(is_fraud, 6, 1)
    moments = [START + datetime.timedelta(seed - 1, int(n)) for n in random.integers(0, 86400, ROWS)]
    features = {
        "amount": pa.array(amount, mask=(np.arange(ROWS) < 5) & (seed > 0)),  # the nights get rejected rows
        "shop": random.choice(["food", "fuel", "books"], ROWS),
        "card": [f"c{n}" for n in random.integers(0, 300, ROWS)],
        "is_online": random.random(ROWS) < 0.5,
        "paid_at": moments,
        "clock": [moment.time() for moment in moments],
        "fraud": is_fraud,
    }
    return pa.table(ids_of_every_type(np.arange(ROWS) + seed * ROWS) | features)


def odlib(*arguments: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        assert cli.run(list(map(str, arguments))) == 0


def make_results(folder: Path) -> list[Path]:
    ids = [flag for name in ids_of_every_type(np.arange(1)) for flag in ("--id", name)]
    history = folder / "history.parquet"
    pq.write_table(make_table(0), history)
    with_history = "--time", "paid_at", "--entity", "card"
    odlib("train", history, "--label", "fraud", *ids, *with_history, "--model", folder / "model")
    methods = "--method", "iforest", "--method", "rf", "--folds", 3
    pq.write_table(make_table(3), second := folder / "second.parquet")  # t-tests need two tables
    odlib("evaluate", history, second, "--label", "fraud", *ids, *methods, "--out", folder / "evaluation")
    for out, as_int96 in ("results", False), ("results_of_int96", True):
        for day in 1, 2:
            night = folder / f"2026-04-0{day}.parquet"
            pq.write_table(make_table(day), night, use_deprecated_int96_timestamps=as_int96)
        where = "--model", folder / "model", "--out", folder / out
        given = "--data", folder / "{date}.parquet", "--history", history, "--amount", "amount"
        odlib("backfill", *where, *given, "--from", "2026-04-01", "--to", "2026-04-02")
        labels = pa.concat_tables([make_table(2), make_table(3)])  # the latter match no row
        pq.write_table(labels, folder / "labels.parquet", use_deprecated_int96_timestamps=as_int96)
        odlib("label", folder / "labels.parquet", *where)
        assert {table.name for table in tables_in(folder / out)} == set(ALL_TABLES)
    return [folder / "results", folder / "results_of_int96", folder / "evaluation"]


def tables_in(folder: Path) -> Iterator[Path]:
    """Each Parquet file at the top, and each folder of Parquet files or of their Hive partitions."""
    found = set()
    for file in folder.rglob("*.parquet"):
        if any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts):
            continue
        table = next(parent for parent in file.parents if "=" not in parent.name)
        found.add(file if table == folder else table)
    yield from sorted(found)


def check(spark: SparkSession, path: Path) -> int:
    """The table's rows, once Spark has decoded every cell and agrees on each column's values and sum."""
    frame = spark.read.option("mergeSchema", "true").parquet(str(path))
    frame.write.format("noop").mode("overwrite").save()
    files = [path] if path.is_file() else sorted(path.rglob("*.parquet"))
    table = pa.concat_tables((pq.ParquetFile(file).read() for file in files), promote_options="permissive")
    measures = [functions.count("*")]
    expected = [len(table)]
    for name, column in zip(table.column_names, table.columns, strict=True):
        in_spark = functions.col("`" + name.replace("`", "``") + "`")
        measures.append(functions.count(in_spark))
        expected.append(len(column) - column.null_count)
        if pa.types.is_integer(column.type):
            measures.append(functions.sum(in_spark.cast("decimal(38, 0)")))
            expected.append(pc.sum(column.cast(pa.decimal128(38, 0))).as_py())
    assert list(frame.select(measures).first()) == expected, "Spark and Arrow read different values"
    return len(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="RESULTS")
    folders = parser.parse_args().folders
    with tempfile.TemporaryDirectory() as scratch:
        if not folders:
            with prefect():
                folders = make_results(Path(scratch))
        os.environ["SPARK_LOCAL_IP"] = HOST
        settings = SparkSession.builder.master("local[1]").config("spark.driver.host", HOST)
        spark = settings.config("spark.ui.enabled", "false").getOrCreate()
        spark.sparkContext.setLogLevel("OFF")
        rows = []
        failures = 0
        for folder in folders:
            for path in tables_in(folder):
                name = path.relative_to(folder.parent)
                try:
                    rows.append((name, f"{check(spark, path):,} rows"))
                except Exception as error:
                    print(f"{name}: {error}", file=sys.stderr)
                    rows.append((name, "FAILED"))
                    failures += 1
        print(markdown(f"Spark {spark.version}", ["table", "outcome"], rows))
        spark.stop()
    if failures or not rows:
        sys.exit(1)


if __name__ == "__main__":
    main()
