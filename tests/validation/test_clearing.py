import weakref

import numpy as np
import pandas as pd
import pytest

from odlib.tables.batches import Batch
from odlib.tables.schema import Column, Schema
from odlib.validation.clearing import plainly_passing
from odlib.validation.engine import failing_rows, validate
from odlib.validation.filtering import Rejections
from odlib.validation.rules import Rule
from odlib.validation.statistics import RuleCounts
from odlib.validation.user_rules import apply_rules

NUMBERS = pd.Series([-np.inf, -1, 0, 0.1, 2, np.inf, np.nan])
WORDS = pd.Series(["a", "A", " a", "", None], dtype="str")


@pytest.mark.parametrize(
    ("ending", "cells", "arguments"),
    [
        ("be_between", NUMBERS, {"min_value": 0, "max_value": 2}),
        ("be_between", NUMBERS, {"min_value": 0, "max_value": 2, "strict_min": True, "strict_max": True}),
        ("be_between", pd.Series([1, 2, 2**62]), {"min_value": 1.5}),
        ("be_in_set", NUMBERS, {"value_set": [0, 0.1]}),
        ("be_in_set", WORDS, {"value_set": ["a", ""]}),
        ("not_be_in_set", NUMBERS, {"value_set": [2]}),
        ("not_be_in_set", WORDS, {"value_set": ["a"]}),
        ("not_be_null", NUMBERS, {}),
    ],
)
def test_the_cleared_cells_are_those_with_a_value_that_great_expectations_passes(ending, cells, arguments):
    rule = {"type": f"expect_column_values_to_{ending}", "kwargs": {"column": "a", **arguments}}
    (result,) = validate(pd.DataFrame({"a": cells}), [rule], ["rule"], list_rows=True)
    passed = cells.notna() & ~cells.index.isin(failing_rows(result))
    assert plainly_passing(rule["type"], arguments, cells).tolist() == passed.tolist()


def test_integers_that_floats_cannot_tell_apart_are_not_cleared():
    cells = pd.Series([2**62, 2**62 + 1])
    assert plainly_passing("expect_column_values_to_be_in_set", {"value_set": [2**62]}, cells) is None


def test_a_batch_is_freed_as_soon_as_its_rules_have_run():
    """Cleared rules make few objects, so the collector seldom runs, and a cycle would hold many batches."""
    schema = Schema((Column("a", "number"),), (), {}, (), None, "auto")
    rule = Rule({"type": "expect_column_values_to_be_between", "kwargs": {"column": "a", "min_value": 0}})
    batch = Batch(3, 0, {"a": np.arange(3.0)})
    cells = weakref.ref(batch.cells["a"])
    assert apply_rules(batch, schema, [rule], Rejections(3)) == (RuleCounts(considered=3, failed=0),)
    del batch
    assert cells() is None
