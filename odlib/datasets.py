"""Public tables, through scikit-learn, shaped for outlier detection: features, `label` and a row `id`."""

import numpy as np
import pandas as pd
from sklearn import datasets


def forest_cover() -> pd.DataFrame:
    """Covertype (Blackard, Dean and Anderson) in the form of ODDS: lodgepole pine is normal, and cottonwood (label 1)
    the outlier, on the ten numeric columns."""
    cover = datasets.fetch_covtype(as_frame=True)
    chosen = cover.target.isin((2, 4))
    return _shaped(cover.data.loc[chosen].iloc[:, :10], (cover.target[chosen] == 4).astype(int))


def credit_card() -> pd.DataFrame:
    """Card payments (Worldline and the ULB Machine Learning Group), from OpenML. Label 1 is fraud."""
    payments = datasets.fetch_openml(data_id=1597, as_frame=True)
    fraud = payments.target.astype(str).str.strip("'").astype(int)
    return _shaped(payments.data.drop(columns="Time", errors="ignore"), fraud)


def digits(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Handwritten digits (Alpaydin and Kaynak), which ship with scikit-learn: a history and a night.

    The digits 0 to 6 are ordinary, and a few sevens, eights and nines are hidden among them.
    """
    images, random = datasets.load_digits(as_frame=True), np.random.default_rng(seed)
    label = images.target.map({7: "seven", 8: "eight", 9: "nine"}).fillna("ordinary")
    table = _shaped(images.data, label)
    table = table[(table.label == "ordinary") | (random.random(len(table)) < 0.2)]
    night = table.groupby("label").sample(frac=0.3, random_state=seed).sort_index()
    return table.drop(night.index), night


def _shaped(features: pd.DataFrame, label: pd.Series) -> pd.DataFrame:
    return features.assign(label=label).rename_axis("id").reset_index()
