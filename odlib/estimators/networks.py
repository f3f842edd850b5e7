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
        """Keep every row as a pattern."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise OdlibError(f"A PNN needs two classes or more, but y has one class: {self.classes_[0]}.")
        self.offset_ = np.median(X, axis=0)
        deviations = np.abs(X - self.offset_)
        # One factor for all columns, so that distances keep their proportions.
        self.scale_ = float(np.median(deviations[deviations > 0])) if deviations.any() else 1.0
        outlier = np.array(rare_classes(sizes.tolist()))
        if outlier.all() or not outlier.any():
            outlier = np.arange(len(sizes)) != sizes.argmax()
        examples, options = self._examples(X, codes, outlier), self._options()
        shards = network_rows(examples, options.shards or 1, options.seed)
        sigmas = network_sigmas(examples, len(shards), options.sigma and options.sigma / self.scale_, options.seed)
        joined = Patterns.join([network(examples, rows, sigma) for rows, sigma in zip(shards, sigmas, strict=True)])
        # Back in the units of X, for the sigmas and for Eq. 2's factor of 1 / sigma.
        self.sigmas_ = sigmas * self.scale_
        self.patterns_ = replace(joined, log_weights=joined.log_weights - np.log(self.scale_))
        return self

    def log_density(self, X: Any) -> np.ndarray:
        """log f_k(x) by Eqs. 2 and 7, with a column for each of `classes_`."""
        rows = self._rows(X)
        return apply(self.patterns_.log_density, rows)

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes log f_1(x) - log f_0(x); for more, `log_density`."""
        logs = self.log_density(X)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict(self, X: Any) -> np.ndarray:
        """The densest class. Classes count equally, however rare they are."""
        densest = self.log_density(X).argmax(axis=1)
        return self.classes_[densest]


class PNN(_Networks):
    """A probabilistic neural network: each class's density is the mean of Gaussians centred on its rows.

        f_k(x) = sum over the n_k rows of class k of exp(-|x - x_i|**2 / (2 sigma**2)), over (n_k sigma)

    Columns count in their own units, so scale them first. With `sigma=None`, the sigma with the best cross-validated
    detection rate is taken; `sigmas_` holds it. The sums are taken in logs, so a row far from all is still ranked:

    >>> PNN(sigma=0.5).fit([[0.0], [1.0]], ["normal", "fraud"]).predict([[1000.0]]).tolist()
    ['fraud']
    """

    def __init__(self, sigma: float | None = None, *, random_state: Any = 0) -> None:
        self.sigma = sigma
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the summed densities."""
        return softmax(self.log_density(X), axis=1)


class PNNEnsemble(_Networks):
    """`shards` networks whose densities are summed (Eq. 7 of Chakraborty, Narayanan and Ghosh, 2019).

    Each holds a random share of the largest class and all rows of the others. Their sigmas, in `sigmas_`, are evenly
    spaced over the plateau of the cross-validated detection rate, unless `sigma` gives one for all. For that rate the
    outliers are the classes under 10% of the rows, or where that gives no division, all classes but the largest.
    """

    def __init__(self, shards: int = NETWORKS, *, sigma: float | None = None, random_state: Any = 0) -> None:
        self.shards = shards
        self.sigma = sigma
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        """The paper's Eqs. 8 and 9. For two classes these give only 0.269 and 0.731: rank by `decision_function`."""
        return class_probabilities(self.log_density(X))
