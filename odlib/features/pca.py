"""Principal components, and the dimension that all reductions share."""

import math
from dataclasses import dataclass

import numpy as np

from odlib.errors import OdlibError
from odlib.features.base import Examples
from odlib.kernels.dense import Dense
from odlib.kernels.tiles import Tiles
from odlib.options import MethodOptions


def reduced_dimension(columns: int, options: MethodOptions) -> int:
    """The option, or else half of the columns, between 2 and 20."""
    return options.dimension or min(max(math.ceil(columns / 2), 2), 20, columns)


@dataclass(frozen=True)
class PrincipalComponents:
    layer: Dense

    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions) -> "PrincipalComponents":
        columns = examples.x.shape[1]
        dimension = reduced_dimension(columns, options)
        if dimension > columns:
            raise OdlibError(
                f"PCA cannot give {dimension} dimensions from {columns} feature(s). Ask for {columns} or fewer."
            )
        mean = np.average(examples.x, axis=0, weights=examples.weights.astype(np.float64))
        covariance = np.cov(examples.x, rowvar=False, aweights=examples.weights, bias=True).reshape(columns, columns)
        axes = np.linalg.eigh(covariance).eigenvectors.T[::-1][:dimension]
        # An eigenvector's sign is arbitrary, but hybrid features depend on it: make the largest entry positive.
        axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1))
        return cls(Dense.from_arrays(axes, -axes @ mean))

    def __call__(self, x: Tiles) -> Tiles:
        return self.layer(x)
