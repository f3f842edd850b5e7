import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import odlib
from odlib import OdlibError, OutlierClassifier, OutlierDetector
from odlib.estimators.labels import class_names, normal_classes


def split(table):
    return table.drop(columns=["id", "label"]), table["label"]


@pytest.fixture(scope="module")
def past(payments):
    X, y = split(payments())
    return X.assign(shop=X["shop"].mask(X.index % 9 == 0), age=X["age"].mask(X.index % 7 == 0)), y


@pytest.fixture(scope="module")
def tonight(payments):
    return split(payments(seed=1))


@pytest.fixture(scope="module")
def classifier(past):
    return OutlierClassifier().fit(*past)


@pytest.fixture(scope="module")
def detector(past):
    return OutlierDetector().fit(past[0])


def test_classifier_is_the_default_method(classifier, past, tonight):
    model = odlib.fit(past[0].assign(label=past[1]), label="label", missing="keep")
    scores = model.score(tonight[0])
    assert classifier.outlier_classes_.tolist() == ["fraud"]
    np.testing.assert_array_equal(classifier.predict(tonight[0]) == "fraud", scores["is_outlier"])
    # "ok" sorts last, so it is the positive class.
    np.testing.assert_array_equal(classifier.decision_function(tonight[0]), model.threshold - scores["score"])
    agree = (scores["probability"] > 0.51) == scores["is_outlier"]
    assert agree.mean() > 0.98
    np.testing.assert_allclose(classifier.predict_proba(tonight[0])[agree, 0], scores["probability"][agree])


def test_detector_is_the_default_method(detector, past, tonight):
    scores = odlib.fit(past[0], missing="keep").score(tonight[0])
    np.testing.assert_array_equal(detector.score_samples(tonight[0]), -scores["score"])
    np.testing.assert_array_equal(detector.predict(tonight[0]) == -1, scores["is_outlier"])


def test_every_row_gets_an_answer(classifier, detector, tonight):
    odd = tonight[0].head(3).assign(amount=[np.nan, np.inf, 1e300], shop=["new", None, ""], distance=np.nan)
    assert np.isfinite(classifier.predict_proba(odd)).all()
    assert np.isfinite(detector.score_samples(odd)).all()
    assert classifier.predict(odd.head(0)).shape == (0,)


def test_an_unreadable_cell_is_named(classifier, detector, tonight):
    smudged = tonight[0].head(3).assign(amount=["1.5", "smudge", "2"])
    for estimator in classifier, detector:
        with pytest.raises(OdlibError, match=r"1 of the 3 rows .* row 1: not a number in 'amount': smudge"):
            estimator.predict(smudged)


def test_training_warns_of_rows_that_it_cannot_read(past):
    X = past[0].astype({"amount": object})
    X.loc[5, "amount"] = "smudge"
    with pytest.warns(UserWarning, match=r"not a number in 'amount' \(1\)"):
        OutlierDetector().fit(X)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_frames_give_the_same_model(detector, past, tonight, convert):
    other = OutlierDetector().fit(convert(past[0]))
    assert other.feature_names_in_.tolist() == list(past[0])
    np.testing.assert_array_equal(other.score_samples(convert(tonight[0])), detector.score_samples(tonight[0]))


def test_a_matrix_may_hold_text_and_a_column_that_counts_up(past):
    matrix = past[0].assign(age=np.arange(600)).to_numpy()
    kinds = [column.kind for column in OutlierDetector().fit(matrix).model_.fitted.schema.features]
    assert kinds == ["number", "number", "number", "category"]


def test_a_pickled_and_a_saved_model_score_alike(classifier, tonight, tmp_path):
    copy = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_array_equal(copy.predict_proba(tonight[0]), classifier.predict_proba(tonight[0]))
    classifier.model_.save(tmp_path)
    flagged = odlib.load(tmp_path).score(tonight[0])["is_outlier"]
    np.testing.assert_array_equal(flagged, classifier.predict(tonight[0]) == "fraud")


def test_model_selection_on_a_frame_with_text(past):
    X, y = past
    pipeline = make_pipeline(FunctionTransformer(), OutlierClassifier())
    assert cross_val_score(pipeline, X, y, scoring="roc_auc", cv=2, error_score="raise").min() > 0.95
    grid = {"contamination": [0.005, 0.05, 0.4]}
    search = GridSearchCV(OutlierDetector(), grid, scoring="f1_macro", cv=2, error_score="raise")
    assert search.fit(X, np.where(y == "fraud", -1, 1)).best_params_ == {"contamination": 0.05}


def test_several_kinds_each_get_a_probability():
    def table(seed):
        rng = np.random.default_rng(seed)
        y = rng.choice(["none", "OK", "ok"], 900, p=[0.9, 0.05, 0.05])  # odlib.fit would read one class here
        X = rng.normal(size=(900, 3)) + 4 * np.column_stack([y == "OK", y == "ok", np.zeros(900)])
        return pd.DataFrame(X, columns=["label", "b", "c"]), y

    fitted = OutlierClassifier(contamination=0.13).fit(*table(0))
    X, y = table(1)
    assert fitted.outlier_classes_.tolist() == ["OK", "ok"]
    assert log_loss(y, fitted.predict_proba(X)) < 0.15
    np.testing.assert_array_equal(fitted.predict(X) != "none", fitted.model_.score(X)["is_outlier"])


@pytest.mark.parametrize(
    ("classes", "sizes", "normal", "expected"),
    [
        ([0, 1], [90, 10], None, [0]),
        ([0, 1], [10, 90], None, [0]),
        ([False, True], [50, 50], None, [False]),
        ([-1, 1], [10, 90], None, [1]),
        ([0, 1, 2], [30, 40, 30], None, [1]),
        (["fraud", "ok"], [90, 10], None, ["ok"]),
        ([0.0, 1.0], [90, 10], 1, [1.0]),
        (["a", "b", "c"], [5, 5, 90], ["a", "b"], ["a", "b"]),
    ],
)
def test_which_classes_are_normal(classes, sizes, normal, expected):
    classes = np.array(classes)
    assert classes[normal_classes(classes, np.array(sizes), normal)].tolist() == expected


def test_classes_keep_their_names_where_training_can():
    assert class_names(np.array(["fraud", "ok"])) == ["fraud", "ok"]
    assert class_names(np.array(["", "ok"])) == ["class 0", "class 1"]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"normal": "fine"}, "'normal' cannot be .*'fraud', 'ok'"),
        ({"contamination": 2}, "'contamination' cannot be 2"),
        ({"exclude": ["amout"]}, "Did you mean 'amount'"),
    ],
)
def test_a_bad_parameter_is_named(past, parameters, message):
    with pytest.raises(OdlibError, match=message):
        OutlierClassifier(**parameters).fit(*past)


def test_a_row_with_no_label_is_refused(past):
    with pytest.raises(OdlibError, match="Label every row"):
        OutlierClassifier().fit(past[0], past[1].mask(past[1].index == 3))
