"""Untouched public files: ROC-AUC on a held-out 30%, beside LightGBM.

    python -m benchmarks.raw_tables [--data DIR] [--seeds 3] [TABLE]...

Each file's lines are split as they are, header and all, and go through `odlib train` and `odlib score` with no options
but the label, the normal class and the columns that leak it.
"""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.arguments import parse, parser_for
from odlib.cli.server import prefect_api
from odlib.options import ScoreJob, TrainJob

TABLES = {
    "raw/winequality-white.csv": {"label": "quality"},
    "raw/fraud_oracle.csv": {"label": "FraudFound_P"},
    "raw/ai4i2020.csv": {"label": "Machine failure", "exclude": ["TWF", "HDF", "PWF", "OSF", "RNF"]},
    "raw/secom_quarter.csv": {"label": "y"},
    "nsl_kdd.parquet": {"label": "label", "normal": "normal"},
}


def write_rows(source, table, rows, target):
    if source.suffix == ".parquet":
        table.iloc[rows].to_parquet(target, index=False)
    else:
        header, *lines = source.read_bytes().splitlines(keepends=True)
        target.write_bytes(b"".join([header, *(lines[row] for row in rows)]))
    return target


def compare(source, options, seed, folder):
    from odlib.flows.score import score
    from odlib.flows.train import train

    table = pd.read_parquet(source) if source.suffix == ".parquet" else pd.read_csv(source, sep=None, engine="python")
    labels = table[options["label"]].astype(str)
    strata = labels.where(labels.map(labels.value_counts()) > 3, labels.mode()[0])
    past, night = map(
        np.sort, train_test_split(np.arange(len(table)), test_size=0.3, stratify=strata, random_state=seed)
    )
    files = [write_rows(source, table, rows, folder / f"{n}{source.suffix}") for n, rows in enumerate((past, night))]
    model = train(TrainJob.checked({"data": files[0], "model": folder / "model", **options}))
    score(ScoreJob.checked({"data": files[1], "model": folder / "model", "out": folder / "out"}))
    scores = pd.read_parquet(folder / "out/scores")
    scored = night[scores.source_row]

    truth = ~labels.isin(model.fitted.classes.named(outlier=False)).to_numpy()
    # The peer is given the columns that odlib chose, with text as categories.
    x = table[list(model.fitted.schema.names)].apply(lambda c: c.astype("category") if c.dtype == "str" else c)
    x = x.set_axis(range(x.shape[1]), axis=1)
    peer = lightgbm.LGBMClassifier(reg_lambda=1, verbose=-1).fit(x.iloc[past], truth[past])
    return {
        "scored": len(scored) / len(night),
        "odlib": roc_auc_score(truth[scored], scores.score),
        "LightGBM": roc_auc_score(truth[scored], peer.predict_proba(x.iloc[scored])[:, 1]),
    }


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parse(parser, TABLES)
    rows = []
    with prefect_api() as wait:
        wait()
        for name in arguments.parts:
            for seed in range(arguments.seeds):
                with tempfile.TemporaryDirectory() as folder:
                    rows.append({"table": name} | compare(arguments.data / name, TABLES[name], seed, Path(folder)))
    means = pd.DataFrame(rows).groupby("table", sort=False).mean()
    print(means.assign(gap=means.odlib - means.LightGBM).round(3).to_string())


if __name__ == "__main__":
    main()
