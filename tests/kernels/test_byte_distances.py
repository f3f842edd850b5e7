import numpy as np
from scipy.spatial.distance import cdist

from odlib.kernels.byte_distances import STEPS, ByteDistances
from odlib.kernels.centres import Centres
from odlib.kernels.curves import Curves
from odlib.kernels.tiles import apply


def test_distances_are_those_between_the_rounded_ranks():
    rng = np.random.default_rng(0)
    for count, columns, handicap in (1, 1, 0), (3, 4, 0), (6, 7, 0.1), (96, 29, 0.4), (5, 1001, 0):
        points = rng.uniform(-0.6, 0.6, (count, columns)).clip(-0.5, 0.5).astype(np.float32)
        centres = Centres(points, rng.dirichlet(np.ones(count)).astype(np.float32), handicap=handicap)
        ranks = Curves.through([(np.array([0, STEPS]), np.array([-0.5, 0.5]))] * columns)
        x = (rng.integers(-30, STEPS + 30, (70, columns)) + rng.uniform(-0.4, 0.4, (70, columns))).astype(np.float32)
        found = apply(ByteDistances.from_centres(ranks, centres), x)[:, 0]

        rounded = np.rint(x).clip(0, STEPS) / STEPS - 0.5, np.rint(points * (STEPS / 2)) / (STEPS / 2)
        squared = cdist(*rounded, "sqeuclidean") + centres.handicaps
        np.testing.assert_allclose(found**2, squared.min(axis=1), rtol=1e-5, atol=5e-5)
        np.testing.assert_allclose(found, apply(centres.nearest, apply(ranks, x))[:, 0], atol=0.01)
