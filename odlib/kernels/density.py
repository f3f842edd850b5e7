"""The PNN's pattern and summation layers (Eqs. 1 and 2), fused and in logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from odlib.kernels.checks import MOST_CLASSES, check_array, check_indices, check_that
from odlib.kernels.lanes import (
    LN2,
    WIDTH,
    any_lane,
    exp2,
    fma,
    inlined,
    kernel,
    load,
    log,
    maximum,
    minimum,
    splat,
    store,
)
from odlib.kernels.tiles import Tiles, empty_tiles

_RUN = 32  # patterns whose exponents are held at once, to find the largest before any is raised
_LOWEST = -3e38


@dataclass(frozen=True)
class Patterns:
    """Weighted Gaussian patterns. Class k has the density

        f_k(x) = sum over its patterns j of exp(log_weights[j] - |x - centres[j]|**2 / (2 sigmas[j]**2))

    Each pattern has its own sigma, so the sum of several networks (Eq. 7) is their patterns joined.
    """

    centres: np.ndarray  # (patterns, dimensions), float32, in class order
    log_weights: np.ndarray
    sigmas: np.ndarray
    classes: np.ndarray
    class_count: int

    @classmethod
    def from_arrays(
        cls, centres: np.ndarray, log_weights: Any, sigmas: Any, classes: Any, class_count: int
    ) -> Patterns:
        """Patterns in any order. A single weight, sigma or class holds for all."""
        log_weights, sigmas, classes = (np.broadcast_to(each, len(centres)) for each in (log_weights, sigmas, classes))
        order = np.argsort(classes, kind="stable")
        return cls(
            np.ascontiguousarray(centres[order], np.float32),
            log_weights[order].astype(np.float64),
            sigmas[order].astype(np.float64),
            classes[order].astype(np.int32),
            class_count,
        )

    @classmethod
    def join(cls, networks: Sequence[Patterns]) -> Patterns:
        """The network whose densities are the sums of these networks'."""
        return cls.from_arrays(
            np.concatenate([network.centres for network in networks]),
            np.concatenate([network.log_weights for network in networks]),
            np.concatenate([network.sigmas for network in networks]),
            np.concatenate([network.classes for network in networks]),
            max(network.class_count for network in networks),
        )

    def check(self) -> None:
        check_array(self.centres, np.float32, None, None)
        check_array(self.log_weights, np.float64, len(self.centres))
        check_array(self.sigmas, np.float64, len(self.centres))
        check_array(self.classes, np.int32, len(self.centres))
        check_indices(self.classes, self.class_count)
        check_that(len(self.centres) and (self.sigmas > 0).all(), "a PNN has no patterns, or a sigma is not positive")
        check_that((np.diff(self.classes) >= 0).all(), "a PNN's patterns are out of order")
        check_that(self.class_count <= MOST_CLASSES, "a PNN has too many classes")

    def log_density(self, x: Tiles) -> Tiles:
        """log f_k(x) for each class, as float64 tiles. A class with no pattern gives minus infinity."""
        if x.shape[1] != self.centres.shape[1]:
            raise ValueError(f"the patterns have {self.centres.shape[1]} dimensions, not {x.shape[1]}")
        out = empty_tiles(len(x), self.class_count, np.float64)
        _log_density(x, self.centres, *self._constants, empty_tiles(1, _RUN + 2 * x.shape[1] + 1), out)
        return out

    @cached_property
    def _constants(self) -> tuple[np.ndarray, ...]:
        slopes = (-0.5 / LN2 / self.sigmas**2).astype(np.float32)
        starts = np.searchsorted(self.classes, np.arange(self.class_count + 1))
        gentlest = np.full(self.class_count, _LOWEST, np.float32)
        np.maximum.at(gentlest, self.classes, slopes)
        low = self.centres.min(axis=0)
        high = self.centres.max(axis=0)
        margin = high - low
        return (self.log_weights / LN2).astype(np.float32), slopes, starts, gentlest, low - margin, high + margin


@inlined
def _near_exponents(work: Tiles, centres: np.ndarray, first: int, last: int, offsets: Any, slopes: Any) -> Any:
    top = splat(_LOWEST)
    for j in range(first, last, 2):
        k = min(j + 1, last - 1)
        one, other = centres[j], centres[k]
        a, b = splat(0.0), splat(0.0)
        for d in range(centres.shape[1]):
            value = load(work, _RUN + d)
            p, q = value - one[d], value - other[d]
            a, b = fma(p, p, a), fma(q, q, b)
        a, b = fma(a, slopes[j], offsets[j]), fma(b, slopes[k], offsets[k])
        store(work, j - first, a)
        store(work, k - first, b)
        top = maximum(top, maximum(a, b))
    return top


@inlined
def _far_exponents(
    work: Tiles, centres: np.ndarray, first: int, last: int, offsets: Any, slopes: Any, gentlest: float
) -> Any:
    """As `_near_exponents`, to the last bit for rows inside the box, less `gentlest * |excess|**2` for the others."""
    dimensions = centres.shape[1]
    top = splat(_LOWEST)
    for j in range(first, last):
        a = splat(0.0)
        for d in range(dimensions):
            p = load(work, _RUN + d) - centres[j, d]
            a = fma(p, p + load(work, _RUN + dimensions + d), a)
        a = fma(load(work, _RUN + 2 * dimensions), slopes[j] - gentlest, fma(a, slopes[j], offsets[j]))
        store(work, j - first, a)
        top = maximum(top, a)
    return top


@kernel
def _log_density(
    x: Tiles,
    centres: np.ndarray,
    offsets: np.ndarray,
    slopes: np.ndarray,
    starts: np.ndarray,
    gentlest: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    work: Tiles,
    out: Tiles,
) -> None:
    dimensions, classes = centres.shape[1], len(gentlest)
    for tile in range(len(x)):
        # A far row is split into a point in a box around the patterns and an excess. The excess squared is the same
        # for all patterns and would drown their differences in float32, so it is added last, in float64.
        beyond = splat(0.0)
        for d in range(dimensions):
            value = load(x, tile * dimensions + d)
            inside = minimum(maximum(value, low[d]), high[d])
            excess = value - inside
            store(work, _RUN + d, inside)
            store(work, _RUN + dimensions + d, excess + excess)
            beyond = fma(excess, excess, beyond)
        store(work, _RUN + 2 * dimensions, minimum(beyond, -_LOWEST))
        far = any_lane(beyond > 0.0)
        for k in range(classes):
            if starts[k] == starts[k + 1]:
                store(out, tile * classes + k, splat(-np.inf))
                continue
            top, total = splat(_LOWEST), splat(0.0)
            for first in range(starts[k], starts[k + 1], _RUN):
                last = min(first + _RUN, starts[k + 1])
                if far:
                    peak = _far_exponents(work, centres, first, last, offsets, slopes, gentlest[k])
                else:
                    peak = _near_exponents(work, centres, first, last, offsets, slopes)
                peak = maximum(peak, top)
                run = splat(0.0)
                for j in range(last - first):
                    run += exp2(load(work, j) - peak)
                top, total = peak, fma(total, exp2(top - peak), run)
            store(out, tile * classes + k, fma(top, LN2, log(total)))
            if far:
                for d in range(dimensions):
                    for lane in range(WIDTH):
                        twice = np.float64(work[0, _RUN + dimensions + d, lane])
                        out[tile, k, lane] += gentlest[k] * (LN2 / 4) * twice * twice
