"""What earlier versions stored must open whole."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import odlib
from odlib.storage.nights import TABLES

HERE = Path(__file__).parent


@pytest.mark.parametrize("folder", sorted(HERE.glob("format-*/models/*")), ids=lambda path: str(path.relative_to(HERE)))
def test_a_stored_model_gives_the_scores_that_it_gave(folder, tmp_path):
    night = pd.read_parquet(folder.parents[1] / "night.parquet")
    expected = pd.read_parquet(folder.parents[1] / "expected.parquet").loc[folder.name]
    odlib.load(folder).save(tmp_path)
    for model in odlib.load(folder), odlib.load(tmp_path):
        pd.testing.assert_frame_equal(model.score(night), expected.drop(columns="reason_1"), rtol=1e-3, atol=1e-3)
    assert (model.explain(night).reason_1 == expected.reason_1).mean() > 0.8
    assert len(model.drift(night)) >= 5


@pytest.mark.parametrize("folder", sorted(HERE.glob("format-*")), ids=lambda path: path.name)
def test_a_new_night_joins_a_stored_one(folder, cli, tmp_path):
    out = shutil.copytree(folder / "results", tmp_path / "results")
    before = {name: pd.read_parquet(out / name) for name in TABLES}
    model = folder / "models/auto-with-reviews"
    cli("score", folder / "night.parquet", "--model", model, "--out", out, "--date", "2027-01-02")
    for name, old in before.items():
        both = pd.read_parquet(out / name)
        assert len(both) == 2 * len(old) > 0
        pd.testing.assert_frame_equal(both[: len(old)].drop(columns="run_date"), old.drop(columns="run_date"))
