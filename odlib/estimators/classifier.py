"""The default method with labels, as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from odlib.api.keywords import Columns
from odlib.errors import OdlibError
from odlib.estimators.default_method import DefaultMethodEstimator, checked_weights
from odlib.estimators.labels import class_names, normal_classes
from odlib.estimators.probabilities import class_probabilities
from odlib.estimators.weights import repeats_by_weight
from odlib.tables.names import plain

_TINY = np.finfo(float).tiny


class OutlierClassifier(ClassifierMixin, DefaultMethodEstimator):
    """Tell labelled outliers from normal rows, by the default method. Text and empty cells need no preparation.

    Parameters
    ----------
    normal : label or list of labels, optional
        The normal classes. By default they are chosen as by `odlib.fit`. Where that would stop to ask, the classes
        whose names mean normal are, or else the commonest.
    false_alarm_rate : float, optional
        Set the threshold to flag this share of normal rows.
    contamination : float, optional
        Set the threshold to flag this share of rows like the training ones.
    time : str, optional
        The column that says when each row happened. The threshold is chosen on the latest rows. By default it is the
        table's timestamp column, if it has one.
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
    classes_ : ndarray
        The labels of the rows that have any weight, sorted.
    outlier_classes_ : ndarray
        Those of them that are outlier kinds.
    model_ : Model
        The trained model, to print, save or ask for reasons.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"amount": rng.normal(50, 10, 500), "shop": rng.choice(["north", "south"], 500)})
    >>> classifier = OutlierClassifier().fit(X, np.where(X["amount"] > 65, "fraud", "ok"))
    >>> classifier.predict(pd.DataFrame({"amount": [48, 75], "shop": ["north", None]})).tolist()
    ['ok', 'fraud']
    """

    def __init__(
        self,
        *,
        normal: Any = None,
        false_alarm_rate: float | None = None,
        contamination: float | None = None,
        time: str | None = None,
        exclude: Columns | None = None,
        number: Columns | None = None,
        category: Columns | None = None,
        timestamp: Columns | None = None,
        sample_rows: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.normal = normal
        self.false_alarm_rate = false_alarm_rate
        self.contamination = contamination
        self.time = time
        self.exclude = exclude
        self.number = number
        self.category = category
        self.timestamp = timestamp
        self.sample_rows = sample_rows
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the ensemble, and choose its threshold on held-out rows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The training rows, from pandas, Polars or Arrow, or as a matrix.
        y : array-like of shape (n_samples,)
            A label for every row, of two classes or more.
        sample_weight : array-like of shape (n_samples,), optional
            How often each row counts. 0 removes it.

        Returns
        -------
        self
        """
        frame = self._training_frame(X)
        label = _label_name(y, frame)
        y = _checked_labels(y, frame)
        weights = checked_weights(sample_weight, len(frame))
        options = self._options(frame)
        if not weights.all():
            frame, y, weights = frame[weights > 0], y[weights > 0], weights[weights > 0]
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise OdlibError(f"y has one class only, {classes[0]}. Label both kinds of row, or use OutlierDetector.")

        repeats = repeats_by_weight(frame, codes, weights, options["seed"])
        codes = codes[repeats.rows]
        is_normal = normal_classes(classes, np.bincount(codes), self.normal)
        names = class_names(classes)
        table = repeats.take(frame).copy(deep=False)
        table[label] = pd.Categorical.from_codes(codes, names)
        options |= {"label": label, "normal": np.array(names)[is_normal].tolist()}
        self._train(table, options, dict(zip(names, repeats.class_weights, strict=True)))

        learned = self.model_.fitted.classes.names
        if lost := [value for value, name in zip(classes.tolist(), names, strict=True) if name not in learned]:
            del self.model_
            raise OdlibError(f"No row of the class {lost[0]!r} could be read. Mend its cells, or leave it out.")
        self.classes_ = classes
        self.outlier_classes_ = classes[~is_normal]
        self._model_classes = [learned.index(name) for name in names]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Give the rows that the model flags their likeliest outlier kind, and the others their likeliest normal class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.

        Raises
        ------
        OdlibError
            If a cell cannot be read, such as a word in a column of numbers.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each class's probability.

        The outlier kinds share the model's calibrated `probability`. Where that would contradict `predict`, it is moved
        to just past the tie.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        frame = self._frame_to_score(X)
        return class_probabilities(self.model_.fitted, frame, self._scores(frame))[:, self._model_classes]

    def decision_function(self, X: Any) -> np.ndarray:
        """Give scores by which to rank the rows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes the distance of the model's `score` from its threshold, positive for `classes_[1]`, whether
            that is the outlier kind or not. For more, the logarithm of `predict_proba`.
        """
        if len(getattr(self, "classes_", ())) > 2:
            return np.log(self.predict_proba(X).clip(_TINY))
        margin = self._scores(self._frame_to_score(X))["score"].to_numpy() - self.model_.threshold
        if self.classes_[1] in self.outlier_classes_:
            return margin
        return np.where(margin == 0, _TINY, -margin)  # a row at the threshold is normal


def _checked_labels(y: Any, frame: pd.DataFrame) -> np.ndarray:
    if y is None:
        raise OdlibError("OutlierClassifier requires y to be passed, but the target y is None. Use OutlierDetector.")
    labels = column_or_1d(y, warn=True)
    check_consistent_length(frame, labels)
    if pd.isna(labels).any():
        raise OdlibError("Input y contains NaN. Label every row, or use odlib.fit, which takes rows with no label.")
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def _label_name(y: Any, frame: pd.DataFrame) -> str:
    """The name under which a saved model looks for labels: that of y, unless a column has it."""
    name = getattr(y, "name", None)
    label = name if isinstance(name, str) and name.strip() else "label"
    taken = set(map(plain, frame.columns))
    while plain(label) in taken:
        label += "_"
    return label
