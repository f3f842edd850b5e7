import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import odlib
from odlib.model.methods import DETECTORS, EXTRACTORS

METHODS = [f"{extractor}-{detector}" for extractor, detector in product(EXTRACTORS, DETECTORS)]


@pytest.fixture(scope="module")
def kinds():
    """Two normal classes and two outlier kinds, with a tenth of the rows unlabelled."""

    def make(seed):
        rng = np.random.default_rng(seed)
        y = rng.choice(4, 600, p=[0.6, 0.32, 0.04, 0.04])
        centres = np.array([[0, 0, 0, 0], [3, 3, 0, 0], [0, 0, 14, 0], [12, -9, 0, 9]])
        frame = pd.DataFrame(centres[y] + rng.normal(size=(600, 4)), columns=list("abcd"))
        return frame.assign(label=np.where(np.arange(600) % 10, np.array(["n1", "n2", "k1", "k2"])[y], None)), y

    return make


@pytest.fixture(scope="module")
def saved(kinds, tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("methods"), {}
    for method in METHODS:
        models[method] = odlib.fit(kinds(0)[0], label="label", method=method, dimension=3, epochs=40, trees=30)
        models[method].save(folder / method)
    return folder, models


@pytest.mark.parametrize("method", METHODS)
def test_every_pair_detects_and_scores_the_same_once_loaded(saved, kinds, method):
    (folder, models), (frame, y) = saved, kinds(1)
    scores = models[method].score(frame)
    assert roc_auc_score(y >= 2, scores["score"]) > 0.9
    if not method.endswith("iforest"):
        assert (scores["kind"] == np.array(["n1", "n2", "k1", "k2"])[y]).mean() > 0.8
        assert scores["is_outlier"].equals(scores["score"] > 0)
    loaded = odlib.load(folder / method)
    pd.testing.assert_frame_equal(loaded.score(frame), scores, check_exact=True)
    pd.testing.assert_frame_equal(loaded.score(frame[77:78]), scores[77:78], check_exact=True)
    assert np.isfinite(loaded.score(frame[:2].assign(a=[1e300, -1e300]))["score"]).all()


def test_scoring_imports_neither_torch_nor_scikit_learn(saved):
    script = """
import pathlib, sys, odlib, pandas
for folder in pathlib.Path(sys.argv[1]).iterdir():
    odlib.load(folder).score(pandas.DataFrame([dict.fromkeys("abcd", 0.0)]))
sys.exit(sorted({"torch", "sklearn"} & set(sys.modules)) or None)
"""
    subprocess.run([sys.executable, "-c", script, saved[0]], check=True)


@pytest.mark.parametrize("method", ["sae-pnn", "hybrid-iforest", "pca-knn", "ae-rf"])
def test_the_flows_give_the_scores_of_fit(cli, kinds, tmp_path, method):
    frame, _ = kinds(0)
    frame.to_parquet(data := tmp_path / "data.parquet")
    cli("train", data, "--model", tmp_path / "model", "--label", "label", "--method", method, "--epochs", 10)
    cli("score", data, "--model", tmp_path / "model", "--out", tmp_path / "out")
    expected = odlib.fit(frame, label="label", method=method, epochs=10).score(frame)
    written = pd.read_parquet(tmp_path / "out/scores").sort_values("source_row")
    np.testing.assert_array_equal(written["score"], expected["score"])


def test_hybrid_iforest_drops_incomplete_rows_and_thresholds_equation_2(kinds):
    frame = kinds(0)[0].drop(columns="label")
    frame.loc[:199, "a"] = np.nan
    model = odlib.fit(frame, method="hybrid-iforest", score_threshold=0.55)
    scores = model.score(frame)
    assert scores["score"].isna().sum() == 200
    assert scores["score"].dropna().between(0, 1).all()
    assert scores["is_outlier"].equals(scores["score"] > 0.55) and scores["is_outlier"].any()
    assert odlib.fit(frame, method="hybrid-iforest", missing="keep").score(frame)["score"].notna().all()
