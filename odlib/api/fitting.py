"""Training on a frame."""

import datetime
from typing import Any

import pandas as pd

from odlib.api.keywords import Columns, DecimalMark, PathOrURL, given_keywords
from odlib.api.model import Model
from odlib.model.persistence import PreviousVersion
from odlib.options import Activation, FitOptions, Missing, Scaling
from odlib.readers.frames import Frame, as_frame, column_names
from odlib.training.sequence import Training
from odlib.validation.rules import read_suite
from odlib.workers import InProcess


def fit(
    frame: pd.DataFrame,
    label: str | None = None,
    normal: Any = None,
    ids: Columns = (),
    exclude: Columns = (),
    method: str = "auto",
    seed: int = 0,
    *,
    time: str | None = None,
    entities: Columns | None = None,
    label_delay: str | datetime.timedelta | None = None,
    history: pd.DataFrame | None = None,
    rest_normal: bool | None = None,
    amount: str | None = None,
    number: Columns | None = None,
    category: Columns | None = None,
    timestamp: Columns | None = None,
    false_alarm_rate: float | None = None,
    contamination: float | None = None,
    missing: Missing | None = None,
    expectations: PathOrURL | None = None,
    decimal: DecimalMark | None = None,
    date_format: str | None = None,
    sample_rows: int | None = None,
    scaling: Scaling | None = None,
    dimension: int | None = None,
    shards: int | None = None,
    sigma: float | None = None,
    depth: int | None = None,
    epochs: int | None = None,
    activation: Activation | None = None,
    pca_weight: float | None = None,
    ae_weight: float | None = None,
    neighbours: int | None = None,
    trees: int | None = None,
    score_threshold: float | None = None,
    **options: Any,
) -> Model:
    """Train a model on a frame. The same rows, options and seed give the same model as `odlib train`.

    Parameters
    ----------
    frame : DataFrame
        The training rows. A matrix or an Arrow or Polars table works too.
    label : str, optional
        The column of known classes. Rows may leave it empty. Without it the model is unsupervised.
    normal : value or list of values, optional
        The labels of normal rows. By default words such as "ok" and "fraud", and 0 and 1, have their usual meaning,
        and any other class is normal if it has 10% of the labelled rows.
    ids : list of str, optional
        Columns that identify rows. They are never features.
    exclude : list of str, optional
        Columns to leave out.
    method : str, default "auto"
        "auto", a detector ("pnn", "knn", "iforest", "rf"), or an extractor ("pca", "ae", "sae", "hybrid") and a
        detector, as in "sae-pnn".
    seed : int, default 0
        The random seed.
    time : str, optional
        The column that says when each row happened. The quality is measured on the latest rows. By default it is the
        table's timestamp column, if it has one.
    entities : list of str, optional
        Columns that say whose row it is, such as a card and a terminal. With `time`, a row is judged against their
        earlier rows. Without it, a row is compared with its group.
    label_delay : str or timedelta, optional
        How old a row is when its label is known, such as "7d". So long a gap is left before the held-out rows, and
        older labels of an entity become features.
    history : DataFrame, optional
        Earlier rows of the entities, which the training rows look back on. They are not learned from.
    rest_normal : bool, optional
        Take a row with no label for a normal one, as where only chargebacks are listed. Rows that are younger than
        `label_delay` today count as unlabelled. Without `label`, the whole table is a clean history.
    amount : str, optional
        The column that says what a missed outlier costs. Nights rank their alerts by it, times `probability`.
    number, category, timestamp : list of str, optional
        Columns to use in that role, whatever they look like.
    false_alarm_rate : float, optional
        Set the threshold to flag this share of normal rows.
    contamination : float, optional
        Set the threshold to flag this share of rows like the training ones.
    missing : {"auto", "drop", "keep"}, optional
        Which incomplete rows are rejected. "auto" excuses columns that are routinely empty, "drop" rejects all such
        rows, and "keep" none.
    expectations : path, optional
        Your own Great Expectations suite, as JSON. It is saved with the model.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are held as text.
    date_format : str, optional
        The `strptime` format of dates that are held as text and are not ISO 8601.
    sample_rows : int, optional
        The most rows to learn from. By default 300,000, and fewer for a wide table.
    scaling : {"robust", "standard", "minmax", "none"}, optional
        How number columns are scaled. By default "robust" for "auto", and "standard" for the other methods.
    dimension : int, optional
        The number of extracted features.
    shards : int, optional
        The number of PNNs, each on its own share of the inliers.
    sigma : float, optional
        The PNN's kernel width.
    depth, epochs : int, optional
        The number of stacked autoencoders, and each one's passes over its rows.
    activation : {"linear", "relu", "sigmoid", "tanh"}, optional
        The activation of an autoencoder's code.
    pca_weight, ae_weight : float, optional
        The weights of the principal components and of the autoencoder's code in hybrid features. Both default to 1.
    neighbours : int, optional
        The k of the nearest neighbours. By default it is cross-validated.
    trees : int, optional
        The number of trees in an isolation or random forest.
    score_threshold : float, optional
        Flag rows above this isolation forest score.
    **options
        Any other option of `odlib train` that describes the table.

    Returns
    -------
    Model
        Print it to see the columns' roles, the classes and the held-out quality.

    Raises
    ------
    OdlibError
        If the table or an option is wrong. The message gives the cause and the remedy.

    Examples
    --------
    >>> from odlib.datasets import digits
    >>> history, tonight = digits()
    >>> model = fit(history, label="label", ids=["id"])
    >>> list(model.score(tonight))
    ['score', 'is_outlier', 'kind', 'probability', 'novelty', 'rejected']
    """
    given = given_keywords(
        label=label,
        normal=normal,
        id=ids,
        exclude=exclude,
        method=method,
        seed=seed,
        time=time,
        entity=entities,
        label_delay=label_delay,
        rest_normal=rest_normal,
        amount=amount,
        number=number,
        category=category,
        timestamp=timestamp,
        false_alarm_rate=false_alarm_rate,
        contamination=contamination,
        missing=missing,
        expectations=expectations,
        decimal=decimal,
        date_format=date_format,
        sample_rows=sample_rows,
        scaling=scaling,
        dimension=dimension,
        shards=shards,
        sigma=sigma,
        depth=depth,
        epochs=epochs,
        activation=activation,
        pca_weight=pca_weight,
        ae_weight=ae_weight,
        neighbours=neighbours,
        trees=trees,
        score_threshold=score_threshold,
    )
    settings = FitOptions.checked(given | options)
    frame = as_frame(frame)
    table = Frame.from_pandas(frame, column_names(frame), settings.decimal)
    suite = settings.expectations and read_suite(settings.expectations)
    earlier = None
    if history is not None:
        history = as_frame(history)
        earlier = Frame.from_pandas(history, column_names(frame), settings.decimal)
    return Model(Training(InProcess()).run(table, settings, suite, "The frame", PreviousVersion(), earlier))
