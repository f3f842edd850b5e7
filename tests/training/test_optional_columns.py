import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.options import TableOptions
from odlib.readers.frames import Frame
from odlib.training.survey import scope_of, setup_from_surveys, survey_part


def optional_columns(frame, parts=1, **options):
    settings = TableOptions(**options)
    scope = scope_of(Frame.from_pandas(frame, tuple(frame)), settings, ())
    surveys = []
    for rows in np.array_split(np.arange(len(frame)), parts):
        part = Frame(Frame.from_pandas(frame, tuple(frame)).columns, int(rows[0]), len(rows))
        surveys.append(survey_part(part, scope))
    return {column.name for column in setup_from_surveys(surveys, scope, settings).schema.features if column.optional}


def numbers(rows, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


@pytest.mark.parametrize("parts", [1, 7])
def test_one_hole_in_a_rare_outlier_of_a_large_table_counts(parts):
    frame = numbers(400_000, 3).assign(label=np.arange(400_000) % 10_000 == 0)
    frame.loc[10_000, "x0"] = np.nan
    frame.loc[1:1500, "x1"] = np.nan
    assert optional_columns(frame, parts, label="label") == {"x0"}


@pytest.mark.parametrize(("rows", "expected"), [(5, set()), (6, {"x0", "x1"})])
def test_a_row_with_two_holes_is_lost_once(rows, expected):
    frame = numbers(1000, 3)
    frame.loc[: rows - 1, ["x0", "x1"]] = np.nan
    assert optional_columns(frame) == expected


def test_na_is_a_hole_in_a_number_but_a_level_in_a_category():
    frame = numbers(1000, 2).astype(str).assign(country="FR", city="Lyon")
    frame.loc[:50, ["x0", "country", "city"]] = [" NA", "NA", " "]
    assert optional_columns(frame) == {"x0", "city"}


def test_where_many_columns_have_one_hole_none_is_relied_on():
    frame = numbers(300, 40)
    for n in range(10):
        frame.iloc[n, n] = np.nan
    assert optional_columns(frame) == set(frame)


@given(st.integers(0, 1000), st.sampled_from([4, 40]), st.sampled_from([0.003, 0.05, 0.5]), st.integers(2, 4))
def test_few_rows_and_few_outliers_are_lost_whatever_the_partitions(seed, columns, emptiest, parts):
    rng = np.random.default_rng(seed)
    frame = numbers(3000, columns, seed)
    outlier = rng.random(3000) < 0.1
    shares = emptiest * rng.random(columns) ** 4 * np.where(outlier, 1.9, 1)[:, None]
    frame = frame.mask(rng.random(frame.shape) < shares).assign(label=outlier)
    optional = optional_columns(frame, label="label")
    lost = frame.drop(columns=list(optional)).isna().any(axis=1)
    assert lost.mean() <= 0.005 and lost[outlier].mean() <= 0.005
    assert optional_columns(frame, parts, label="label") == optional
