"""Histogram boosting by scikit-learn, on bins that also divide each column's tails."""

from dataclasses import dataclass

import numpy as np

from odlib.kernels.trees import Tree

_EDGES = 64


@dataclass(frozen=True)
class Boosted:
    rounds: list[np.ndarray]  # each round's nodes, as scikit-learn keeps them. Their thresholds count bins
    edges: list[np.ndarray]  # each column's bin edges

    @classmethod
    def fit(cls, x: np.ndarray, is_outlier: np.ndarray, seed: int, **settings: float) -> Boosted:
        from sklearn.ensemble import HistGradientBoostingClassifier
        from threadpoolctl import threadpool_limits

        edges = [_edges(column) for column in x.T]
        bins = np.empty(x.shape, order="F")
        for number, cuts in enumerate(edges):
            bins[:, number] = np.searchsorted(cuts, x[:, number])
        leaves = int(np.clip(1.25 * np.sqrt(is_outlier.sum()), 12, 48))
        booster = HistGradientBoostingClassifier(
            max_leaf_nodes=leaves, l2_regularization=1.0, early_stopping=False, random_state=seed, **settings
        )
        with threadpool_limits(1, "openmp"):
            booster.fit(bins, is_outlier)
        # scikit-learn has no public way to read these trees.
        return cls([predictor.nodes for (predictor,) in booster._predictors], edges)

    @property
    def gains(self) -> np.ndarray:
        """For each column, the summed gain of the splits on it."""
        nodes = np.concatenate(self.rounds)
        splits = nodes[nodes["is_leaf"] == 0]
        return np.bincount(splits["feature_idx"], splits["gain"], len(self.edges))

    def trees(self, columns: np.ndarray) -> list[Tree]:
        """The trees on plain values. `columns` gives the place of each boosted column in the whole row."""
        trees = []
        for nodes in self.rounds:
            thresholds = np.zeros(len(nodes))
            for n in np.flatnonzero(nodes["is_leaf"] == 0):
                thresholds[n] = self.edges[nodes["feature_idx"][n]][int(nodes["num_threshold"][n])]
            left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
            trees.append(Tree(left, nodes["right"], columns[nodes["feature_idx"]], thresholds, nodes["value"]))
        return trees


def _edges(column: np.ndarray) -> np.ndarray:
    """Where a column may be split. Quantiles alone would put its whole tail, where outliers live, in one bin."""
    ordered = np.sort(column).astype(np.float64)
    quantiles = ordered[np.linspace(0, len(ordered) - 1, _EDGES).astype(int)]
    unit = np.diff(quantiles[[_EDGES // 4, -_EDGES // 4]])[0] or 1.0
    low, high = np.arcsinh(ordered[[0, -1]] / unit)
    even = unit * np.sinh(np.linspace(low, high, _EDGES))
    above = np.unique(np.searchsorted(ordered, np.append(quantiles, even), "right"))
    above = above[(above > 0) & (above < len(ordered))]
    return (ordered[above - 1] + ordered[above]) / 2
