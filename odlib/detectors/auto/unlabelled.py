"""The detector of models of format 1 that had no labels. It is loaded and scored, and no longer trained."""

from dataclasses import dataclass

from odlib.detectors.base import Detection
from odlib.detectors.iforest import IsolationForest
from odlib.kernels.centres import Centres
from odlib.kernels.checks import check_that
from odlib.kernels.curves import Curves
from odlib.kernels.dense import Dense
from odlib.kernels.tiles import Tiles, empty_tiles


@dataclass(frozen=True)
class UnlabelledDetector:
    """A weighted sum of the distances to two shares of the table, the columns' rarity and an isolation forest."""

    squash: Curves
    centres: Centres
    rarity: Curves
    components: Dense
    forest: IsolationForest
    blend: Dense
    shares: tuple[float, float]

    @property
    def highest_class(self) -> int:
        return -1

    def check(self) -> None:
        check_that(len(self.shares) == 2 and all(0 < share < 1 for share in self.shares), "a share is out of range")

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        squashed = self.squash(x)
        views = empty_tiles(len(x), 4)
        views[:, :2] = self.centres.distance_to_shares(squashed, self.shares)
        self.rarity(x).sum(axis=1, out=views[:, 2])
        views[:, 3] = self.forest.score(self.components(squashed)).reshape(views[:, 3].shape)
        return Detection(self.blend(views).ravel())
