import json
import shutil

import pandas as pd
import pytest

import odlib


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def test_a_loaded_model_scores_as_the_fitted_one(model, model_folder, payments):
    night = payments(100, seed=1)
    pd.testing.assert_frame_equal(odlib.load(model_folder).score(night), model.score(night), check_exact=True)
    assert str(odlib.load(model_folder)) == str(model)
    assert {path.suffix for path in model_folder.glob("2*/*")} <= {".json", ".parquet", ".html"}


def test_saving_adds_a_version_and_leaves_the_old_one(model, folder):
    first = odlib.load(folder).version
    second = model.save(folder)
    assert first < second == odlib.load(folder).version
    assert odlib.load(folder, first).version == odlib.load(folder / first).version == first


@pytest.mark.parametrize(
    "damage",
    [
        lambda version: (version / "detector.parquet").unlink(),
        lambda version: (version / "detector.parquet").write_bytes(b"PAR1"),
        lambda version: (version / "manifest.json").write_text("{"),
        lambda version: (version / "manifest.json").write_text("[]"),
        lambda v: (v / "manifest.json").write_text((v / "manifest.json").read_text().replace('"fraud"', '"ok"')),
        lambda version: (version.parent / "current").write_text("../elsewhere"),
        shutil.rmtree,
    ],
)
def test_damage_is_named(folder, damage):
    damage(folder / odlib.load(folder).version)
    with pytest.raises(odlib.OdlibError, match="damaged"):
        odlib.load(folder)


def test_a_later_format_asks_for_an_upgrade(folder):
    path = folder / odlib.load(folder).version / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(odlib.OdlibError, match="Upgrade odlib"):
        odlib.load(folder)


def test_a_version_cannot_be_saved_inside_another(model, folder):
    with pytest.raises(odlib.OdlibError, match="one version of a model"):
        model.save(folder / odlib.load(folder).version)
