"""Boosted trees, outlier against normal: grown by scikit-learn, walked by our kernel."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from odlib.detectors.auto.voters.base import MemberData, Vote, Voter
from odlib.detectors.auto.voters.boosting import Boosted
from odlib.kernels.tiles import Tiles
from odlib.kernels.trees import Forest

_ROUNDS = 100


@dataclass(frozen=True)
class BoostedTrees(Voter):
    """The sum of all rounds is the log-odds of an outlier, up to a constant."""

    usual_slope: ClassVar[float] = 0.35

    forests: tuple[Forest, ...]  # one, but format 1 kept the rounds in two

    @classmethod
    def fit(cls, data: MemberData) -> BoostedTrees:
        examples = data.tree_data.examples
        columns = data.tree_data.columns
        # Few outliers are fitted too easily, so each split then chooses among fewer columns.
        share = float(np.clip(np.log(examples.is_outlier.sum()) / 12, 0.3, 0.6))
        settings = {"max_iter": _ROUNDS, "learning_rate": 0.1, "max_features": share, "min_samples_leaf": 5}
        boosted = Boosted.fit(examples.x[:, columns], examples.is_outlier, data.tree_data.seed, **settings)
        return cls((Forest.from_trees(boosted.trees(columns)),))

    def __call__(self, x: Tiles, code: Tiles) -> Vote:
        return Vote(reduce(np.add, (forest(x).ravel() for forest in self.forests)))
