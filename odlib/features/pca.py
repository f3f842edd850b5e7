"""Principal components, and the dimension that all reductions share."""

import math
from dataclasses import dataclass

from odlib.errors import OdlibError
from odlib.features.base import Examples
from odlib.kernels.dense import Dense
from odlib.kernels.tiles import Tiles
from odlib.options import MethodOptions
from odlib.stats.pca import principal_components


def reduced_dimension(columns: int, options: MethodOptions) -> int:
    """The option, or else half of the columns, between 2 and 20."""
    return options.dimension or min(max(math.ceil(columns / 2), 2), 20, columns)


@dataclass(frozen=True)
class PrincipalComponents:
    layer: Dense

    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions) -> PrincipalComponents:
        columns = examples.x.shape[1]
        dimension = reduced_dimension(columns, options)
        if dimension > columns:
            raise OdlibError(
                f"PCA cannot give {dimension} dimensions from {columns} feature(s). Ask for {columns} or fewer."
            )
        return cls(principal_components(examples.x, dimension, examples.weights))

    def __call__(self, x: Tiles) -> Tiles:
        return self.layer(x)
