"""Distances from rows to a few weighted centres that stand for a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from odlib.kernels.checks import check_array, check_that
from odlib.kernels.lanes import fma, inlined, kernel, load, maximum, minimum, splat, sqrt, store, where
from odlib.kernels.tiles import Tiles, empty_tiles, from_tiles, to_tiles

_ROUNDS = 8
_SEEDINGS = 32


@dataclass(frozen=True)
class Centres:
    """Distances come from dot products, in float32: give them rows that are squashed and roughly centred."""

    points: np.ndarray  # (centres, columns), float32
    shares: np.ndarray  # of the rows, float32
    halvings: int = 8  # of the interval in which `distance_to_shares` looks for a quantile
    handicap: float = 0.0  # added to a squared distance, for each factor of e by which its centre is rarer than others

    @classmethod
    def fit(cls, rows: np.ndarray, count: int, rng: np.random.Generator, kept: float = 1.0) -> Centres:
        """k-means. If only the nearest share `kept` of the rows may move the centres, they start on random rows, and
        stray rows get none of their own. Otherwise they start spread out. Centres left with no row are dropped."""
        tiles = to_tiles(rows)
        seeds = rows[rng.choice(len(rows), count, replace=False)] if kept < 1 else _spread_out(rows, tiles, count, rng)
        centres = cls.from_points(seeds)
        for _ in range(_ROUNDS):
            distance, nearest = from_tiles(centres.nearest(tiles), len(rows)).T
            near = np.flatnonzero(distance <= np.quantile(distance, kept))
            by_centre = near[np.argsort(nearest[near], kind="stable")]
            _, firsts, sizes = np.unique(nearest[by_centre], return_index=True, return_counts=True)
            clusters = np.split(rows[by_centre], firsts[1:])
            means = np.array([cluster.mean(axis=0, dtype=np.float64) for cluster in clusters])
            centres = cls(means.astype(np.float32), (sizes / len(near)).astype(np.float32))
        return centres

    @classmethod
    def from_points(cls, points: np.ndarray) -> Centres:
        return cls(points, np.full(len(points), 1 / len(points), np.float32))

    def check(self) -> None:
        check_array(self.points, np.float32, None, None)
        check_array(self.shares, np.float32, len(self.points))
        check_that(len(self.points) and 0 <= self.halvings <= 64, "the centres have a setting out of range")

    def nearest(self, x: Tiles) -> Tiles:
        """Two columns: the distance to the nearest centre, and that centre's number."""
        out = empty_tiles(len(x), 2)
        _nearest(self._checked(x), *self._terms, empty_tiles(1, len(self.points)), out)
        return out

    def distance_to_shares(self, x: Tiles, shares: Sequence[float]) -> Tiles:
        """For each share below 1, the root mean square distance to that nearest share of the rows.

        This is the distance to a measure (Chazal, Cohen-Steiner and Merigot). Unlike the distance to the nearest
        centre, it stays large in a cluster that holds less than the share.
        """
        out = empty_tiles(len(x), len(shares))
        work = empty_tiles(1, len(self.points))
        _to_shares(self._checked(x), *self._terms, self.shares, np.array(shares, np.float32), self.halvings, work, out)
        return out

    @property
    def handicaps(self) -> np.ndarray | float:
        return self.handicap * np.log(self.shares.max() / self.shares) if self.handicap else 0.0

    def _checked(self, x: Tiles) -> Tiles:
        if x.shape[1] != self.points.shape[1]:
            raise ValueError(f"the centres have {self.points.shape[1]} columns, not {x.shape[1]}")
        return x

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and norms in |x - c|**2 = |x|**2 + slopes . x + norm."""
        slopes = np.ascontiguousarray(-2 * self.points)
        norms = np.square(self.points, dtype=np.float64).sum(axis=1) + self.handicaps
        return slopes, norms.astype(np.float32)


def _spread_out(rows: np.ndarray, tiles: Tiles, count: int, rng: np.random.Generator) -> np.ndarray:
    """The seeds of k-means++, drawn a few at a time."""
    seeds = []
    squared = np.full(len(rows), 1e30)
    for batch in np.array_split(np.arange(count), min(count, _SEEDINGS)):
        seeds.append(rows[rng.choice(len(rows), len(batch), p=squared / squared.sum())])
        distance = from_tiles(Centres.from_points(seeds[-1]).nearest(tiles), len(rows))[:, 0]
        squared = np.minimum(squared, distance**2 + 1e-12)
    return np.concatenate(seeds)


@inlined
def _squared_distances(x: Tiles, tile: int, slopes: np.ndarray, norms: np.ndarray, work: Tiles) -> None:
    count, columns = slopes.shape
    own = splat(0.0)
    for column in range(columns):
        value = load(x, tile * columns + column)
        own = fma(value, value, own)
    # Four centres share each load. Past the end they repeat the last one.
    for i in range(0, count, 4):
        j, k, m = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
        wa, wb, wc, wd = slopes[i], slopes[j], slopes[k], slopes[m]
        a, b, c, d = own + norms[i], own + norms[j], own + norms[k], own + norms[m]
        for column in range(columns):
            value = load(x, tile * columns + column)
            a, b = fma(value, wa[column], a), fma(value, wb[column], b)
            c, d = fma(value, wc[column], c), fma(value, wd[column], d)
        store(work, i, a)
        store(work, j, b)
        store(work, k, c)
        store(work, m, d)


@kernel
def _nearest(x: Tiles, slopes: np.ndarray, norms: np.ndarray, work: Tiles, out: Tiles) -> None:
    for tile in range(len(x)):
        _squared_distances(x, tile, slopes, norms, work)
        least, which = load(work, 0), splat(0.0)
        for j in range(1, len(norms)):
            squared = load(work, j)
            least, which = minimum(squared, least), where(squared < least, j, which)
        store(out, 2 * tile, sqrt(maximum(least, 0.0)))
        store(out, 2 * tile + 1, which)


@inlined
def _mean_within(work: Tiles, weights: np.ndarray, share: float, low: Any, high: Any, halvings: int) -> Any:
    """The mean of the lowest share of the work's lines, whose square roots have that quantile between the bounds."""
    for _ in range(halvings):
        middle, inside = (low + high) * 0.5, splat(0.0)
        squared = middle * middle
        for j in range(len(weights)):
            inside = where(load(work, j) < squared, inside + weights[j], inside)
        low, high = where(inside < share, middle, low), where(inside < share, high, middle)
    # t - E[max(t - d, 0)] / share peaks at the quantile, where it is the mean; just below, it falls very gently.
    edge, short = low * low, splat(0.0)
    for j in range(len(weights)):
        short = fma(maximum(edge - load(work, j), 0.0), weights[j], short)
    return edge - short / share


@kernel
def _to_shares(
    x: Tiles,
    slopes: np.ndarray,
    norms: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    halvings: int,
    work: Tiles,
    out: Tiles,
) -> None:
    for tile in range(len(x)):
        _squared_distances(x, tile, slopes, norms, work)
        least, mean = load(work, 0), splat(0.0)
        for j in range(len(norms)):
            least, mean = minimum(load(work, j), least), fma(load(work, j), weights[j], mean)
        least = maximum(least, 0.0)
        for k in range(len(shares)):
            most = least + maximum(mean - least, 0.0) / (1.0 - shares[k])  # Markov's inequality
            within = _mean_within(work, weights, shares[k], sqrt(least), sqrt(most), halvings)
            store(out, tile * len(shares) + k, sqrt(maximum(within, 0.0)))
