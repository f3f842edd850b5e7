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
    with pytest.raises(OdlibError, match="Give --column-names, or --header-line 1"):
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


@pytest.mark.parametrize("header", ["red,up", "blue,down"])
def test_a_header_whose_words_recur_is_read_with_a_warning(plan, tmp_path, header, caplog):
    rows = [ROWS["words"](n).rpartition(",")[0] for n in range(50)]
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    assert plan(tmp_path).rows == 50
    assert "If it is a row, give --column-names" in caplog.text


@pytest.mark.parametrize("form", ROWS)
def test_given_names_make_every_line_a_row(plan, tmp_path, form):
    names = tuple("abcde"[: ROWS[form](0).count(",") + 1])
    table = plan(write(tmp_path, form), column_names=",".join(names))
    assert (table.names(), table.rows) == (names, 50)
    assert plan(write(tmp_path, form, ",".join(names).upper()), column_names=names).rows == 50
    renamed = plan(write(tmp_path, form, "old names"), column_names=names, header_line=1)
    assert (renamed.names(), renamed.rows) == (names, 50)


@pytest.mark.parametrize("text", ['1;"x;\ny"\n2;z\n', '\ufeff1,"x;\ny",\r\n\r\n2,z,\r\n', '\n1\t"x;\ny"\n2\tz'])
def test_a_file_without_a_header_is_read_like_any_other(read, tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    kept, rejected = read(tmp_path, {"n": "number", "a, b": "category"}, column_names='n, "a, b"')
    assert kept.to_numpy().tolist() == [[0, 1, "x;\ny"], [1, 2, "z"]] and rejected.empty


def test_given_names_must_be_as_many_as_the_cells(plan, tmp_path):
    with pytest.raises(OdlibError, match="have 3 cells, and --column-names gives 2"):
        plan(write(tmp_path, "words"), column_names="a,b")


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
