"""Principal component analysis."""

import numpy as np

from odlib.kernels.dense import Dense


def principal_components(x: np.ndarray, count: int, weights: np.ndarray | None = None) -> Dense:
    """The layer that projects rows onto their `count` leading axes, or onto all if they have fewer."""
    rows, columns = x.shape
    weights = np.ones(rows) if weights is None else weights.astype(np.float64)
    mean = np.average(x, axis=0, weights=weights)
    centred = (x - mean) * np.sqrt(weights)[:, None]
    if count <= rows < columns:  # the covariance matrix would be larger than the rows
        axes = np.linalg.svd(centred, full_matrices=False).Vh[:count]
    else:
        axes = np.linalg.eigh(centred.T @ centred).eigenvectors.T[::-1][:count]
    # An axis's sign is arbitrary, but hybrid features depend on it: make the largest entry positive.
    largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1)
    axes = axes * np.sign(largest)
    return Dense.from_arrays(axes, -axes @ mean)
