"""What odlib reads from inside pandas and Great Expectations. Each test names the code that depends on it."""

import great_expectations as gx
import numpy as np
import pandas as pd
from great_expectations.data_context.data_context.context_factory import project_manager
from great_expectations.execution_engine import pandas_execution_engine

from odlib.validation import engine

NOT_NULL = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "a"}}


def test_pandas_gives_a_columns_own_array_by_position():
    """For `Frame.from_pandas` in readers/frames.py."""
    frame = pd.DataFrame({"a": [1.5, 2.5], "b": pd.array([1, None], "Int64"), "c": ["x", "y"]})
    numbers = frame._get_column_array(0)
    assert type(numbers) is np.ndarray and np.shares_memory(numbers, frame["a"].to_numpy())
    assert frame._get_column_array(1).equals(frame["b"].array)
    assert frame._get_column_array(2).equals(frame["c"].array)


def test_great_expectations_keeps_its_current_context_where_the_engine_looks():
    """For `_batch_definition` in validation/engine.py, which must leave the user's own context in place."""
    theirs = gx.get_context(mode="ephemeral")
    assert project_manager._ProjectManager__project is theirs
    engine.validate(pd.DataFrame({"a": [1]}), [NOT_NULL], ["rule"])
    assert project_manager._ProjectManager__project is theirs


def test_the_hash_threshold_decides_whether_great_expectations_hashes_a_frame(monkeypatch):
    """For `_batch_definition` in validation/engine.py, which turns the hashing off for its own frames only."""
    hashed = []
    monkeypatch.setattr(pandas_execution_engine, "hash_pandas_dataframe", lambda frame: hashed.append(frame) or "hash")
    frame = pd.DataFrame({"a": [1]})
    engine.validate(frame, [NOT_NULL], ["rule"])
    assert not hashed
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("p")
    source.add_dataframe_asset("a").add_batch_definition_whole_dataframe("b").get_batch({"dataframe": frame})
    assert len(hashed) == 1
