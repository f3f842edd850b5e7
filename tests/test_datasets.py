import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.utils import Bunch

from odlib.cli.main import run


@pytest.fixture
def fetched(tmp_path, monkeypatch):
    def fetch(name, fetcher, data, target):
        monkeypatch.setattr(datasets, fetcher, lambda **_: Bunch(data=data, target=target))
        assert run(["fetch", name, str(tmp_path / "t.parquet")]) == 0
        return pd.read_parquet(tmp_path / "t.parquet")

    return fetch


def test_forest_cover_keeps_two_cover_types_and_ten_columns(fetched):
    data = pd.DataFrame(np.arange(5 * 54).reshape(5, 54)).add_prefix("c")
    table = fetched("forest_cover", "fetch_covtype", data, pd.Series([1, 2, 4, 7, 2]))
    assert list(table) == ["id", *data.columns[:10], "label"]
    assert (table.id.tolist(), table.label.tolist(), table.c0.tolist()) == ([1, 2, 4], [0, 1, 0], [54, 108, 216])


def test_credit_card_drops_the_clock_and_numbers_the_label(fetched):
    data = pd.DataFrame({"Time": [0, 1], "V1": [0.5, 1.5], "Amount": [3.0, 4.0]})
    table = fetched("credit_card", "fetch_openml", data, pd.Series(["0", "1"], dtype="category"))
    assert table.to_dict("list") == {"id": [0, 1], "V1": [0.5, 1.5], "Amount": [3.0, 4.0], "label": [0, 1]}


def test_an_existing_file_is_not_overwritten(tmp_path):
    (path := tmp_path / "mine.parquet").write_text("mine")
    assert run(["fetch", "credit_card", str(path)]) == 2
    assert path.read_text() == "mine"
