"""The quality that training prints must be what later rows get."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import average_precision_score

import odlib

START = pd.Timestamp("2026-01-01")


def noise(rows, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 3)), columns=["p", "q", "r"])


def bursts(days, seed, first_day=0):
    """Each card pays eight times within a day. One in 15 is stolen, which shows only faintly in `p`."""
    random = np.random.default_rng(seed)
    card = np.repeat(np.arange(days * 15), 8)
    stolen = (random.random(days * 15) < 1 / 15)[card]
    at = START + pd.to_timedelta(first_day + card // 15 + random.random(len(card)), "D")
    frame = noise(len(card), seed + 50).assign(card=[f"c{n}" for n in card + 15 * first_day], at=at, label=stolen * 1)
    return frame.assign(p=frame.p + 1.5 * stolen).sample(frac=1, random_state=0)


def real_precision(model, night):
    return average_precision_score(night.label, model.score(night).score)


@pytest.fixture(scope="module")
def history():
    return bursts(60, 0)


@pytest.mark.parametrize("method", ["auto", "rf", "pca-knn"])
def test_a_table_with_a_time_is_judged_on_its_latest_rows(history, method):
    model = odlib.fit(history, label="label", method=method)
    assert "Held out: the latest 30% of the rows by 'at', from 2026-02-1" in str(model)
    assert model.quality.rows == pytest.approx(0.3 * len(history), abs=1)
    assert model.quality.average_precision < real_precision(model, bursts(60, 1, first_day=60)) + 0.15


def test_the_label_delay_leaves_a_gap_or_says_that_it_cannot(history):
    assert "after a gap of 7d\n" in str(odlib.fit(history, label="label", method="knn", label_delay="7d"))
    assert "too short for a gap of 50d" in str(odlib.fit(history, label="label", method="knn", label_delay="50d"))


def test_the_time_is_the_events_own_unless_another_is_named(history):
    random = np.random.default_rng(0)
    born = START - pd.to_timedelta(random.integers(7000, 25_000, len(history)), "D")
    table = history.assign(born=born, loaded=START, day=(history["at"] - START).dt.days * 1.5)
    assert "by 'at'" in odlib.fit(table, label="label", method="knn", exclude=["at"]).quality.held_out
    by_number = odlib.fit(table, label="label", method="knn", time="DAY")
    assert "by 'day', from 63 on" in by_number.quality.held_out
    assert "day" not in by_number.fitted.schema.names


def test_the_final_model_learns_from_the_latest_rows():
    table = noise(6000, 0).assign(at=START + pd.to_timedelta(np.arange(6000) * 20, "min"), label=0)
    table.loc[::25, ["p", "label"]] += [4, 1]
    table.loc[5601::8, ["q", "r", "label"]] = (2.2, -2.2, 1)  # a new pattern, well inside the normal range
    table.loc[5601::8, ["q", "r"]] += np.random.default_rng(0).normal(0, 0.2, (50, 2))
    scores = odlib.fit(table, label="label").score(noise(100, 1).assign(q=2.2, r=-2.2, at=START))
    assert scores.is_outlier.mean() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "card"}, "neither dates nor numbers"),
        ({"time": "p", "label_delay": "1d"}, "plain numbers"),
        ({"time": "when"}, "no column 'when'"),
        ({"time": "label"}, "both the label and the time"),
        ({"label_delay": "soon"}, "not a length of time"),
    ],
)
def test_a_wrong_time_is_explained(history, options, message):
    with pytest.raises(odlib.OdlibError, match=message):
        odlib.fit(history, label="label", **options)


def test_a_delay_needs_a_time(history):
    with pytest.raises(odlib.OdlibError, match="Give --time"):
        odlib.fit(history.drop(columns="at"), label="label", label_delay="7d")


def test_outliers_of_one_period_only_cannot_be_held_out_by_time(history):
    table = history.assign(label=history.label * (history["at"] < "2026-01-12"))
    said = str(odlib.fit(table, label="label", method="knn"))
    assert "too few outliers to hold the later ones out" in said and "Held out: random folds" in said


def test_without_a_time_the_model_works_for_known_cards_and_new_ones(history):
    table = history.drop(columns="at")
    model = odlib.fit(table, label="label")
    new, known = model.quality, model.quality.other_keys
    assert (new.keys, known.keys) == ("new 'card' values", "known 'card' values")
    assert str(model).index("on new 'card'") < str(model).index("on known 'card'")
    of_new_cards = bursts(60, 1, first_day=60)
    assert 0.3 < real_precision(model, of_new_cards) > new.average_precision - 0.15
    same_cards = table.assign(p=noise(len(table), 9).p.to_numpy() + 1.5 * table.label)
    assert min(known.average_precision, real_precision(model, same_cards)) > 0.95


@pytest.mark.parametrize("role", ["number", "ids", "exclude"])
def test_a_key_is_found_in_any_role(history, role):
    """A column that is constant for each card gives the card away, even where the key is no feature."""
    number = history.card.str[1:].astype(int)
    table = history.drop(columns="at").assign(card=number, limit=np.random.default_rng(99).random(900)[number])
    quality = odlib.fit(table, label="label", method="rf", **{role: ["card"]}).quality
    assert quality.keys == "new 'card' values" and quality.average_precision < 0.5


def test_a_measurement_that_the_label_follows_is_no_key():
    table = noise(4000, 0).assign(age=np.random.default_rng(1).integers(0, 100, 4000))
    assert odlib.fit(table.assign(label=table.age > 92), label="label", method="knn").quality.held_out == "random folds"


@pytest.mark.parametrize(
    "leak",
    [
        lambda label, random: np.where(label, random.lognormal(4, 1, len(label)), np.nan),
        lambda label, random: np.where(label & (random.random(len(label)) < 0.9), random.random(len(label)), 0),
        lambda label, random: np.where(label, "disputed", random.choice(["settled", "open"], len(label))),
        lambda label, random: random.random(len(label)) - 2 * label,
        lambda label, random: np.where(label, random.normal(0, 100, len(label)), 0),
        lambda label, random: np.where(label, 3, random.choice([1, 2, 4, 5], len(label))),
    ],
    ids=[
        "filled for outliers",
        "zero for the others",
        "a status",
        "an earlier model's score",
        "of either sign",
        "a code",
    ],
)
def test_a_column_that_gives_the_label_away_is_named(payments, leak):
    table = payments(2000)
    table["outcome"] = leak((table.label == "fraud").to_numpy(), np.random.default_rng(7))
    (warning,) = odlib.fit(table, label="label", method="knn").fitted.training_summary.warnings
    assert warning.startswith("'outcome' alone gives the label away")


@pytest.mark.parametrize("method", ["auto", "pnn"])
def test_a_model_that_is_no_better_than_chance_says_so_and_stays_quiet(method):
    model = odlib.fit(noise(2000, 0).assign(label=np.arange(2000) % 10 == 0), label="label", method=method)
    assert model.quality.no_better_than_chance and "no better than chance" in str(model)
    assert model.score(noise(2000, 1)).is_outlier.mean() < 0.03


def test_a_sound_model_has_no_warning(model):
    assert not model.quality.no_better_than_chance and "Warning" not in str(model)


def test_one_labelled_outlier_gives_no_probability(cli, tmp_path):
    table = noise(300, 0).assign(label=np.arange(300) == 0)
    table.loc[0, "p"] = 6
    model = odlib.fit(table, label="label", shards=1)
    scores = model.score(table)
    assert scores.probability.isna().all() and scores.is_outlier[0]
    model.save(tmp_path / "model")
    table.to_parquet(tmp_path / "night.parquet")
    cli("score", tmp_path / "night.parquet", "--model", tmp_path / "model", "--out", tmp_path / "out")
    assert pq.read_table(tmp_path / "out/scores")["probability"].null_count == 300


@pytest.mark.parametrize(
    ("dropped", "flags", "said", "folds", "tested"),
    [
        ([], [], "the latest 30% of the rows by 'at'", 1, 0.3),
        ([], ["--time", "at", "--hold-out", 0.2, "--label-delay", "3d"], "after a gap of 3d", 1, 0.2),
        ([], ["--time", "at", "--folds", 2], "in 2 periods", 2, 0.5),
        (["at"], ["--folds", 3], "with the rows of each 'card' kept together", 3, 1),
    ],
)
def test_evaluate_splits_in_the_same_ways(cli, history, tmp_path, dropped, flags, said, folds, tested):
    limits = np.random.default_rng(99).random(900)[history.card.str[1:].astype(int)]
    history.drop(columns=dropped).assign(limit=limits).to_parquet(data := tmp_path / "t.parquet", index=False)
    assert (
        said
        in cli(
            "evaluate", data, "--label", "label", "--method", "rf", "--trees", 20, "--out", tmp_path / "out", *flags
        ).out
    )
    measures = pd.read_parquet(tmp_path / "out/measures.parquet")
    assert len(measures) == folds and measures.test_rows.sum() == pytest.approx(tested * len(history), abs=2)
    assert measures.average_precision.mean() < 0.5


@pytest.mark.parametrize(("name", "time"), [("chargebacks", "time"), ("appointments", "AppointmentDay")])
def test_printed_precision_holds_on_the_later_rows_of_real_tables(public, name, time):
    table = pd.read_parquet(public(f"events/{name}.parquet"))
    is_later = table[time] > table[time].quantile(0.7)
    model = odlib.fit(table[~is_later], label="label", shards=1)
    later = table[is_later]
    real = average_precision_score(later.label, model.score(later, missing="keep").score)
    assert model.quality.average_precision <= real + 0.15


@pytest.mark.parametrize("dropped", [[], ["at"]])
def test_a_key_that_is_a_plain_number_makes_no_new_card_an_alert(history, dropped):
    def numbered(table):
        return table.assign(
            holder=table.card.str[1:].astype(int) * 7919 % 1000 + 1000 * (table["at"].dt.year - 2026)
        ).drop(columns=["card", *dropped])

    model, night = odlib.fit(numbered(history), label="label", shards=1), bursts(20, 1, first_day=4000)
    assert model.fitted.schema.column("holder").kind == "category"
    assert model.score(numbered(night[night.label == 0])).is_outlier.mean() < 0.1


def test_a_day_count_is_the_time_of_a_table_with_no_timestamp(history):
    table = history.assign(day=(history["at"] - START).dt.days).drop(columns="at")
    assert "by 'day', from 42 on" in odlib.fit(table, label="label", method="knn").quality.held_out


def test_evaluate_takes_a_numbered_key_and_a_date_as_its_split(cli, history, tmp_path):
    month = history["at"].dt.strftime("%Y-%m-01")
    table = history.assign(card=history.card.str[1:].astype(int) * 7919 % 1000, at=month)
    table.to_parquet(data := tmp_path / "t.parquet", index=False)
    split = "--split", "at", "--test-value", "2026-02-01"
    cli("evaluate", data, "--label", "label", "--method", "knn", "--out", tmp_path / "out", *split)
    assert pd.read_parquet(tmp_path / "out/measures.parquet").test_rows.item() == (month == "2026-02-01").sum()


def test_a_load_stamp_or_a_birth_date_does_not_pass_for_the_time(history):
    random = np.random.default_rng(0)
    exported = START + pd.to_timedelta(random.integers(0, 600, len(history)), "s")
    born = START - pd.to_timedelta(random.integers(7000, 25_000, len(history)), "D")
    table = history.assign(exported=exported, born=born, at=history["at"].where(random.random(len(history)) > 0.2))
    assert "by 'at'" in odlib.fit(table, label="label", method="knn").quality.held_out
    assert odlib.fit(table.drop(columns="at"), label="label", method="knn").quality.keys == "new 'card' values"


def test_periods_are_a_time():
    table = noise(2400, 0).assign(period=[f"{2024 + n // 1200}-{n // 100 % 12 + 1:02}" for n in range(2400)])
    quality = odlib.fit(table.assign(label=table.p > 1.5), label="label", method="knn").quality
    assert "by 'period', from 202506 on" in quality.held_out


def test_retraining_keeps_the_named_time(cli, history, tmp_path):
    table = history.assign(phase=(history["at"] - START).dt.days ** 2 / 7).drop(columns="at")
    table.to_parquet(data := tmp_path / "t.parquet", index=False)
    odlib.fit(table, label="label", method="knn", time="phase").save(model := tmp_path / "model")
    assert "by 'phase'" in cli("train", data, "--label", "label", "--method", "knn", "--model", model).out


@pytest.mark.parametrize("guest", ["guest", None])
def test_a_crowd_of_guests_hides_no_key(history, guest):
    table = pd.concat([history.drop(columns="at"), noise(9000, 5).assign(card=guest, label=0)], ignore_index=True)
    model = odlib.fit(table, label="label", method="knn")
    assert "on new 'card' values" in str(model) and "leak" not in str(model)


def test_new_rows_are_new_in_each_of_their_keys(history):
    shop = np.random.default_rng(3).integers(0, 200, len(history))
    table = history.drop(columns="at").assign(shop=[f"s{n}" for n in shop], label=history.label | (shop < 14))
    quality = odlib.fit(table, label="label", shards=1).quality
    assert quality.keys in ("new 'card', 'shop' values", "new 'shop', 'card' values")
    assert quality.average_precision < 0.5 and quality.other_keys.average_precision > 0.9


def test_a_weak_model_does_not_flag_half_a_night():
    label = np.random.default_rng(8).random(6000) < 0.25
    table = noise(6000, 0).assign(label=label)
    model = odlib.fit(table.assign(p=table.p + 0.4 * label), label="label", shards=1)
    assert not model.quality.no_better_than_chance and model.score(noise(2000, 1)).is_outlier.mean() < 0.35


def test_labels_of_suspect_rows_alone_get_a_warning(payments):
    table = payments(2000)
    table["label"] = table.label.where((table.label == "fraud") | (table.index < 50))
    assert "Most rows have no label, and 71% of the others" in str(odlib.fit(table, label="label", method="knn"))
