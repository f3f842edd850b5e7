"""The default method on a clean history, and on a dirty one that has no labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors

import odlib
from odlib.errors import OdlibError


def readings(seed, broken_share):
    """Power is voltage times current. In a broken row it is another row's, so each value alone is ordinary."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(3000, 6))).add_prefix("idle")
    frame = frame.assign(voltage=random.uniform(10, 20, 3000), current=random.uniform(1, 5, 3000))
    power = (frame.voltage * frame.current + random.normal(0, 0.5, 3000)).to_numpy()
    other = random.permutation(power)
    is_broken = (random.random(3000) < broken_share) & (np.abs(other - power) > 12)
    return frame.assign(power=np.where(is_broken, other, power)), is_broken


@pytest.fixture(scope="module")
def clean():
    return odlib.fit(readings(0, 0)[0], rest_normal=True)


def test_a_clean_history_finds_broken_relations_better_than_neighbours_do(clean):
    history, _ = readings(0, 0)
    tonight, is_broken = readings(1, 0.04)
    distances, _ = NearestNeighbors().fit(history / history.std()).kneighbors(tonight / history.std())
    ours = average_precision_score(is_broken, clean.score(tonight).score)
    assert ours > max(0.6, average_precision_score(is_broken, distances.mean(axis=1)) + 0.2)


def test_new_normal_rows_are_flagged_at_about_the_rate_that_is_asked_for(clean):
    tonight, _ = readings(2, 0)
    assert clean.score(tonight).is_outlier.mean() < 0.02
    assert 0.02 < clean.score(tonight, false_alarm_rate=0.05).is_outlier.mean() < 0.07


def test_a_label_of_one_class_trains_the_same_model_once_it_is_named_normal(clean, tmp_path):
    history = readings(0, 0)[0].assign(state="ok")
    with pytest.raises(OdlibError, match=r"one class only.*name it with --normal"):
        odlib.fit(history, label="state")
    with pytest.raises(OdlibError, match="learns from labelled outliers"):
        odlib.fit(history, label="state", normal="ok", method="pnn")
    odlib.fit(history, label="state", normal="ok").save(tmp_path)
    model = odlib.load(tmp_path)
    assert "Normal rows only" in str(model)
    pd.testing.assert_frame_equal(model.score(history), clean.score(history))


def test_rows_without_a_label_are_not_taken_for_normal():
    history, is_broken = readings(0, 0.3)
    model = odlib.fit(history.assign(state=np.where(is_broken, None, "ok")), label="state", normal="ok")
    assert average_precision_score(is_broken, model.score(history).score) > 0.9


@pytest.mark.parametrize("rows", [2, 3, 9])
@pytest.mark.parametrize("rest_normal", [False, True])
def test_a_tiny_or_constant_table_trains(rows, rest_normal):
    frame = pd.DataFrame({"x": np.arange(rows) % 2 * 1.5, "same": 1.0})
    scores = odlib.fit(frame, rest_normal=rest_normal).score(pd.DataFrame({"x": [0, 1e6], "same": 1.0}))
    assert np.isfinite(scores.score).all() and scores.score[1] > scores.score[0] and scores.is_outlier[1]


def test_a_dirty_history_finds_its_own_broken_relations():
    history, is_broken = readings(0, 0.04)
    assert average_precision_score(is_broken, odlib.fit(history).score(history).score) > 0.5
