"""A mixture of Gaussians, each with a covariance of its own, and the distance between two sets of tiles."""

from dataclasses import dataclass

import numpy as np

from odlib.kernels.checks import check_array, check_that
from odlib.kernels.lanes import fma, kernel, load, maximum, minimum, splat, sqrt, store
from odlib.kernels.tiles import Tiles, empty_tiles


@dataclass(frozen=True)
class Gaussians:
    """The root of the least, over the components, of |whitening @ x + offset|**2 + penalty.

    That is twice minus the log of the likeliest component's density, up to a constant.
    """

    whitenings: np.ndarray  # (components, columns, columns), float32, lower triangular
    offsets: np.ndarray  # (components, columns), float32
    penalties: np.ndarray  # float32: for a wide component, and for a small share of the rows

    @classmethod
    def from_moments(cls, means: np.ndarray, covariances: np.ndarray, shares: np.ndarray) -> Gaussians:
        roots = np.linalg.cholesky(covariances)
        whitenings = np.tril(np.linalg.inv(roots))
        offsets = -np.einsum("gij,gj->gi", whitenings, means)
        penalties = 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1) - 2 * np.log(shares)
        return cls(*(each.astype(np.float32) for each in (whitenings, offsets, penalties - penalties.min() + 1)))

    def check(self) -> None:
        check_array(self.offsets, np.float32, None, None)
        components, columns = self.offsets.shape
        check_array(self.whitenings, np.float32, components, columns, columns)
        check_array(self.penalties, np.float32, components)
        check_that(components and columns, "a mixture is empty")

    def __call__(self, x: Tiles) -> Tiles:
        if x.shape[1] != self.offsets.shape[1]:
            raise ValueError(f"the Gaussians have {self.offsets.shape[1]} columns, not {x.shape[1]}")
        out = empty_tiles(len(x), 1)
        _least_energy(x, self.whitenings, self.offsets, self.penalties, out)
        return out


@kernel
def _least_energy(x: Tiles, whitenings: np.ndarray, offsets: np.ndarray, penalties: np.ndarray, out: Tiles) -> None:
    components, columns = offsets.shape
    last = columns - 1
    for tile in range(len(x)):
        least = splat(np.inf)
        for g in range(components):
            whitening, offset, energy = whitenings[g], offsets[g], splat(penalties[g])
            # Four outputs share each load. Past the end they repeat the last one, and are not added.
            for i in range(0, columns, 4):
                j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
                wa, wb, wc, wd = whitening[i], whitening[j], whitening[k], whitening[m]
                a, b, c, d = splat(offset[i]), splat(offset[j]), splat(offset[k]), splat(offset[m])
                for column in range(m + 1):
                    value = load(x, tile * columns + column)
                    a, b = fma(value, wa[column], a), fma(value, wb[column], b)
                    c, d = fma(value, wc[column], c), fma(value, wd[column], d)
                energy = fma(a, a, energy)
                energy = fma(b, b, energy) if j > i else energy
                energy = fma(c, c, energy) if k > j else energy
                energy = fma(d, d, energy) if m > k else energy
            least = minimum(energy, least)
        store(out, tile, sqrt(maximum(least, 0.0)))


def distances(x: Tiles, y: Tiles) -> Tiles:
    """One column: from each row of `x` to the same row of `y`."""
    if x.shape != y.shape:
        raise ValueError(f"rows of {x.shape[1]} columns have no distance to rows of {y.shape[1]}")
    out = empty_tiles(len(x), 1)
    _distances(x, y, out)
    return out


@kernel
def _distances(x: Tiles, y: Tiles, out: Tiles) -> None:
    columns = x.shape[1]
    for tile in range(len(x)):
        total = splat(0.0)
        for line in range(tile * columns, (tile + 1) * columns):
            gap = load(x, line) - load(y, line)
            total = fma(gap, gap, total)
        store(out, tile, sqrt(total))
