"""A member's encoder: that of an autoencoder, fine-tuned so that a PNN on its code tells the classes."""

from dataclasses import dataclass

from odlib.kernels.dense import Dense, through
from odlib.kernels.lanes import asinh, kernel, load, store
from odlib.kernels.tiles import Tiles, empty_tiles


@dataclass(frozen=True)
class Encoder:
    layers: tuple[Dense, ...]

    def __call__(self, x: Tiles) -> Tiles:
        squashed = empty_tiles(len(x), x.shape[1])
        _squash(x, squashed)
        return through(self.layers, squashed)


@kernel
def _squash(x: Tiles, out: Tiles) -> None:
    for line in range(len(x) * x.shape[1]):
        store(out, line, asinh(load(x, line)))
