import doctest
from importlib import import_module

import pytest


@pytest.mark.parametrize(
    "module",
    [
        "api.fitting",
        "api.model",
        "datasets",
        "estimators.classifier",
        "estimators.detector",
        "estimators.networks",
        "estimators.reducers",
        "flows.learn",
    ],
)
def test_the_examples_give_what_they_show(module):
    failed, attempted = doctest.testmod(import_module(f"odlib.{module}"))
    assert attempted and not failed
