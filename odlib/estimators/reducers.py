"""The papers' feature extractors, as transformers."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from odlib.estimators.base import PartEstimator
from odlib.features.autoencoder import ACTIVATION, DEPTH, EPOCHS, StackedEncoders
from odlib.features.base import Extractor
from odlib.features.hybrid import Hybrid
from odlib.features.pca import reduced_dimension
from odlib.kernels.tiles import apply
from odlib.options import Activation
from odlib.stats.sampling import UNLABELLED


class _Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, PartEstimator):
    _extractor_type: ClassVar[type[Extractor]]
    standardise: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the reduction.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows: finite numbers.
        y : ignored
            It is there for pipelines.

        Returns
        -------
        self
        """
        X = validate_data(self, X, dtype=np.float64)
        options = self._options()
        self.offset_ = 0.0
        self.scale_ = 1.0
        if self.standardise:
            scaler = StandardScaler().fit(X)
            self.offset_ = scaler.mean_
            self.scale_ = scaler.scale_
        examples = self._examples(X, y=np.full(len(X), UNLABELLED), outlier=np.empty(0, bool))
        self.extractor_ = self._extractor_type.fit(examples, options)
        self._n_features_out = reduced_dimension(X.shape[1], options)  # `get_feature_names_out` reads this
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Reduce rows to the extracted features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to reduce.

        Returns
        -------
        ndarray of shape (n_samples, dimension)
            The features, as float32.
        """
        rows = self._checked_and_scaled(X)
        return apply(self.extractor_, rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class StackedAutoencoder(_Reducer):
    """Autoencoders of equal width, each trained on the code of the one before, by Adadelta on the squared error.

    Parameters
    ----------
    dimension : int, optional
        The number of features to extract. By default half of the columns, between 2 and 20.
    depth : int, default 3
        The number of autoencoders.
    epochs : int, default 200
        An autoencoder's passes over its rows, of which it takes at most 20,000.
    activation : {"linear", "relu", "sigmoid", "tanh"}, default "tanh"
        The activation of an autoencoder's code.
    standardise : bool, default True
        Whether to standardise the columns first.
    random_state : int, RandomState or None, default 0
        The seed of the first weights and of the order of the rows.

    Attributes
    ----------
    offset_, scale_ : ndarray of shape (n_features_in_,) or float
        The columns' means and standard deviations, or 0 and 1 without `standardise`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame with text names.

    Examples
    --------
    >>> import numpy as np
    >>> from odlib import StackedAutoencoder
    >>> StackedAutoencoder(2, depth=4).fit_transform(np.arange(40.0).reshape(8, 5)).shape
    (8, 2)
    """

    _extractor_type = StackedEncoders

    def __init__(
        self,
        dimension: int | None = None,
        *,
        depth: int = DEPTH,
        epochs: int = EPOCHS,
        activation: Activation = ACTIVATION,
        standardise: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.dimension = dimension
        self.depth = depth
        self.epochs = epochs
        self.activation = activation
        self.standardise = standardise
        self.random_state = random_state


class HybridReducer(_Reducer):
    """The weighted average of principal components and a one-layer autoencoder's code (Thomas and Judith).

        P = (pca_weight * minmax(PCA(x)) + ae_weight * minmax(AE(x))) / (pca_weight + ae_weight)

    Parameters
    ----------
    dimension : int, optional
        The number of features to extract. By default half of the columns, between 2 and 20.
    pca_weight, ae_weight : float, default 1.0
        The weights of the principal components and of the code. One of them may be 0.
    epochs : int, default 200
        An autoencoder's passes over its rows, of which it takes at most 20,000.
    activation : {"linear", "relu", "sigmoid", "tanh"}, default "tanh"
        The activation of an autoencoder's code.
    standardise : bool, default True
        Whether to standardise the columns first.
    random_state : int, RandomState or None, default 0
        The seed of the first weights and of the order of the rows.

    Attributes
    ----------
    offset_, scale_ : ndarray of shape (n_features_in_,) or float
        The columns' means and standard deviations, or 0 and 1 without `standardise`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame with text names.

    Examples
    --------
    The minima and maxima are the training rows', so a row's features do not depend on its batch, and a row beyond the
    training range leaves the unit box:

    >>> from odlib import HybridReducer
    >>> reducer = HybridReducer(1, ae_weight=0).fit([[0.0], [1.0], [2.0]])
    >>> reducer.transform([[1.0], [6.0]]).round(3).tolist()
    [[0.5], [3.0]]
    """

    _extractor_type = Hybrid

    def __init__(
        self,
        dimension: int | None = None,
        *,
        pca_weight: float = 1.0,
        ae_weight: float = 1.0,
        epochs: int = EPOCHS,
        activation: Activation = ACTIVATION,
        standardise: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.dimension = dimension
        self.pca_weight = pca_weight
        self.ae_weight = ae_weight
        self.epochs = epochs
        self.activation = activation
        self.standardise = standardise
        self.random_state = random_state
