"""The peer of `odlib score`: CatBoost or XGBoost over the same Parquet files on a Dask cluster, writing ids and scores.

python -m benchmarks.speed.peer_on_dask FILES MODEL.cbm|MODEL.json OUT
"""

import os
import sys
from functools import cache, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

BATCH_ROWS = 250_000
SCORES = pa.schema({"id": pa.int64(), "score": pa.float64()})


@cache
def load(path):
    """The names of the model's features, and a function that scores a frame of them on one thread."""
    if path.endswith(".cbm"):
        from catboost import CatBoost

        model = CatBoost().load_model(path)
        return model.feature_names_, partial(model.predict, prediction_type="RawFormulaVal", thread_count=1)
    from xgboost import Booster

    model = Booster({"nthread": 1}, model_file=path)
    return model.feature_names, model.inplace_predict


def score_file(file, model, out):
    names, predict = load(model)
    batches = pq.ParquetFile(file, pre_buffer=False).iter_batches(BATCH_ROWS, columns=["id", *names], use_threads=False)
    with pq.ParquetWriter(out / file.name, SCORES, use_dictionary=False, compression="none") as writer:
        for batch in batches:
            frame = batch.select(names).to_pandas(use_threads=False, split_blocks=True)  # which copies nothing
            writer.write_batch(pa.record_batch([batch["id"], predict(frame)], SCORES))


def main(files, model, out):
    from benchmarks.speed.peer_on_dask import score_file  # by its module's name, so that workers keep the cache

    Path(out).mkdir(parents=True)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=os.cpu_count(), **local) as cluster, Client(cluster) as client:
        client.gather([client.submit(score_file, file, model, Path(out)) for file in sorted(Path(files).iterdir())])


if __name__ == "__main__":
    main(*sys.argv[1:])
