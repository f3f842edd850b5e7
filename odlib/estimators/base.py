"""From scikit-learn's conventions to those of odlib's parts."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from odlib.features.base import Examples
from odlib.options import MethodOptions

_LIMIT = 1e12  # the kernels square their input in float32


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


class PartEstimator(BaseEstimator):
    """Its parameters carry the names of the options they set.

    Rows are shifted by `offset_` and divided by `scale_` in float64 before they reach the float32 kernels, so that a
    column of timestamps or of tiny values loses no precision.
    """

    random_state: Any
    offset_: np.ndarray | float
    scale_: np.ndarray | float

    def _options(self) -> MethodOptions:
        options = {name: value for name, value in self.get_params().items() if name in MethodOptions.model_fields}
        return MethodOptions.checked(options | {"seed": seed_from(self.random_state)})

    def _examples(self, X: np.ndarray, y: np.ndarray, outlier: np.ndarray) -> Examples:
        return Examples(x=self._scaled(X), y=y, weights=np.ones(len(X)), outlier=outlier, sources=np.arange(X.shape[1]))

    def _checked_and_scaled(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        return self._scaled(X)

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        scaled = (X - self.offset_) / self.scale_
        return np.clip(scaled, -_LIMIT, _LIMIT).astype(np.float32)
