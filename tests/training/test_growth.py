"""Columns that would make training's sample or its features grow past their bounds."""

import numpy as np
import pandas as pd
import pyarrow as pa

from odlib.options import TableOptions
from odlib.readers.frames import Frame
from odlib.tables import roles
from odlib.tables.cells import read_levels
from odlib.tables.schema import Rows
from odlib.training import survey


def surveyed(frame, **options):
    table = Frame.from_pandas(frame, tuple(frame.columns))
    settings = TableOptions(label="label", **options)
    scope = survey.scope_of(table, settings, ())
    found = survey.survey_part(table, scope)
    return found, survey.setup_from_surveys([found], scope, settings).schema


def test_the_survey_keeps_little_of_long_texts_and_gives_them_their_roles(payments):
    start = "the same long start " * 1000
    frame = payments().assign(note=[f"{start}{n}" for n in range(600)], form=[f"{start}{n % 3}" for n in range(600)])
    found, schema = surveyed(frame.assign(padded=frame.age.astype(str).str.rjust(1000)))
    assert sum(batch.cells[name].nbytes for batch in found.sample for name in ("note", "form")) < 600_000
    assert (schema.column("note").kind, schema.column("form").kind) == ("text", "category")
    assert schema.column("padded").kind == "number"


def test_long_levels_are_joined_without_being_written_out():
    """Written out, these would pass the 2 GB that an array of text can hold."""
    names = [letter * 20_000 for letter in "cab"]
    codes = [pa.array([1, None, 0] * 50_000), pa.array([2, 1] * 50_000)]
    parts = [Rows(len(each), {"x": read_levels(pa.DictionaryArray.from_arrays(each, names))}) for each in codes]
    joined = Rows.join(parts).values["x"]
    assert [name[0] for name in joined.names.to_pylist()] == ["a", "c", "b"]
    assert joined.codes.tolist() == [0, -1, 1] * 50_000 + [2, 0] * 50_000


def test_of_many_nearly_empty_columns_only_the_fullest_are_features(payments):
    rows = np.arange(600)
    rare = pd.DataFrame({f"k{n}": np.where(abs(rows - n - 9) <= (n >= 250), "x", None) for n in range(300)})
    _, schema = surveyed(payments().join(rare), category="k0")
    assert {name for name in schema.names if name in rare} == {"k0", *(f"k{n}" for n in range(250, 300))}
    assert schema.left_out["k1"] == roles.RARELY_FILLED
    _, schema = surveyed(payments().join(rare.iloc[:, :200]))
    assert roles.RARELY_FILLED not in schema.left_out.values()
