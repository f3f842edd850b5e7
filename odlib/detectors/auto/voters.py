"""The trees that vote beside each PNN: grown by scikit-learn, walked by our kernel."""

from dataclasses import dataclass

import numpy as np

from odlib.features.base import Examples
from odlib.kernels.lanes import WIDTH, kernel
from odlib.kernels.tiles import Tiles
from odlib.kernels.trees import Forest, Tree
from odlib.stats.sampling import at_most

_ROUNDS, _OPENING_ROUNDS, _EDGES = 100, 35, 64
_NARROW = 128  # columns
_RANDOM_TREES, _MOST_RANDOM_TREES, _RANDOM_LEAVES = 16, 48, 2048
_RANDOM_TREE_ROWS = 200_000  # summed over the trees
_LEAST_ROWS, _MOST_ROWS, _NORMALS_PER_OUTLIER = 30_000, 100_000, 20
_MOST_CELLS = 3_000_000


def tree_rows(examples: Examples, known: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A member's rows, thinned. Normal rows add little once they far outnumber the outliers."""
    wanted = np.clip(_NORMALS_PER_OUTLIER * examples.is_outlier.sum(), _LEAST_ROWS, _MOST_ROWS)
    normals = min(wanted, max(_MOST_CELLS // examples.x.shape[1], 4000))
    sizes = np.array([len(rows) for rows in known])
    caps = np.empty(len(known), int)
    for side, budget in (~examples.outlier, normals), (examples.outlier, normals // 2):
        caps[side] = np.maximum(budget * sizes[side] // sizes[side].sum(), budget // side.sum() + 1)
    return np.concatenate([at_most(rows, cap, rng) for rows, cap in zip(known, caps, strict=True)])


def telling_columns(x: np.ndarray, is_outlier: np.ndarray, seed: int) -> np.ndarray:
    """All columns of a narrow table. Of a wide one, where trees would split on noise, the best in a short trial."""
    if x.shape[1] <= _NARROW:
        return np.arange(x.shape[1])
    trial, _ = _boost(x, is_outlier, seed, max_iter=30, learning_rate=0.2, max_features=0.5, min_samples_leaf=20)
    nodes = np.concatenate(trial)
    splits = nodes[nodes["is_leaf"] == 0]
    if not len(splits):  # too few rows to judge by
        return np.arange(x.shape[1])
    gains = np.bincount(splits["feature_idx"], splits["gain"], x.shape[1])
    return np.sort(np.argsort(-gains, kind="stable")[: int(np.clip(3 * np.sqrt(is_outlier.sum()), 32, _NARROW))])


def boosted_trees(x: np.ndarray, columns: np.ndarray, is_outlier: np.ndarray, seed: int) -> tuple[Forest, Forest]:
    """The opening rounds and the rest. Their sum is the log-odds of an outlier, up to a constant."""
    # Few outliers are fitted too easily, so each split then chooses among fewer columns.
    share = float(np.clip(np.log(is_outlier.sum()) / 12, 0.3, 0.6))
    settings = {"max_iter": _ROUNDS, "learning_rate": 0.1, "max_features": share, "min_samples_leaf": 5}
    rounds, edges = _boost(x[:, columns], is_outlier, seed, **settings)
    trees = []
    for nodes in rounds:
        splits, threshold = np.flatnonzero(nodes["is_leaf"] == 0), np.zeros(len(nodes))
        threshold[splits] = [edges[node["feature_idx"]][int(node["num_threshold"])] for node in nodes[splits]]
        left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
        trees.append(Tree(left, nodes["right"], columns[nodes["feature_idx"]], threshold, nodes["value"]))
    return Forest.from_trees(trees[:_OPENING_ROUNDS]), Forest.from_trees(trees[_OPENING_ROUNDS:])


def _boost(x: np.ndarray, is_outlier: np.ndarray, seed: int, **settings: float) -> tuple[list[np.ndarray], ...]:
    """Each round's nodes, whose thresholds count bins, and each column's bin edges."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    edges = [_edges(column) for column in x.T]
    bins = np.array([np.searchsorted(cuts, column) for cuts, column in zip(edges, x.T, strict=True)], np.float64).T
    leaves = int(np.clip(1.25 * np.sqrt(is_outlier.sum()), 12, 48))
    booster = HistGradientBoostingClassifier(
        max_leaf_nodes=leaves, l2_regularization=1.0, early_stopping=False, random_state=seed, **settings
    )
    with threadpool_limits(1, "openmp"):
        booster.fit(bins, is_outlier)
    return [predictor.nodes for (predictor,) in booster._predictors], edges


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


@dataclass(frozen=True)
class RandomTrees:
    """Extremely randomised trees (Geurts, Ernst and Wehenkel). They follow detail too fine for the other voters."""

    forest: Forest  # each tree gives a line of `shares`, so one walk serves any number of classes
    shares: np.ndarray  # (distinct leaves, classes)

    @classmethod
    def grow(cls, x: np.ndarray, columns: np.ndarray, y: np.ndarray, seed: int) -> "RandomTrees":
        from sklearn.ensemble import ExtraTreesClassifier

        # Ranking needs few trees. Naming one of several classes gains from more, which a small table can afford.
        affordable = min(_RANDOM_TREE_ROWS // len(y), _MOST_RANDOM_TREES)
        count = max(affordable, _RANDOM_TREES) if y.max() > 1 else _RANDOM_TREES
        settings = {"criterion": "entropy", "max_features": 0.4, "max_leaf_nodes": _RANDOM_LEAVES}
        fitted = ExtraTreesClassifier(count, random_state=seed, **settings).fit(x[:, columns], y)
        grown = [tree.tree_ for tree in fitted]
        at_leaves = np.concatenate([tree.value[:, 0] * (tree.children_left < 0)[:, None] for tree in grown])
        shares, lines = np.unique(at_leaves.astype(np.float32), axis=0, return_inverse=True)
        by_tree = np.split(lines.ravel(), np.cumsum([tree.node_count for tree in grown]))
        trees = [
            Tree(tree.children_left, tree.children_right, columns[tree.feature.clip(0)], tree.threshold, by_tree[n], n)
            for n, tree in enumerate(grown)
        ]
        return cls(Forest.from_trees(trees), shares / np.float32(len(trees)))

    @classmethod
    def abstaining(cls) -> "RandomTrees":
        """One leaf that gives two classes half each, which is a vote of 0."""
        leaf = Tree(*np.array([[-1], [-1], [0], [0], [0]]))
        return cls(Forest.from_trees([leaf]), np.full((1, 2), 0.5, np.float32))

    def __call__(self, x: Tiles) -> np.ndarray:
        """Each class's share of the votes, as (classes, rows)."""
        return _sum_lines(self.forest(x), self.shares).T


@kernel
def _sum_lines(lines: Tiles, table: np.ndarray) -> np.ndarray:
    out = np.zeros((len(lines) * WIDTH, table.shape[1]), np.float32)
    for tile in range(len(lines)):
        for tree in range(lines.shape[1]):
            for lane in range(WIDTH):
                line = min(np.uint32(lines[tile, tree, lane]), np.uint32(len(table) - 1))
                for k in range(table.shape[1]):
                    out[tile * WIDTH + lane, k] += table[line, k]
    return out
