"""The voters of each member of the default ensemble.

To add one, write a frozen dataclass that meets `base.Voter`, and give it a line here. Its name is stored in models.
"""

from odlib.detectors.auto.voters.base import Voter
from odlib.detectors.auto.voters.boosted_trees import BoostedTrees
from odlib.detectors.auto.voters.linear import LinearModel
from odlib.detectors.auto.voters.pnn import CondensedPNN
from odlib.detectors.auto.voters.random_trees import RandomTrees
from odlib.detectors.auto.voters.reconstruction import Reconstruction

VOTERS: dict[str, type[Voter]] = {
    "pnn": CondensedPNN,
    "boosted_trees": BoostedTrees,
    "random_trees": RandomTrees,
    "linear": LinearModel,
    "reconstruction": Reconstruction,
}
