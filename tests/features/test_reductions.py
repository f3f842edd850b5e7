import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler

from odlib.features.autoencoder import Autoencoder, StackedEncoders
from odlib.features.hybrid import Hybrid
from odlib.features.pca import PrincipalComponents
from odlib.kernels.tiles import apply
from odlib.options import MethodOptions
from tests.paper_parts import clouds, examples_of


@pytest.fixture(scope="module")
def examples():
    return clouds([300, 30], columns=6)


def test_principal_components_equal_scikit_learns(examples):
    ours = apply(PrincipalComponents.fit(examples, MethodOptions(dimension=4)), examples.x)
    np.testing.assert_allclose(ours, PCA(4).fit_transform(examples.x.astype(float)), atol=1e-4)


def test_a_deeper_stack_begins_with_the_shallower_one(examples):
    two, four = (StackedEncoders.fit(examples, MethodOptions(depth=depth, dimension=3, epochs=5)) for depth in (2, 4))
    assert [encoder.weights.shape for encoder in four.encoders] == [(3, 6), (3, 3), (3, 3), (3, 3)]
    np.testing.assert_array_equal(two.encoders[1].weights, four.encoders[1].weights)


def test_unlabelled_rows_train_the_stack_as_labelled_ones_do(examples):
    hidden = examples_of(examples.x, np.where(np.arange(330) % 2, -1, examples.y))
    codes = [apply(StackedEncoders.fit(each, MethodOptions(epochs=5)), examples.x) for each in (examples, hidden)]
    np.testing.assert_array_equal(*codes)


def test_hybrid_features_are_the_weighted_average_under_the_training_range(examples):
    options = MethodOptions(dimension=3, pca_weight=3, ae_weight=1, epochs=20)
    later = examples.x[:7] * 4
    parts = [part.fit(examples, options) for part in (PrincipalComponents, Autoencoder)]
    components, code = (MinMaxScaler().fit(apply(part, examples.x)).transform(apply(part, later)) for part in parts)
    np.testing.assert_allclose(apply(Hybrid.fit(examples, options), later), (3 * components + code) / 4, atol=1e-5)


def test_a_component_that_is_only_rounding_is_not_stretched(examples):
    dependent = examples_of(examples.x[:, [0, 1, 0]], examples.y)
    features = apply(Hybrid.fit(dependent, MethodOptions(dimension=3, ae_weight=0, epochs=1)), dependent.x)
    assert np.ptp(features, axis=0) == pytest.approx([1, 1, 0], abs=1e-5)
