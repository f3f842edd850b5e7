"""The hybrid reduction: a weighted average of min-max scaled principal components and autoencoder code."""

from dataclasses import dataclass

import numpy as np

from odlib.features.autoencoder import Autoencoder
from odlib.features.base import Examples
from odlib.features.pca import PrincipalComponents
from odlib.kernels.checks import check_that
from odlib.kernels.tiles import Tiles, apply
from odlib.options import MethodOptions

_FLAT = 1e-6  # a range this much smaller than the largest is float32 rounding, which scaling would blow up


@dataclass(frozen=True)
class ScaledReduction:
    """One term of the hybrid paper's Eq. 1. The range is the training rows'; later rows may fall outside it."""

    reduction: PrincipalComponents | Autoencoder
    low: np.ndarray  # (dimensions, 1)
    gain: np.ndarray  # the share of the weight, over the range

    @classmethod
    def fit(cls, reduction: PrincipalComponents | Autoencoder, x: np.ndarray, share: float) -> ScaledReduction:
        reduced = apply(reduction, x).T
        low = reduced.min(axis=1, keepdims=True)
        span = np.ptp(reduced, axis=1, keepdims=True)
        span = np.where(span > _FLAT * span.max(), span, span.max() or 1)
        return cls(reduction, low, share / span)

    def check(self) -> None:
        check_that(self.low.shape == self.gain.shape, "the ranges of a reduction differ in number")

    def __call__(self, x: Tiles) -> Tiles:
        reduced = self.reduction(x)
        reduced -= self.low
        reduced *= self.gain
        return reduced


@dataclass(frozen=True)
class Hybrid:
    components: ScaledReduction
    code: ScaledReduction

    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions) -> Hybrid:
        total = options.pca_weight + options.ae_weight
        return cls(
            ScaledReduction.fit(PrincipalComponents.fit(examples, options), examples.x, options.pca_weight / total),
            ScaledReduction.fit(Autoencoder.fit(examples, options), examples.x, options.ae_weight / total),
        )

    def __call__(self, x: Tiles) -> Tiles:
        average = self.components(x)
        average += self.code(x)
        return average
