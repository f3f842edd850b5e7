"""The papers' parts as scikit-learn estimators, over the same code as the flows' methods."""

from odlib.estimators.networks import PNN, PNNEnsemble
from odlib.estimators.reducers import HybridReducer, StackedAutoencoder

__all__ = ["PNN", "HybridReducer", "PNNEnsemble", "StackedAutoencoder"]
