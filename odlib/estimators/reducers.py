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
    _part: ClassVar[type[Extractor]]
    standardise: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the reduction. `y` is not read."""
        X, options = validate_data(self, X, dtype=np.float64), self._options()
        scaler = StandardScaler().fit(X)
        self.offset_, self.scale_ = (scaler.mean_, scaler.scale_) if self.standardise else (0.0, 1.0)
        self.extractor_ = self._part.fit(self._examples(X, np.full(len(X), UNLABELLED), np.empty(0, bool)), options)
        self._n_features_out = reduced_dimension(X.shape[1], options)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The reduced rows, as float32."""
        rows = self._rows(X)
        return apply(self.extractor_, rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class StackedAutoencoder(_Reducer):
    """`depth` autoencoders of `dimension` units, each trained on the code of the one before.

    Each learns by Adadelta on the mean squared error, for `epochs` passes over at most 20,000 rows. The default
    dimension is half of the columns, between 2 and 20. Columns are standardised first, unless `standardise` is off.

    >>> StackedAutoencoder(2, depth=4).fit_transform(np.arange(40.0).reshape(8, 5)).shape
    (8, 2)
    """

    _part = StackedEncoders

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

    The other parameters are those of `StackedAutoencoder`. The minima and maxima are the training rows', so a row's
    features do not depend on its batch, and a row beyond the training range leaves the unit box:

    >>> reducer = HybridReducer(1, ae_weight=0).fit([[0.0], [1.0], [2.0]])
    >>> reducer.transform([[1.0], [6.0]]).round(3).tolist()
    [[0.5], [3.0]]
    """

    _part = Hybrid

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
