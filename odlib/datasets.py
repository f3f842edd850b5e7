"""Public tables, through scikit-learn, shaped for outlier detection: features, `label` and a row `id`."""

import numpy as np
import pandas as pd
from sklearn import datasets

_LODGEPOLE_PINE = 2
_COTTONWOOD = 4


def forest_cover() -> pd.DataFrame:
    """Download Covertype (Blackard, Dean and Anderson), in the form that the ODDS collection gives it.

    scikit-learn keeps the download for later calls.

    Returns
    -------
    DataFrame
        `id`, the ten numeric columns, and `label`: 0 for lodgepole pine, and 1 for cottonwood, the outlier.

    Examples
    --------
    >>> import odlib
    >>> model = odlib.fit(forest_cover(), label="label", ids=["id"])  # doctest: +SKIP
    """
    cover = datasets.fetch_covtype(as_frame=True)
    chosen = cover.target.isin((_LODGEPOLE_PINE, _COTTONWOOD))
    numeric_columns = cover.data.loc[chosen].iloc[:, :10]
    is_outlier = cover.target[chosen] == _COTTONWOOD
    return _with_id_and_label(numeric_columns, is_outlier.astype(int))


def credit_card() -> pd.DataFrame:
    """Download card payments (Worldline and the ULB Machine Learning Group) from OpenML.

    scikit-learn keeps the download for later calls.

    Returns
    -------
    DataFrame
        `id`, the anonymised columns `V1` to `V28`, `Amount`, and `label`, which is 1 for fraud.

    Examples
    --------
    >>> import odlib
    >>> model = odlib.fit(credit_card(), label="label", ids=["id"])  # doctest: +SKIP
    """
    payments = datasets.fetch_openml(data_id=1597, as_frame=True)
    fraud = payments.target.astype(str).str.strip("'").astype(int)
    return _with_id_and_label(payments.data.drop(columns="Time", errors="ignore"), fraud)


def digits(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give handwritten digits (Alpaydin and Kaynak), which ship with scikit-learn, as a history and a night.

    The digits 0 to 6 are ordinary, and a few sevens, eights and nines are hidden among them.

    Parameters
    ----------
    seed : int, default 0
        It decides which outliers are kept, and which rows fall in the night.

    Returns
    -------
    history, night : DataFrame
        70% and 30% of each class, with `id`, 64 pixel columns and `label`.

    Examples
    --------
    >>> history, night = digits()
    >>> sorted(set(history["label"]))
    ['eight', 'nine', 'ordinary', 'seven']
    """
    images = datasets.load_digits(as_frame=True)
    label = images.target.map({7: "seven", 8: "eight", 9: "nine"}).fillna("ordinary")
    table = _with_id_and_label(images.data, label)
    is_drawn = np.random.default_rng(seed).random(len(table)) < 0.2
    table = table[(table.label == "ordinary") | is_drawn]
    night = table.groupby("label").sample(frac=0.3, random_state=seed).sort_index()
    history = table.drop(night.index)
    return history, night


def _with_id_and_label(features: pd.DataFrame, label: pd.Series) -> pd.DataFrame:
    return features.assign(label=label).rename_axis("id").reset_index()
