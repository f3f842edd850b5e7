"""One shard's PNN, condensed to weighted centres so that scoring does not slow down as the table grows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from odlib.detectors.auto.batches import shares_of_side
from odlib.detectors.auto.folds import member_count
from odlib.detectors.auto.voters.base import MemberData, Vote, Voter
from odlib.kernels.centres import Centres
from odlib.kernels.checks import check_array
from odlib.kernels.density import Patterns
from odlib.kernels.tiles import Tiles, apply
from odlib.stats.sampling import at_most, inlier_shards

_CENTRES = 32  # for each side, normal or outlier
_LEAST_CENTRES = 8  # for each class
_ROWS_PER_CENTRE = 250
_SIGMAS = 1.0, 1.4  # from the width that the encoders were tuned for, to a smoother one
_LEAST_SHARD = 64  # a normal class with fewer rows in a shard is kept whole, like the rare ones


@dataclass(frozen=True)
class CondensedPNN(Voter):
    """Votes by the log ratio of the two sides' densities, bent by asinh: far out, the ratio means little."""

    usual_slope: ClassVar[float] = 0.25

    patterns: Patterns
    outlier: np.ndarray
    bend: float = 6.0  # the log ratio up to which the vote is nearly straight
    class_weight: float = 0.4  # in naming the class, against 1 for the random trees

    @classmethod
    def fit(cls, data: MemberData) -> CondensedPNN:
        examples = data.examples
        rng = data.rng
        centres = []
        weights = []
        classes = []
        for k, (rows, share) in enumerate(zip(_shard_rows(data), shares_of_side(examples), strict=True)):
            count = max(round(_CENTRES * share), _LEAST_CENTRES)
            codes = apply(data.encoder, examples.x[at_most(rows, count * _ROWS_PER_CENTRE, rng)])
            middle = codes.mean(axis=0)
            condensed = Centres.fit(codes - middle, min(count, len(codes)), rng)
            centres.append(condensed.points + middle)
            weights.append(condensed.shares * share)
            classes.append(np.full(len(condensed.shares), k))
        sigma = data.options.sigma or np.linspace(*_SIGMAS, member_count(data.options))[data.plan.number]
        log_weights = np.log(np.concatenate(weights))
        patterns = Patterns.from_arrays(
            np.concatenate(centres), log_weights, sigma, np.concatenate(classes), len(examples.outlier)
        )
        return cls(patterns, examples.outlier)

    def check(self) -> None:
        check_array(self.outlier, bool, self.patterns.class_count)

    def __call__(self, x: Tiles, code: Tiles) -> Vote:
        log_density = self.patterns.log_density(code).transpose(1, 0, 2)
        if len(self.outlier) == 2:
            shares = None
            normal = log_density[self.outlier.argmin()]
            outlying = log_density[self.outlier.argmax()]
        else:
            shares = np.ones((len(self.outlier), log_density[0].size), np.float32)
            normal = _sum_side(log_density, np.flatnonzero(~self.outlier), shares)
            outlying = _sum_side(log_density, np.flatnonzero(self.outlier), shares)
            shares *= self.class_weight
        ratio = ((outlying - normal) * (1 / self.bend)).clip(-1e18, 1e18).astype(np.float32)
        return Vote(self.bend * np.arcsinh(ratio.ravel()), shares)


def _shard_rows(data: MemberData) -> list[np.ndarray]:
    """For each class, the rows that become patterns: one shard of the inliers, and all of the rare classes."""
    inliers = np.flatnonzero(data.examples.is_normal)
    shards = inlier_shards(inliers, member_count(data.options), data.options.seed + 1)
    shard = shards[data.plan.number % len(shards)]
    by_class = []
    for known in data.plan.known:
        in_shard = np.intersect1d(known, shard, assume_unique=True)
        by_class.append(in_shard if len(in_shard) >= _LEAST_SHARD else known)
    return by_class


def _sum_side(log_density: np.ndarray, classes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The log of these classes' summed density. Each one's share of the sum is written into `shares`."""
    if len(classes) == 1:
        return log_density[classes[0]]
    top = log_density[classes].max(axis=0)
    relative = np.exp((log_density[classes] - top).clip(-60).astype(np.float32))
    total = sum(relative)
    shares[classes] = (relative / total).reshape(len(classes), -1)
    return top + np.log(total)
