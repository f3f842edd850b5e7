"""Whether scores rank outliers any better than chance would."""

import numpy as np

from odlib.stats.metrics import roc_auc

_LEVEL = 0.005  # of each of two tests
_PLAINLY_GOOD = 0.8  # a ROC-AUC that is believed even where outliers are too few for any test


def no_better_than_chance(is_outlier: np.ndarray, score: np.ndarray, weights: np.ndarray) -> bool:
    """Whether outliers neither rank higher on the whole, nor crowd the highest scores. False if a side has no rows."""
    from scipy.stats import hypergeom, mannwhitneyu

    outliers = int(is_outlier.sum())
    if outliers in (0, len(score)) or roc_auc(is_outlier, score, weights) >= _PLAINLY_GOOD:
        return False
    overall = mannwhitneyu(score[is_outlier], score[~is_outlier], alternative="greater").pvalue
    is_high = score >= np.sort(score)[-outliers]
    at_the_top = hypergeom.sf(np.sum(is_outlier & is_high) - 1, len(score), outliers, is_high.sum())
    return not (overall < _LEVEL or at_the_top < _LEVEL)
