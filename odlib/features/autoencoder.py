"""The papers' autoencoders. They read no labels, so labelled and unlabelled rows both train them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from odlib.features.base import Examples
from odlib.features.pca import reduced_dimension
from odlib.kernels.adadelta import train_autoencoder
from odlib.kernels.dense import Dense
from odlib.kernels.tiles import Tiles, apply
from odlib.options import Activation, MethodOptions
from odlib.stats.sampling import in_proportion

DEPTH, EPOCHS, MOST_ROWS = 3, 200, 20_000
ACTIVATION: Activation = "tanh"


@dataclass(frozen=True)
class StackedEncoders:
    """The encoders of autoencoders trained greedily, each on the code of the one before (Eq. 5)."""

    encoders: tuple[Dense, ...]

    @classmethod
    def depth(cls, options: MethodOptions) -> int:
        return options.depth or DEPTH

    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions) -> Self:
        rng = np.random.default_rng(options.seed)
        code = examples.x[in_proportion(examples.weights, rng, MOST_ROWS)]
        width = reduced_dimension(code.shape[1], options)
        encoders = []
        for _ in range(cls.depth(options)):
            encoder, _ = train_autoencoder(code, width, options.activation or ACTIVATION, options.epochs or EPOCHS, rng)
            encoders.append(encoder)
            code = apply(encoder, code)
        return cls(tuple(encoders))

    def __call__(self, x: Tiles) -> Tiles:
        for encoder in self.encoders:
            x = encoder(x)
        return x


@dataclass(frozen=True)
class Autoencoder(StackedEncoders):
    """One hidden layer, whatever the depth option says."""

    @classmethod
    def depth(cls, options: MethodOptions) -> int:
        return 1
