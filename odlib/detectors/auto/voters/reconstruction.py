"""A denoising autoencoder's error. It learns what is normal from the rows that have no label."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from odlib.detectors.auto.views import value_space
from odlib.detectors.auto.voters.base import MemberData, Vote, Voter
from odlib.features.base import Examples
from odlib.kernels.curves import Curves
from odlib.kernels.dense import Dense, through
from odlib.kernels.gaussians import distances
from odlib.kernels.tiles import Tiles, apply, to_tiles
from odlib.stats.sampling import UNLABELLED, at_most

_LEAST_UNLABELLED, _MOST_UNLABELLED = 200, 16_000
_CLEAN_SHARE = 0.75  # of the unlabelled rows: those that the other voters find most normal
_STEPS = 500


@dataclass(frozen=True)
class Reconstruction(Voter):
    """Votes by the log of how far the network moves a row, as a z-score among the rows that it learned from."""

    usual_slope: ClassVar[float] = 0.3

    space: Curves
    network: tuple[Dense, ...]
    centre: float = 0.0
    spread: float = 1.0
    least_error: float = 1e-3
    most_odds: float = 6.0  # a row that is merely far out is left to novelty

    @classmethod
    def suits(cls, examples: Examples) -> bool:
        """Where most rows have a label, the other voters have seen what is normal."""
        is_unlabelled = examples.y == UNLABELLED
        is_most = np.average(is_unlabelled, weights=examples.weights) > 0.5
        return bool(is_most and is_unlabelled.sum() >= _LEAST_UNLABELLED)

    @classmethod
    def fit(cls, data: MemberData) -> Reconstruction:
        from odlib.detectors.auto.denoising import denoising_layers

        x = _clean_rows(data)
        space = value_space(x)
        unscaled = cls(space, denoising_layers(apply(space, x), data.rng, _STEPS))
        errors = apply(unscaled._log_error, x).astype(np.float64)
        return cls(space, unscaled.network, float(errors.mean()), max(float(errors.std()), 0.1))

    def __call__(self, x: Tiles, code: Tiles) -> Vote:
        z = (self._log_error(x).ravel() - self.centre) / self.spread
        return Vote(z.clip(-self.most_odds, self.most_odds))

    def _log_error(self, x: Tiles) -> Tiles:
        points = self.space(x)
        return np.log(distances(points, through(self.network, points)) + self.least_error)


def _clean_rows(data: MemberData) -> np.ndarray:
    """Unlabelled rows, less the suspects. The network would learn to reconstruct any outliers among them."""
    unlabelled = np.flatnonzero(data.examples.y == UNLABELLED)
    untested = np.setdiff1d(unlabelled, data.plan.tested, assume_unique=True)
    # The later rows may be all that lack a label.
    rows = untested if len(untested) >= _LEAST_UNLABELLED // 2 else unlabelled
    x = data.examples.x[at_most(rows, _MOST_UNLABELLED, data.rng)]
    tiles = to_tiles(x)
    code = data.encoder(tiles)
    votes = [voter.usual_slope * voter.pool([voter(tiles, code)]).score for voter in data.voters.values()]
    most_normal_first = np.argsort(np.sum(votes, axis=0)[: len(x)], kind="stable")
    return x[most_normal_first[: round(_CLEAN_SHARE * len(x))]]
