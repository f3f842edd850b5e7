"""Placeholders and garbage in the training table must not blind the model."""

import numpy as np
import pandas as pd
import pytest

import odlib


def readings(rows, seed, share=0.0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["p", "q", "r"])
    frame["label"] = (random.random(rows) < share) * 1
    frame.loc[frame.label == 1, ["p", "q"]] += 4
    return frame.assign(
        heat=random.normal(20, 2, rows),
        price=random.lognormal(4, 1.5, rows),
        age=random.integers(18, 80, rows),
        mode=7.0,
    )


def fit(history, labelled):
    return odlib.fit(history, label="label", shards=1) if labelled else odlib.fit(history, exclude=["label"])


def flagged(model, frame):
    return model.score(frame).is_outlier.mean()


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    "dirt",
    [np.full(20, -9999.0), np.full(20, 1e300), np.full(400, -9999.0), np.geomspace(1e4, 1e20, 20)],
    ids=["few", "huge", "routine", "varied"],
)
def test_wild_values_in_history_hide_nothing_and_flood_nothing(dirt, labelled):
    history = readings(10_000, 0, share=0.03 * labelled)
    history.loc[: len(dirt) - 1, "heat"] = dirt
    model, night = fit(history, labelled), readings(2000, 1)
    assert flagged(model, night) < 0.02
    assert flagged(model, night.assign(heat=110.0 if labelled else 45.0)) > 0.95
    if labelled:
        assert flagged(model, readings(200, 2, share=1)) > 0.9
    # A placeholder that is routine, or labelled normal, is no alert. Any other wild value is one.
    assert (flagged(model, night.assign(heat=dirt[10])) > 0.5) == (
        len(dirt) == 20 and (not labelled or dirt[0] != dirt[1])
    )


@pytest.mark.parametrize("labelled", [True, False])
def test_a_first_negative_value_and_a_changed_constant_are_flagged(labelled):
    model, night = fit(readings(3000, 0, share=0.03 * labelled), labelled), readings(200, 1)
    for column, value in ("price", -5.0), ("age", -1), ("mode", 7.1), ("mode", 0.0):
        changed = night.assign(**{column: value})
        assert flagged(model, changed) == 1
        assert set(model.explain(changed[:20]).reason_1) == {column}
    assert flagged(model, night.assign(price=0.0, mode=np.float32(7))) < 0.1


def test_a_tail_that_had_not_yet_reached_zero_may_cross_it():
    history = readings(3000, 0).assign(level=np.random.default_rng(5).normal(4, 1, 3000))
    assert history.level.min() > 0
    assert fit(history, labelled=False).score(readings(50, 1).assign(level=-0.05)).novelty.max() < 5


@pytest.mark.parametrize(
    ("column", "dirt", "rows", "tonight"),
    [
        ("heat", [9999, 1e300], 20, 50_000),
        ("heat", [-9999], 1300, 110),
        ("mode", [-9999], 20, 8),
        ("price", [-1], 1, -500),
        ("price", [-999], 20, -500),
    ],
)
def test_a_placeholder_excuses_no_other_value(column, dirt, rows, tonight):
    history = readings(3000, 0, share=0.03)
    history.loc[: rows - 1, column] = np.resize(dirt, rows)
    model, night = fit(history, labelled=True), readings(300, 1)
    assert flagged(model, night) < 0.02 and flagged(model, night.assign(**{column: tonight})) == 1


def test_a_small_far_population_that_is_labelled_normal_is_no_alert():
    history = readings(3000, 0, share=0.03)
    history.loc[:39, "heat"] = np.linspace(5000, 9000, 40)
    assert flagged(fit(history, labelled=True), readings(100, 1).assign(heat=7001.5)) < 0.1


def test_spikes_that_any_of_many_sensors_may_have_are_ordinary():
    def sensors(seed):
        random = np.random.default_rng(seed)
        spikes = (random.random((400, 100)) < 0.001) * random.uniform(50, 300, (400, 100))
        return pd.DataFrame(random.normal(size=(400, 100)) + spikes)

    assert (odlib.fit(sensors(0)).score(sensors(1)).novelty > 6).mean() < 0.01
