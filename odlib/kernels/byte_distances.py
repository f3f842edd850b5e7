"""The distance from a row's ranks to the nearest centre, in bytes: an instruction then takes four columns at once."""

from dataclasses import dataclass

import numpy as np

from odlib.kernels.centres import Centres
from odlib.kernels.curves import Curves, follow
from odlib.kernels.instructions import dot_bytes, least_integer, push_byte, splat_integer, to_float
from odlib.kernels.lanes import fma, kernel, load, maximum, minimum, prefetch, rounded, splat, sqrt, store
from odlib.kernels.tiles import Tiles, empty_tiles

# From the lowest rank to the highest. A row's ranks are rounded to whole steps, and a centre's to even ones.
STEPS = 252
_MIDDLE = 128  # the byte of the rank 0
_AHEAD = 16  # lines


@dataclass(frozen=True)
class ByteDistances:
    """`centres.nearest(ranks(x))` to about 0.005, for ranks from -0.5 to 0.5.

    In steps, with the centre at 2 c and the row at v: |v - 2 c|**2 = |v|**2 + 4 (offset - c . (v + _MIDDLE)).
    """

    ranks: Curves
    weights: np.ndarray  # (centres, words), int32: the bytes of -c, in the order in which `push_byte` leaves a row's
    offsets: np.ndarray

    @classmethod
    def from_centres(cls, ranks: Curves, centres: Centres) -> ByteDistances:
        ranks.check_width(centres.points.shape[1])
        halves = np.rint(centres.points * (STEPS / 2)).astype(np.int64)
        offsets = np.sum(halves * (halves + _MIDDLE), axis=1) + np.rint(centres.handicaps * (STEPS / 2) ** 2)
        weights = np.zeros((len(halves), (halves.shape[1] + 3) // 4), np.int64)
        for column, values in enumerate(halves.T):
            weights[:, column // 4] = weights[:, column // 4] << 8 | -values & 255
        # The kernel takes four centres at a time, so the last is repeated to fill its four.
        padded = np.arange(len(halves) + -len(halves) % 4).clip(max=len(halves) - 1)
        return cls(ranks, weights[padded].astype(np.int32), offsets[padded].astype(np.int32))

    def __call__(self, x: Tiles) -> Tiles:
        ranks = self.ranks
        ranks.check_width(x.shape[1])
        out = empty_tiles(len(x), 1)
        work = empty_tiles(1, self.weights.shape[1])
        _least(x, ranks.segments, ranks.starts, ranks.first_values, self.weights, self.offsets, work, out)
        return out


@kernel
def _least(
    x: Tiles,
    segments: np.ndarray,
    starts: np.ndarray,
    first_values: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    work: Tiles,
    out: Tiles,
) -> None:
    columns = len(first_values)
    for tile in range(len(x)):
        own, packed = splat(0.0), splat(0.0)
        for column in range(columns):
            prefetch(x, tile * columns + column + _AHEAD)
            steps = rounded(follow(load(x, tile * columns + column), column, segments, starts, first_values) * STEPS)
            # What an unfilled word keeps of the word before it meets weights of 0.
            own, packed = fma(steps, steps, own), push_byte(packed, steps + _MIDDLE)
            store(work, column // 4, packed)
        least = splat(np.inf)
        for i in range(0, len(offsets), 4):
            a, b = splat_integer(offsets[i]), splat_integer(offsets[i + 1])
            c, d = splat_integer(offsets[i + 2]), splat_integer(offsets[i + 3])
            for word in range(weights.shape[1]):
                packed = load(work, word)
                a, b = dot_bytes(a, packed, weights[i, word]), dot_bytes(b, packed, weights[i + 1, word])
                c, d = dot_bytes(c, packed, weights[i + 2, word]), dot_bytes(d, packed, weights[i + 3, word])
            least = minimum(least, to_float(least_integer(least_integer(a, b), least_integer(c, d))))
        store(out, tile, sqrt(maximum(fma(least, 4.0, own), 0.0)) / STEPS)
