import numpy as np
import pytest

import odlib


@pytest.fixture
def holed(payments):
    """`distance` is empty in 30% of the rows, `age` in 0.4%."""
    frame = payments(1000).drop(columns="id")
    lacks_age = frame.index.isin(frame.index[(frame.label == "ok") & (frame.index % 10 == 7)][:4])
    return frame.assign(distance=frame.distance.mask(frame.index % 10 < 3), age=frame.age.mask(lacks_age))


def fit(frame, **options):
    return odlib.fit(frame, label="label", method="iforest", **options)


def test_a_routinely_empty_column_becomes_optional_and_its_emptiness_a_feature(holed):
    model = fit(holed)
    assert [column.name for column in model.fitted.schema.features if column.optional] == ["distance"]
    assert model.fitted.encoding.encoders[model.fitted.schema.names.index("distance")].flags_empty
    assert model.score(holed).rejected.value_counts().to_dict() == {"missing value in 'age'": 4}
    lost = holed[holed.age.isna()].label.value_counts()
    assert model.fitted.training_summary.by_class == {
        name: (rows, lost.get(name, 0)) for name, rows in holed.label.value_counts().items()
    }


def test_drop_is_strict_and_keep_scores_every_row(holed):
    assert fit(holed, missing="drop").score(holed).score.isna().sum() == 304
    night = holed.assign(amount=[np.inf, np.nan] * 500, shop=None)
    assert np.isfinite(fit(holed, missing="keep").score(night).score).all()
    assert np.isfinite(fit(holed).score(night, missing="keep").score).all()


def test_infinity_is_rejected_even_in_an_optional_column(holed):
    assert fit(holed).score(holed[:1].assign(distance=-np.inf)).rejected.tolist() == ["infinite value in 'distance'"]


def test_bad_cells_neither_turn_a_column_into_text_nor_excuse_it(payments):
    frame = payments(2000)
    frame["amount"] = frame.amount.astype(object).mask(frame.index % 4 == 0, "12x")
    model = fit(frame)
    assert (model.fitted.schema.features[0].kind, model.fitted.schema.features[0].optional) == ("number", False)
    assert model.fitted.training_summary.rejected == {"not a number in 'amount'": 500}


def test_losing_every_outlier_names_the_cause(payments):
    frame = payments()
    with pytest.raises(odlib.OdlibError, match=r"No labelled outlier is left.*missing value in 'age'.*--missing keep"):
        fit(frame.assign(age=frame.age.mask(frame.label == "fraud")), missing="drop")
