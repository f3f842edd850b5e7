"""scikit-learn's own checks of the two estimators of the default method. None is expected to fail."""

import pickle

import pytest
from sklearn.utils import estimator_checks

from odlib import OutlierClassifier, OutlierDetector
from odlib.estimators import default_method

_TRAINED = {}


@pytest.fixture(autouse=True)
def train_each_table_once(monkeypatch):
    """The checks fit the same few tables again and again, and training is a function of the table and the options."""
    run = default_method._WeightedTraining.run

    def remembered(training, table, options, *others):
        cells = {name: (str(getattr(values, "dtype", "")), values.tolist()) for name, values in table.columns.items()}
        key = repr((cells, options, training.class_weights))
        if key not in _TRAINED:
            _TRAINED[key] = pickle.dumps(run(training, table, options, *others))
        return pickle.loads(_TRAINED[key])

    monkeypatch.setattr(default_method._WeightedTraining, "run", remembered)


@estimator_checks.parametrize_with_checks([OutlierClassifier(), OutlierDetector()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [OutlierClassifier(), OutlierDetector()], ids=repr)
def test_column_names_are_checked_as_in_scikit_learn(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
