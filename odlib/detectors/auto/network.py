"""One shard's PNN, condensed to weighted centres so that scoring does not slow down as the table grows."""

from dataclasses import dataclass

import numpy as np

from odlib.detectors.auto.batches import shares_of_side
from odlib.detectors.auto.encoder import Encoder
from odlib.features.base import Examples
from odlib.kernels.centres import Centres
from odlib.kernels.density import Patterns
from odlib.kernels.tiles import Tiles, apply
from odlib.stats.sampling import at_most

_CENTRES, _LEAST_CENTRES = 32, 8  # for each side, and for each class
_ROWS_PER_CENTRE = 250
_BEND = 6.0


@dataclass(frozen=True)
class Network:
    patterns: Patterns
    outlier: np.ndarray

    @classmethod
    def fit(
        cls, examples: Examples, rows: list[np.ndarray], encoder: Encoder, sigma: float, rng: np.random.Generator
    ) -> "Network":
        """From each class's rows."""
        centres, weights, classes = [], [], []
        for k, share in enumerate(shares_of_side(examples)):
            count = max(round(_CENTRES * share), _LEAST_CENTRES)
            codes = apply(encoder, examples.x[at_most(rows[k], count * _ROWS_PER_CENTRE, rng)])
            middle = codes.mean(axis=0)
            condensed = Centres.fit(codes - middle, min(count, len(codes)), rng)
            centres.append(condensed.points + middle)
            weights.append(condensed.shares * share)
            classes.append(np.full(len(condensed.shares), k))
        points, shares, owners = map(np.concatenate, (centres, weights, classes))
        return cls(Patterns.from_arrays(points, np.log(shares), sigma, owners, len(rows)), examples.outlier)

    def __call__(self, code: Tiles) -> tuple[np.ndarray, np.ndarray]:
        """The vote for an outlier, and each class's share of its side's density as (classes, rows).

        The vote is the log ratio of the two sides' densities, bent by asinh: far out, the ratio means little.
        """
        log_density = self.patterns.log_density(code).transpose(1, 0, 2)
        shares, sides = np.ones((len(self.outlier), log_density[0].size), np.float32), []
        for classes in map(np.flatnonzero, (~self.outlier, self.outlier)):
            side = log_density[classes[0]]
            if len(classes) > 1:
                top = log_density[classes].max(axis=0)
                relative = np.exp((log_density[classes] - top).clip(-60).astype(np.float32))
                total = sum(relative)
                side, shares[classes] = top + np.log(total), (relative / total).reshape(len(classes), -1)
            sides.append(side)
        ratio = ((sides[1] - sides[0]) * (1 / _BEND)).clip(-1e18, 1e18).astype(np.float32)
        return _BEND * np.arcsinh(ratio.ravel()), shares
