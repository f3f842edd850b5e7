"""The default method without labels, as a scikit-learn outlier detector."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from odlib.api.keywords import Columns
from odlib.estimators.default_method import DefaultMethodEstimator, checked_weights
from odlib.estimators.weights import repeats_by_weight


class OutlierDetector(OutlierMixin, DefaultMethodEstimator):
    """Find unusual rows without labels, by the default method. Text columns and empty cells need no preparation.

    The signs are those of scikit-learn's `IsolationForest`: outliers get -1 and the lowest scores.

    Parameters
    ----------
    contamination : float, optional
        The share of rows like the training ones to flag. By default 1%.
    exclude : list of str, optional
        Columns to leave out, such as ids.
    number, category, timestamp : list of str, optional
        Columns to use in that role, whatever they look like.
    sample_rows : int, optional
        The most rows to learn from. By default 300,000, and fewer for a wide table.
    random_state : int, RandomState or None, default 0
        The random seed.

    Attributes
    ----------
    model_ : Model
        The trained model, to print, save or ask for reasons.
    offset_ : float
        The value of `score_samples` below which a row is an outlier.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"amount": rng.normal(50, 5, 500), "shop": rng.choice(["north", "south"], 500)})
    >>> OutlierDetector().fit(X).predict(pd.DataFrame({"amount": [51, 900], "shop": ["north", None]})).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        contamination: float | None = None,
        exclude: Columns | None = None,
        number: Columns | None = None,
        category: Columns | None = None,
        timestamp: Columns | None = None,
        sample_rows: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.contamination = contamination
        self.exclude = exclude
        self.number = number
        self.category = category
        self.timestamp = timestamp
        self.sample_rows = sample_rows
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn what ordinary rows look like.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The training rows, from pandas, Polars or Arrow, or as a matrix.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            How often each row counts. 0 removes it.

        Returns
        -------
        self
        """
        frame = self._training_frame(X)
        weights = checked_weights(sample_weight, len(frame))
        options = self._options(frame)
        if not weights.all():
            frame, weights = frame[weights > 0], weights[weights > 0]
        repeats = repeats_by_weight(frame, np.zeros(len(frame), int), weights, options["seed"])
        self._train(repeats.take(frame), options, class_weights={})
        self.offset_ = -self.model_.threshold
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Say how ordinary each row is.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
            Minus the model's `score`: the lower, the more anomalous.

        Raises
        ------
        OdlibError
            If a cell cannot be read, such as a word in a column of numbers.
        """
        return -self._scores(self._frame_to_score(X))["score"].to_numpy()

    def decision_function(self, X: Any) -> np.ndarray:
        """Give `score_samples` less `offset_`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
            Negative for outliers.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Say which rows are outliers.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to judge.

        Returns
        -------
        ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for any other row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)
