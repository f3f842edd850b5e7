import numpy as np

from odlib.stats.keys import label_clustering


def clustering(outlying_values, ordered):
    """A hundred normal rows have a value each, and four outliers share each of these."""
    values = np.r_[np.arange(100), np.repeat(outlying_values, 4)]
    levels = np.unique(values, return_inverse=True)[1]
    return label_clustering(levels, np.arange(len(values)) >= 100, ordered)


def test_outliers_that_share_one_value_of_a_number_are_a_coincidence():
    assert clustering([50.5], ordered=True) == 0
    assert clustering([50.5], ordered=False) > 0.8
    assert clustering([20.5, 50.5, 80.5], ordered=True) > 0.8
