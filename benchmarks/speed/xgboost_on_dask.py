"""The peer of `odlib score`: XGBoost over the same Parquet files on a Dask cluster, writing ids and scores.

python -m benchmarks.speed.xgboost_on_dask FILES MODEL.json OUT
"""

import os
import sys
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster


@cache
def booster(path):
    import xgboost

    return xgboost.Booster({"nthread": 1}, model_file=path)


def score_group(file, group, model, out):
    names = booster(model).feature_names
    table = pq.ParquetFile(file).read_row_group(group, ["id", *names], use_threads=False)
    scores = booster(model).inplace_predict(table.select(names).to_pandas(use_threads=False))
    pq.write_table(
        pa.table({"id": table["id"], "score": scores}), out / f"{file.stem}-{group}.parquet", use_dictionary=False
    )


def main(files, model, out):
    from benchmarks.speed.xgboost_on_dask import score_group  # by its module's name, so that workers keep the cache

    Path(out).mkdir(parents=True)
    groups = [(file, n) for file in sorted(Path(files).iterdir()) for n in range(pq.ParquetFile(file).num_row_groups)]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=os.cpu_count(), **local) as cluster, Client(cluster) as client:
        client.gather([client.submit(score_group, file, n, model, Path(out)) for file, n in groups])


if __name__ == "__main__":
    main(*sys.argv[1:])
