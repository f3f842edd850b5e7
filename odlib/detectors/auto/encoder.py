"""The default method's features: stacked autoencoders, fine-tuned so that a PNN on their codes tells the classes."""

from dataclasses import dataclass
from typing import Self

from odlib.features.base import Examples
from odlib.kernels.dense import Dense, through
from odlib.kernels.lanes import asinh, kernel, load, store
from odlib.kernels.tiles import Tiles, empty_tiles
from odlib.options import MethodOptions


@dataclass(frozen=True)
class Encoder:
    layers: tuple[Dense, ...]

    def __call__(self, x: Tiles) -> Tiles:
        squashed = empty_tiles(len(x), x.shape[1])
        _squash(x, squashed)
        return through(self.layers, squashed)


@dataclass(frozen=True)
class TunedEncoder:
    """One encoder for each member that is trained. The first one's code is the features, as charts show them."""

    encoders: tuple[Encoder, ...]

    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions) -> Self:
        from odlib.detectors.auto.tuning import tuned_layers

        return cls(tuple(map(Encoder, tuned_layers(examples, options))))

    def __call__(self, x: Tiles) -> Tiles:
        return self.encoders[0](x)


@kernel
def _squash(x: Tiles, out: Tiles) -> None:
    for line in range(len(x) * x.shape[1]):
        store(out, line, asinh(load(x, line)))
