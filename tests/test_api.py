import inspect
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import odlib
from odlib.options import FitOptions, NightOptions, ReviewOptions


def test_an_amount_adds_the_expected_loss(model, payments):
    night = payments(4, seed=1).assign(cost=["-10", None, "2.5", "7"], age=[30, 30, 30, "?!"])
    scored = model.score(night, amount="cost")
    np.testing.assert_array_equal(scored["expected_loss"], scored["probability"] * np.array([10, 0, 2.5, np.nan]))
    with pytest.raises(odlib.OdlibError, match="cost"):
        model.score(night.drop(columns="cost"), amount="cost")


def test_scores_on_the_frames_index_and_finds_the_fraud(model, payments):
    night = payments(400, seed=1).set_axis(list("ab") * 200)
    night.iloc[5, night.columns.get_loc("amount")] = np.nan
    before = night.copy()
    scored = model.score(night)
    assert list(scored) == ["score", "is_outlier", "kind", "probability", "novelty", "rejected"]
    assert scored.index.equals(night.index) and night.equals(before)
    assert scored.iloc[5].isna().tolist() == [True, False, True, True, True, False]
    assert (scored.is_outlier == (night.label == "fraud")).mean() > 0.98
    assert {"ok", "fraud"} <= set(scored.kind.dropna()) <= {"ok", "fraud", "unknown"}


@given(st.lists(st.integers(0, 199), max_size=150), st.permutations(["amount", "age", "distance", "shop", "id"]))
def test_a_score_depends_on_the_row_alone(model, payments, rows, columns):
    night = payments(200, seed=2)
    night.loc[7, "amount"], night.loc[8, "age"] = 1e300, None
    pd.testing.assert_frame_equal(
        model.score(night.iloc[rows][columns]), model.score(night).iloc[rows], check_exact=True
    )


def test_a_frame_large_enough_for_threads_scores_the_same(model, payments):
    night = payments(300, seed=3)
    night.loc[::7, "distance"] = np.nan
    rows = np.random.default_rng(0).integers(0, 300, 280_000)
    pd.testing.assert_frame_equal(model.score(night.iloc[rows]), model.score(night).iloc[rows], check_exact=True)


@pytest.mark.parametrize(
    "retyped",
    [
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(str),
        lambda frame: frame.astype({"shop": "category", "age": "category"}).rename(columns=str.upper),
        lambda frame: frame.astype({"age": pd.SparseDtype(int)}),
        lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_column_types_make_no_difference(model, payments, retyped):
    night = payments(50, seed=4)
    pd.testing.assert_frame_equal(model.score(retyped(night)), model.score(night), check_exact=True)


def test_unusual_rows_are_scored_never_rejected(model, payments):
    scored = model.score(payments(3).assign(shop="never seen", amount=-1e300))
    assert scored.rejected.isna().all() and np.isfinite(scored.score).all() and scored.is_outlier.all()


def test_a_missing_column_is_named(model, payments):
    with pytest.raises(odlib.OdlibError, match="no column 'age'"):
        model.score(payments(3).drop(columns="age"))


@pytest.mark.parametrize(
    ("labels", "kinds"),
    [([False, True], {"False", "True"}), ([0.0, 1.0], {"0", "1"}), (["Fine", "Bad one"], {"Fine", "Bad one"})],
)
def test_labels_of_any_type_and_unlabelled_rows(payments, labels, kinds):
    frame = payments()
    frame["label"] = pd.Series(np.array(labels, object)[(frame.label == "fraud") * 1]).mask(frame.index % 3 == 0)
    model = odlib.fit(frame, label="label", normal=labels[0], method="knn")
    assert not model.fitted.training_summary.rejected
    assert set(model.score(frame).kind) == kinds


def test_without_labels(payments):
    frame = payments(2000).drop(columns="label")
    scored = odlib.fit(frame).score(frame)
    assert scored.probability.isna().all() and set(scored.kind) == {"normal", "unknown"}
    assert scored.is_outlier.mean() == pytest.approx(0.01, abs=0.005)


def test_a_matrix_and_numbered_columns():
    x = np.random.default_rng(0).normal(size=(100, 3))
    assert odlib.fit(x, exclude=[0], method="iforest").score(pd.DataFrame(x)).score.notna().all()


def test_the_sample_is_bounded_but_keeps_every_rare_row(payments):
    from odlib.readers.frames import Frame
    from odlib.training import sampling, survey

    frame, options = payments(5000), FitOptions(label="label", sample_rows=1000)
    table = Frame.from_pandas(frame, tuple(frame))
    scope = survey.scope_of(table, options, ())
    setup = survey.setup_from_surveys([survey.survey_part(table, scope)], scope, options)
    whole = sampling.join_samples([sampling.sample_part(table, setup, (), 0)])
    parts = sampling.join_samples(
        [sampling.sample_part(table.stretch(n, 700), setup, (), 0) for n in range(0, 5000, 700)]
    )
    assert 900 < whole.rows.size < 1100 and whole.weights.sum() == pytest.approx(5000)
    assert (whole.y == setup.classes.names.index("fraud")).sum() == (frame.label == "fraud").sum()
    np.testing.assert_array_equal(whole.rows.values["amount"], parts.rows.values["amount"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "lable"}, "Did you mean 'label'"),
        ({"label": "label", "methd": "rf"}, "Did you mean 'method'"),
        ({"label": "label", "method": "sae-pn"}, "Did you mean 'sae-pnn'"),
        ({"method": "pnn"}, "--label"),
        ({"seed": -1}, "'seed' cannot be -1"),
        ({"exclude": ["id", "amount", "age", "distance", "shop", "label"]}, "No column is left"),
    ],
)
def test_mistakes_are_explained(payments, options, message):
    with pytest.raises(odlib.OdlibError, match=message):
        odlib.fit(payments(50), **options)


def test_scoring_imports_no_training_or_flow_library(model_folder):
    program = f"""
import sys, odlib
assert "pandas" not in sys.modules
import pandas as pd
odlib.load({str(model_folder)!r}).score(pd.DataFrame({{"amount": [1], "age": [2], "distance": [3], "shop": ["x"]}}))
print(*{{"torch", "sklearn", "scipy.stats", "prefect", "distributed", "great_expectations"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (odlib.fit, FitOptions),
        (odlib.Model.score, NightOptions),
        (odlib.Model.explain, NightOptions),
        (odlib.Model.drift, NightOptions),
        (odlib.Model.learn, ReviewOptions),
    ],
)
def test_each_option_is_a_documented_keyword_that_takes_effect(function, options, model, payments, monkeypatch):
    keywords = set(inspect.signature(function).parameters) - {"self", "frame", "history", "options"}
    keywords -= {"amount"} if function is odlib.Model.score else set()  # it adds a column, and changes no score
    option_of = {name: name for name in keywords} | {"ids": "id", "entities": "entity"}
    for_files_only = {"delimiter", "encoding", "header_line", "column_names", "sheet"}
    assert {option_of[name] for name in keywords} == options.model_fields.keys() - for_files_only
    assert all(re.search(rf"^(\w+, )*{name}\b", function.__doc__, re.MULTILINE) for name in keywords)

    def stop(values):
        raise LookupError(values)

    monkeypatch.setattr(options, "checked", stop)
    with pytest.raises(LookupError) as stopped:
        (function if function is odlib.fit else partial(function, model))(
            payments(5), **{name: name for name in keywords}
        )
    assert stopped.value.args[0] == {option_of[name]: name for name in keywords}
