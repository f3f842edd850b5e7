"""The default method and the papers' parts as scikit-learn estimators, over the same code as the flows."""

from odlib.estimators.classifier import OutlierClassifier
from odlib.estimators.detector import OutlierDetector
from odlib.estimators.networks import PNN, PNNEnsemble
from odlib.estimators.reducers import HybridReducer, StackedAutoencoder

__all__ = ["PNN", "HybridReducer", "OutlierClassifier", "OutlierDetector", "PNNEnsemble", "StackedAutoencoder"]
