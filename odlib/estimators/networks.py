"""The probabilistic neural network and its ensemble, as classifiers."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from odlib.detectors.pnn import NETWORKS, class_probabilities, network, network_rows, network_sigmas
from odlib.errors import OdlibError
from odlib.estimators.base import PartEstimator
from odlib.kernels.density import Patterns
from odlib.kernels.tiles import apply
from odlib.tables.classes import rare_classes


class _Networks(ClassifierMixin, PartEstimator):
    def fit(self, X: Any, y: Any) -> Self:
        """Keep every row as a pattern, and choose the kernel width if none is given.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows: finite numbers, on comparable scales.
        y : array-like of shape (n_samples,)
            Their labels, of two classes or more.

        Returns
        -------
        self
        """
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        options = self._options()
        self.classes_, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise OdlibError(f"A PNN needs two classes or more, but y has one class: {self.classes_[0]}.")

        self.offset_ = np.median(X, axis=0)
        deviations = np.abs(X - self.offset_)
        # One factor for all columns, so that distances keep their proportions.
        self.scale_ = float(np.median(deviations[deviations > 0])) if deviations.any() else 1.0
        examples = self._examples(X, codes, _outlier_classes(sizes))

        given_sigma = None if options.sigma is None else options.sigma / self.scale_
        shards = network_rows(examples, options.shards or 1, options.seed)
        sigmas = network_sigmas(examples, len(shards), given_sigma, options.seed)
        networks = [network(examples, rows, sigma) for rows, sigma in zip(shards, sigmas, strict=True)]
        joined = Patterns.join(networks)

        # Back in the units of X, for the sigmas and for Eq. 2's factor of 1 / sigma.
        self.sigmas_ = sigmas * self.scale_
        self.patterns_ = replace(joined, log_weights=joined.log_weights - np.log(self.scale_))
        return self

    def log_density(self, X: Any) -> np.ndarray:
        """Give each class's log density, log f_k(x), by Eqs. 2 and 7.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        rows = self._checked_and_scaled(X)
        return apply(self.patterns_.log_density, rows)

    def decision_function(self, X: Any) -> np.ndarray:
        """Give scores by which to rank the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes log f_1(x) - log f_0(x), which is positive for `classes_[1]`. For more, `log_density`.
        """
        log_density = self.log_density(X)
        if len(self.classes_) == 2:
            return log_density[:, 1] - log_density[:, 0]
        return log_density

    def predict(self, X: Any) -> np.ndarray:
        """Give each row the class that is densest there. Classes count equally, however rare they are.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        densest = self.log_density(X).argmax(axis=1)
        return self.classes_[densest]


def _outlier_classes(sizes: np.ndarray) -> np.ndarray:
    """The rare classes or, where that gives no division, all but the largest."""
    rare = np.array(rare_classes(sizes.tolist()))
    if rare.all() or not rare.any():
        return np.arange(len(sizes)) != sizes.argmax()
    return rare


class PNN(_Networks):
    """A probabilistic neural network: each class's density is the mean of Gaussians centred on its rows.

        f_k(x) = sum over the n_k rows of class k of exp(-|x - x_i|**2 / (2 sigma**2)), over (n_k sigma)

    Columns count in their own units, so scale them first.

    Parameters
    ----------
    sigma : float, optional
        The kernel width. By default, the one with the best cross-validated detection rate.
    random_state : int, RandomState or None, default 0
        The seed of the cross-validation.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels seen in `fit`.
    sigmas_ : ndarray of shape (1,)
        The kernel width in use, in the units of `X`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame with text names.

    Examples
    --------
    The sums are taken in logs, so a row far from all others is still ranked:

    >>> from odlib import PNN
    >>> PNN(sigma=0.5).fit([[0.0], [1.0]], ["normal", "fraud"]).predict([[1000.0]]).tolist()
    ['fraud']
    """

    def __init__(self, sigma: float | None = None, *, random_state: Any = 0) -> None:
        self.sigma = sigma
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each class's share of the summed densities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`. Each row sums to 1.
        """
        return softmax(self.log_density(X), axis=1)


class PNNEnsemble(_Networks):
    """Several PNNs whose densities are summed (Eq. 7 of Chakraborty, Narayanan and Ghosh, 2019).

    Each holds a random share of the largest class and all rows of the others. Columns count in their own units, so
    scale them first.

    Parameters
    ----------
    shards : int, default 5
        The number of networks.
    sigma : float, optional
        One kernel width for all. By default their widths are evenly spaced over the plateau of the cross-validated
        detection rate. For that rate the outliers are the classes under 10% of the rows or, where that gives no
        division, all classes but the largest.
    random_state : int, RandomState or None, default 0
        The seed of the shares and of the cross-validation.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels seen in `fit`.
    sigmas_ : ndarray of shape (n_networks,)
        Each network's kernel width, in the units of `X`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame with text names.

    Examples
    --------
    >>> from odlib import PNNEnsemble
    >>> X = [[0.0], [0.1], [0.2], [0.3], [5.0]]
    >>> ensemble = PNNEnsemble(shards=2, sigma=0.5).fit(X, ["ok", "ok", "ok", "ok", "fraud"])
    >>> ensemble.predict([[0.15], [4.0]]).tolist()
    ['ok', 'fraud']
    """

    def __init__(self, shards: int = NETWORKS, *, sigma: float | None = None, random_state: Any = 0) -> None:
        self.shards = shards
        self.sigma = sigma
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the probabilities of the paper's Eqs. 8 and 9.

        For two classes these are only ever 0.269 and 0.731, so rank rows by `decision_function`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`. Each row sums to 1.
        """
        return class_probabilities(self.log_density(X))
