"""Retraining that is left alone, and nights that stay as published."""

import shutil

import numpy as np
import pandas as pd
import pytest

import odlib

DATES = [f"2026-01-{day}" for day in range(21, 27)]
JOB = """
data: in/{date}.parquet
labels: chargebacks/{date}.csv
rest_normal: true
model: model
out: out
train: {window: 18d, label: fraud, id: id, time: paid_at, entity: [card, terminal], label_delay: 2d}
"""


@pytest.fixture(scope="module")
def rows(card_payments):
    table = card_payments(days=26)
    return table.assign(night=table.paid_at.dt.strftime("%F"))


def write_chargebacks(rows, folder):
    (folder / "chargebacks").mkdir(exist_ok=True)
    for night, own in rows.groupby("night"):
        arrival = pd.Timestamp(night) + pd.Timedelta(days=2)
        own.loc[own.fraud == 1, ["id", "fraud"]].to_csv(folder / f"chargebacks/{arrival:%F}.csv", index=False)


@pytest.fixture(scope="module")
def trained(rows, prefect_server, tmp_path_factory):
    """A model of the nights up to the 18th, and the two nights after those as a history."""
    from odlib.cli.main import run

    folder = tmp_path_factory.mktemp("trained")
    (folder / "in").mkdir()
    for night, own in rows.groupby("night"):
        own.drop(columns=["fraud", "night"]).to_parquet(folder / f"in/{night}.parquet")
    rows[rows.night.isin(["2026-01-19", "2026-01-20"])].drop(columns="fraud").to_parquet(folder / "gap.parquet")
    write_chargebacks(rows, folder)
    (folder / "job.yaml").write_text(JOB)
    assert run(["train", "--config", str(folder / "job.yaml"), "--date", "2026-01-20"]) == 0
    return folder


