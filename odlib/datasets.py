"""Tables to try odlib on: public ones through scikit-learn, each with a `label` and an `id`, and generated payments."""

import numpy as np
import pandas as pd
from sklearn import datasets

_LODGEPOLE_PINE = 2
_COTTONWOOD = 4

_DAY = 86_400  # seconds
_DAYS = 73  # from 1 January to 14 March
_CARDS = 300
_SHOPS = ("groceries", "fuel", "restaurant", "clothes", "electronics")
_SHOP_SHARES = (0.4, 0.2, 0.2, 0.15, 0.05)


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


def card_payments(seed: int = 0) -> pd.DataFrame:
    """Generate card payments from 1 January to 14 March 2026, about 400 a day.

    Each card has its own usual amount. A thief pays a few times within hours, for more than that card usually does.

    Parameters
    ----------
    seed : int, default 0
        The random seed.

    Returns
    -------
    DataFrame
        In order of time: `payment_id`, `paid_at`, `card`, `shop`, `amount`, and `outcome`, which is "ok" or "fraud".

    Examples
    --------
    >>> len(card_payments())
    29784
    """
    random = np.random.default_rng(seed)
    by_owners = pd.DataFrame({"second": random.integers(_DAYS * _DAY, size=_DAYS * 400), "fraud": False})
    by_owners["card"] = random.integers(_CARDS, size=len(by_owners))

    thefts = pd.DataFrame({"second": random.integers(_DAYS * _DAY - 7200, size=_DAYS * 2), "fraud": True})
    thefts["card"] = random.integers(_CARDS, size=len(thefts))
    by_thieves = pd.concat([thefts] * 4)
    by_thieves["second"] += random.integers(7200, size=len(by_thieves))

    rows = pd.concat([by_owners, by_thieves]).sort_values("second", kind="stable", ignore_index=True)
    usual_amount = random.lognormal(3.3, 0.8, _CARDS)[rows.card]
    times_usual = random.lognormal(np.where(rows.fraud, 1.3, 0), 0.4)
    return pd.DataFrame(
        {
            "payment_id": 100_000 + rows.index,
            "paid_at": pd.Timestamp("2026-01-01") + pd.to_timedelta(rows.second, "s"),
            "card": rows.card.map("C{:03}".format),
            "shop": random.choice(_SHOPS, len(rows), p=_SHOP_SHARES),
            "amount": (usual_amount * times_usual).round(2),
            "outcome": np.where(rows.fraud, "fraud", "ok"),
        }
    )


def _with_id_and_label(features: pd.DataFrame, label: pd.Series) -> pd.DataFrame:
    return features.assign(label=label).rename_axis("id").reset_index()
