"""Which rows each member of the ensemble learns from, and which it is judged on."""

import numpy as np

from odlib.features.base import Examples
from odlib.options import MethodOptions
from odlib.stats.sampling import UNLABELLED, stratified_folds

MEMBERS = 4


def member_count(options: MethodOptions) -> int:
    return options.shards or MEMBERS


def folds_of(examples: Examples, options: MethodOptions) -> np.ndarray:
    """Each row's fold. Member k never sees the labels of fold k, and sees every class."""
    count = max(member_count(options), MEMBERS)
    folds = stratified_folds(examples.y, count, options.seed, examples.copies)
    return np.where(examples.y == UNLABELLED, np.arange(len(folds)) % count, folds)


def known_rows(examples: Examples, folds: np.ndarray, member: int) -> list[np.ndarray]:
    """For each class, the rows that a member may learn from."""
    return [np.flatnonzero((examples.y == k) & (folds != member)) for k in range(len(examples.outlier))]