@pytest.fixture
def job(trained, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    return "--config", tmp_path / "job.yaml"


def scores(folder):
    return pd.read_parquet(folder / "out/scores").set_index("id").score.sort_index()


def test_a_window_with_chargebacks_trains_as_the_labelled_rows_do(trained, rows):
    known = rows[rows.night <= "2026-01-18"].drop(columns="night")
    options = {"ids": "id", "time": "paid_at", "entities": ["card", "terminal"], "label_delay": "2d"}
    expected = odlib.fit(known, "fraud", **options).score(rows)
    pd.testing.assert_frame_equal(odlib.load(trained / "model").score(rows), expected, check_exact=True)


def test_late_labels_feed_history_and_published_nights_stay(cli, job, rows, tmp_path):
    first = odlib.load(tmp_path / "model")
    nights = "--from", DATES[0], "--to", DATES[4]
    cli("backfill", *job, *nights, "--history", tmp_path / "gap.parquet")
    published = scores(tmp_path)
    np.testing.assert_array_equal(published, first.score(rows).score[published.index])
    assert not any("label" in "".join(each) for each in pd.read_parquet(tmp_path / "out/runs").warnings)

    # Neither a new version nor new labels change them.
    assert "that neither has seen" in cli("train", *job, "--date", DATES[4]).out
    rows[rows.night == DATES[0]][["id"]].assign(fraud=1).to_csv(tmp_path / "later.csv", index=False)
    cli("label", tmp_path / "later.csv", *job)
    assert "5 skipped" in cli("backfill", *job, *nights).out
    workbook = tmp_path / f"out/reports/{DATES[4]}.xlsx"
    workbook.write_bytes(b"with the analyst's verdicts")
    assert first.version in cli("score", *job, "--date", DATES[4]).out
    pd.testing.assert_series_equal(scores(tmp_path), published, check_exact=True)
    assert not (tmp_path / "out/replaced").exists()

    seen = pd.read_parquet(tmp_path / f"out/alerts/run_date={DATES[4]}")
    second = odlib.load(tmp_path / "model").version
    assert "--rescore" in cli("score", *job, "--date", DATES[4], "--model", tmp_path / "model" / second, status=2).err
    assert "1 published" in cli("backfill", *job, "--from", DATES[4], "--to", DATES[4], "--rescore").out
    assert pd.read_parquet(tmp_path / "out/runs").model_version.tolist() == [first.version] * 4 + [second]
    (kept,) = (tmp_path / "out/replaced" / DATES[4]).iterdir()
    pd.testing.assert_frame_equal(pd.read_parquet(kept / "alerts"), seen)
    assert (kept / "alerts.xlsx").read_bytes() == b"with the analyst's verdicts" != workbook.read_bytes()


def test_labels_that_stop_are_warned_of_and_make_no_row_normal(cli, job, rows, tmp_path):
    for date in DATES[1:]:
        (tmp_path / f"chargebacks/{date}.csv").unlink()
    cli("score", *job, "--date", DATES[0], "--history", tmp_path / "gap.parquet")
    said = cli("score", *job, "--date", DATES[5]).out
    assert f"no file of labels for {DATES[5]}" in said and not (tmp_path / "out/performance").exists()
    cli("train", *job, "--date", DATES[5], "--window", "24d")
    by_class = odlib.load(tmp_path / "model").fitted.training_summary.by_class
    assert by_class["0"][0] + by_class["1"][0] == (rows.night <= "2026-01-19").sum()


def test_a_shuffled_week_is_saved_but_not_made_current(cli, job, rows, tmp_path, inbox):
    first = odlib.load(tmp_path / "model").version
    late = rows[rows.night > "2026-01-18"]
    write_chargebacks(late.assign(fraud=late.fraud.sample(frac=1, random_state=0).to_numpy()), tmp_path)
    outcome = cli("train", *job, "--date", "2026-01-28", "--window", "26d", "--notify", inbox.save_block(), status=7)
    (message,) = inbox.messages
    assert "no better than chance" in message and f"{first} stays in use" in outcome.err and "Classes" in outcome.out
    assert odlib.load(tmp_path / "model").version == first
    assert "Training did not make" in cli("models", *job).out


@pytest.fixture
def train(cli, model_folder, tmp_path):
    shutil.copytree(model_folder, tmp_path / "model")

    def on(table, *flags, status=0):
        table.to_parquet(tmp_path / "rows.parquet")
        outcome = cli(
            "train", tmp_path / "rows.parquet", "--label=label", "--model", tmp_path / "model", *flags, status=status
        )
        return outcome.out + outcome.err

    return on


def test_without_a_time_a_worse_version_is_judged_on_the_rows_that_are_new(train, payments):
    new = payments(1500, 3)
    said = train(pd.concat([payments(), new]), "--exclude", "amount", "--exclude", "distance", status=7)
    assert f"({(new.label == 'fraud').sum()} outliers) that neither has seen" in said
    blurred = new.assign(blur=new.distance + np.random.default_rng(0).normal(0, 4, len(new)))
    assert "its average precision is 0." in train(blurred, "--exclude", "amount", "--exclude", "distance", status=7)


def test_a_chosen_version_stays_until_released_and_reviews_carry_over(cli, train, model, payments, tmp_path):
    folder = tmp_path / "model"
    first = odlib.load(folder).version
    night = payments(300, 5)
    cleared = night[model.score(night).is_outlier].head(2).assign(label="ok")
    reviews = pd.concat([cleared, night.head(1).assign(distance=-40.0, label="teleport")])
    reviews.to_csv(tmp_path / "reviews.csv", index=False)
    cli("models", folder, "--use", first)
    cli("learn", tmp_path / "reviews.csv", "--model", folder, "--new-kind", "teleport")
    learned = odlib.load(folder).version

    assert "--release" in train(payments(700, 1), status=7)
    with pytest.warns(match="is not current"):
        model.save(folder)
    assert odlib.load(folder).version == learned != first
    cli("models", folder, "--release")
    train(payments(700, 2))
    assert odlib.load(folder).score(reviews).kind.tolist() == ["ok", "ok", "teleport"]

    listed = [line.removeprefix("*").split() for line in cli("models", folder).out.splitlines()[1:-1]]
    assert [row[-2:] for row in listed] == [
        ["train", "-"],
        ["learn", first],
        ["train", learned],
        ["train", "-"],
        ["train", learned],
    ]
    assert set(listed[1][2:-2]) == {"-"}


@pytest.mark.parametrize(("outlier", "normal"), [("fraud", "normal"), (1, "0"), ("Yes", "no")])
def test_rest_normal_completes_a_one_sided_column(payments, outlier, normal):
    table = payments(300)
    one_sided = table.assign(label=table.label.map({"fraud": outlier}))
    model = odlib.fit(one_sided, "label", ids="id", method="knn", rest_normal=True)
    assert model.fitted.training_summary.by_class[normal] == ((table.label == "ok").sum(), 0)
    assert model.fitted.classes.named(outlier=True) == [str(outlier)]


def test_a_table_that_lost_its_outliers_does_not_replace_a_model_that_had_some(cli, payments, model, tmp_path):
    version = model.save(tmp_path / "model")
    payments().assign(label="ok").to_parquet(rows := tmp_path / "rows.parquet")
    held = cli("train", rows, "--model", tmp_path / "model", "--label", "label", "--normal", "ok", status=7)
    assert "no labelled outlier" in held.err and odlib.load(tmp_path / "model").version == version
