"""The peer for history, from files to files: window SQL in DuckDB, then XGBoost.

python -m benchmarks.speed.duckdb_and_xgboost FOLDER MODEL OUT
"""

import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost

from benchmarks.window_sql import window_features


def batches(folder):
    """Each batch's ids, features and labels."""
    query = window_features(f"read_parquet('{folder}/*.parquet')", "paid_at", ["card"], "amount", "7 days")
    for batch in duckdb.connect().execute(query).to_arrow_reader(500_000):
        features = batch.drop_columns(["id", "paid_at", "card", "label"])
        x = np.array([column.to_numpy(zero_copy_only=False) for column in features.columns], np.float32).T
        yield batch["id"], x, batch["label"].to_numpy()


def train(folder, path):
    _, x, y = zip(*batches(folder), strict=True)
    xgboost.XGBClassifier(n_estimators=100, max_delta_step=1).fit(np.vstack(x), np.concatenate(y)).save_model(path)


def score(folder, path, out):
    booster = xgboost.Booster(model_file=path)
    with pq.ParquetWriter(out, pa.schema({"id": pa.int64(), "score": pa.float32()})) as writer:
        for ids, x, _ in batches(folder):
            writer.write_batch(pa.record_batch({"id": ids, "score": booster.inplace_predict(x)}))


if __name__ == "__main__":
    score(*sys.argv[1:])
