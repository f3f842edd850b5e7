import numpy as np
import pandas as pd
import pytest

import odlib
from odlib import OdlibError

ROWS = {
    "codes and words": lambda n: f"0,{['red', 'blue'][n % 2]},0,{n * 7 % 300},fine",
    "whole numbers": lambda n: f"{n + 5},{n * 7 % 30 + 9},{n % 2}",
    "words": lambda n: f"{['red', 'blue'][n % 2]},{['up', 'down', 'out'][n % 3]},name{n}",
    "dates and names": lambda n: f"2026-03-01T10:{n:02}:00Z,user{n},shop{n}",
    "names and amounts": lambda n: f"shop{n},{n * 7 + 2020},{n * 3 + 17}",
    "names and years": lambda n: f"shop{n},{n + 1950},{n + 1955}",
    "an empty first cell": lambda n: f"{n or 'NA'},{n * 3 + 17},user{n}",
}


def write(folder, form, header=None):
    lines = [ROWS[form](n) for n in range(50)]
    (folder / "t.csv").write_text("\n".join([header, *lines] if header else lines))
    return folder / "t.csv"


@pytest.mark.parametrize("expected", [(), ("amount", "town")])
@pytest.mark.parametrize("form", ROWS)
def test_a_first_row_is_not_taken_for_a_header(plan, tmp_path, form, expected):
    with pytest.raises(OdlibError, match="Add a header, or give --header-line 1"):
        plan(write(tmp_path, form), expected)
    assert plan(tmp_path, header_line=1).rows == 49


@pytest.mark.parametrize(
    ("form", "header"),
    [
        ("whole numbers", "0,1,2"),
        ("whole numbers", ",0,1"),
        ("whole numbers", "2015,2020,2025"),
        ("whole numbers", "id,17,3"),
        ("whole numbers", "revenue,2020,2025"),
        ("names and amounts", "revenue,2020,2025"),
        ("whole numbers", "V1,V2,V3"),
        ("words", "colour,up,name"),
        ("words", "0,1,2"),
        ("codes and words", "0,1,2,3,4"),
        ("dates and names", "0,1,2"),
    ],
)
def test_odd_names_are_still_a_header(plan, tmp_path, form, header):
    assert plan(write(tmp_path, form, header)).rows == 50


def test_names_that_the_model_knows_are_a_header(plan, tmp_path):
    assert plan(write(tmp_path, "whole numbers", "17,3,8"), ("17", "3", "8")).rows == 50


def test_a_matrix_must_be_as_wide_as_at_training():
    x = np.random.default_rng(0).normal(size=(300, 3))
    labelled = np.c_[x, x[:, 0] > 1.5]
    model = odlib.fit(labelled, label="3", method="iforest")
    pd.testing.assert_frame_equal(model.score(labelled), model.score(x))
    for other in np.c_[x[:, :1], labelled], pd.DataFrame(np.c_[x, x]), x[:, :2]:
        for use in model.score, model.explain, model.drift:
            with pytest.raises(OdlibError, match=f"has {other.shape[1]} columns, and the model was trained on 4"):
                use(other)
    pd.testing.assert_frame_equal(model.score(pd.DataFrame(x).assign(note="x", more=1)), model.score(x))
