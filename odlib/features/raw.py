"""No extraction: the detector sees the scaled columns."""

from dataclasses import dataclass

from odlib.features.base import Examples
from odlib.kernels.tiles import Tiles
from odlib.options import MethodOptions


@dataclass(frozen=True)
class Raw:
    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions) -> Raw:
        return cls()

    def __call__(self, x: Tiles) -> Tiles:
        return x
