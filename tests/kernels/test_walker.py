import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from odlib.kernels.tiles import apply
from odlib.kernels.trees import Forest, Tree


@given(st.integers(0, 999), st.sampled_from([1, 2, 20, 600]), st.integers(1, 3), st.integers(1, 4))
def test_sums_what_scikit_learns_trees_predict(seed, rows, width, count):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4)).astype(np.float32)
    grown = [DecisionTreeRegressor(random_state=0).fit(x, random.normal(size=(rows, width))) for _ in range(count)]
    nodes = [each.tree_ for each in grown]
    forest = Forest.from_trees(
        [Tree(t.children_left, t.children_right, t.feature, t.threshold, t.value) for t in nodes]
    )
    on_thresholds = random.choice(nodes[0].threshold, (150, 4)).astype(np.float32)
    probes = np.vstack([x, on_thresholds])
    exact = sum(each.predict(probes).reshape(len(probes), width) for each in grown)
    np.testing.assert_allclose(apply(forest, probes), exact, atol=1e-5)
