"""A probability for each class, from a model that gives one for the outlier kinds together."""

import numpy as np
import pandas as pd
from scipy.special import expit

from odlib.detectors.auto.ensemble import Ensemble
from odlib.detectors.auto.members import class_support, pooled_votes
from odlib.model.fitted import FittedModel
from odlib.readers.frames import Frame, column_names
from odlib.scoring.batches import typed_batches

_LEAST_SUPPORT = 1e-6
_LEAST_LEAD, _MOST_LEAD = 1e-9, 0.01  # of the predicted side, where the probability had to be moved to it


def class_probabilities(model: FittedModel, frame: pd.DataFrame, scores: pd.DataFrame) -> np.ndarray:
    """(rows, the model's classes). The likeliest class is an outlier kind just where the row is flagged.

    The threshold is not where the calibrated probability passes a half, and it heeds novelty too. scikit-learn asks
    that `predict` give the likeliest class, so a row on which the two disagree is moved to just past the tie.
    """
    is_outlier_class = np.array(model.classes.outlier)
    shares = _shares_of_side(model, frame)
    best_normal = shares[:, ~is_outlier_class].max(axis=1)
    best_outlier = shares[:, is_outlier_class].max(axis=1)
    tie = best_normal / (best_normal + best_outlier)

    margin = scores["score"].to_numpy() - model.decision.threshold
    # There is no calibration if no outlier could be held out.
    calibrated = scores["probability"].to_numpy() if model.decision.calibration else expit(margin)
    lead = _LEAST_LEAD + _MOST_LEAD * np.tanh(np.abs(margin)) * tie * (1 - tie)  # keeps the moved rows in order
    outlier = np.where(margin > 0, np.maximum(calibrated, tie + lead), np.minimum(calibrated, tie - lead))
    return shares * np.where(is_outlier_class, outlier[:, None], 1 - outlier[:, None])


def _shares_of_side(model: FittedModel, frame: pd.DataFrame) -> np.ndarray:
    """Each class's share of the votes for its side, normal or outlier."""
    is_outlier_class = np.array(model.classes.outlier)
    if len(is_outlier_class) == 2:
        return np.ones((len(frame), 2))
    assert isinstance(model.detector, Ensemble)
    parts = [np.empty((0, len(is_outlier_class)))]
    for screened in typed_batches(Frame.from_pandas(frame, column_names(frame)), model, rules=(), past=None):
        support = class_support(pooled_votes(model.detector.members, model.encoding(screened.rows)))
        assert support is not None
        parts.append(support.T[: screened.rows.size])
    shares = np.concatenate(parts) + _LEAST_SUPPORT
    for side in is_outlier_class, ~is_outlier_class:
        shares[:, side] /= shares[:, side].sum(axis=1, keepdims=True)
    return shares
