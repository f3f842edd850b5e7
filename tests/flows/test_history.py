"""History night after night, through the command line."""

import shutil

import numpy as np
import pandas as pd
import pytest

import odlib

FLAGS = ["--time", "paid_at", "--entity", "card", "--entity", "terminal", "--label-delay", "2d"]
DATES = [f"2026-01-{day}" for day in range(21, 27)]


@pytest.fixture(scope="module")
def rows(card_payments):
    return card_payments(days=26)


@pytest.fixture(scope="module")
def trained(rows):
    options = {"ids": ["id"], "time": "paid_at", "entities": ["card", "terminal"], "label_delay": "2d"}
    return odlib.fit(rows[rows.paid_at < DATES[0]], label="fraud", **options)


@pytest.fixture
def job(rows, trained, tmp_path):
    """The arguments of a night. Each night's rows are shuffled, and half of them are in a CSV file."""
    trained.save(tmp_path / "model")
    for date in DATES:
        night = rows[rows.paid_at.dt.normalize() == date].sample(frac=1, random_state=0)
        (tmp_path / "in" / date).mkdir(parents=True)
        night[::2].to_csv(tmp_path / "in" / date / "a.csv", index=False)
        night[1::2].to_parquet(tmp_path / "in" / date / "b.parquet", index=False)
    return [tmp_path / "in/{date}", "--model", tmp_path / "model", "--out", tmp_path / "out"]


def assert_as_in_one_pass(out, model, rows, dates):
    found = pd.concat(pd.read_parquet(out / f"scores/run_date={date}") for date in dates)
    found = found.set_index(found.id.astype(int)).score.sort_index()
    assert len(found) == rows.paid_at.dt.strftime("%F").isin(dates).sum()
    np.testing.assert_array_equal(found, model.score(rows).score[found.index])


def test_nights_reruns_and_a_backfill_equal_one_pass(cli, job, rows, trained, tmp_path):
    cli("score", *job, "--date", DATES[0])
    cli("score", *job, "--date", DATES[1], "--workers", 2, "--partition-rows", 20)
    cli("score", *job, "--date", DATES[0])
    cli("backfill", "--data", *job, "--from", DATES[0], "--to", DATES[4])
    assert "Warning" not in cli("score", *job, "--date", DATES[2]).out
    assert_as_in_one_pass(tmp_path / "out", trained, rows, DATES[:5])

    alerts = pd.read_parquet(tmp_path / "out/alerts").drop(columns="run_date")
    assert {"card", "terminal", "card_rows_1d"} <= set(alerts) and "this " in alerts.reason_1[0]
    alerts.assign(fraud=0).head(3).to_csv(tmp_path / "reviewed.csv", index=False)
    cli("learn", tmp_path / "reviewed.csv", "--model", tmp_path / "model")
    assert not odlib.load(tmp_path / "model").score(rows).is_outlier[alerts.id.head(3).astype(int)].any()


def test_a_missing_night_is_named_and_history_fills_it_for_good(cli, job, rows, trained, tmp_path):
    cli("score", *job, "--date", DATES[1])
    assert f"lacks the nights {DATES[0]}, {DATES[2]}," in cli("score", *job, "--date", DATES[3]).out
    assert f"{DATES[0]}, {DATES[2]}" in (tmp_path / f"out/reports/{DATES[3]}.html").read_text()

    rows.to_parquet(tmp_path / "all.parquet")  # it overlaps training, the nights, and nights to come
    assert "lacks" not in cli("score", *job, "--date", DATES[3], "--history", tmp_path / "all.parquet").out
    cli("score", *job, "--date", DATES[3])
    cli("score", *job, "--date", DATES[4])
    assert_as_in_one_pass(tmp_path / "out", trained, rows, DATES[3:5])


def test_a_file_that_repeats_an_earlier_night_is_refused(cli, job, rows, trained, tmp_path):
    cli("score", *job, "--date", DATES[0])
    stale = shutil.copy(tmp_path / "in" / DATES[0] / "a.csv", tmp_path / "in" / DATES[1] / "stale.csv")
    assert "stale.csv' repeats the rows of an earlier night" in cli("score", *job, "--date", DATES[1], status=4).err
    assert not (tmp_path / f"out/history/run_date={DATES[1]}").exists()

    pd.read_csv(stale).head(3).to_csv(stale, index=False)  # exports that overlap a little
    assert "3 rows were in an earlier night too" in cli("score", *job, "--date", DATES[1]).out
    cli("score", *job, "--date", DATES[2])
    assert_as_in_one_pass(tmp_path / "out", trained, rows, DATES[2:3])


def test_training_equals_python_and_retraining_keeps_entities_and_history(cli, job, rows, trained, tmp_path):
    rows[rows.paid_at < DATES[0]].to_parquet(tmp_path / "first.parquet")
    train = ["--model", tmp_path / "model", "--label", "fraud", "--id", "id"]
    cli("train", tmp_path / "first.parquet", *train, *FLAGS, "--partition-rows", 700)
    pd.testing.assert_frame_equal(odlib.load(tmp_path / "model").score(rows), trained.score(rows), check_exact=True)

    cli("backfill", "--data", *job, "--from", DATES[0], "--to", DATES[3])
    rows[rows.paid_at < DATES[2]].to_parquet(tmp_path / "second.parquet")
    assert "labels once they are 2 days old" in cli("train", tmp_path / "second.parquet", *train).out
    cli("score", *job, "--date", DATES[4])
    assert_as_in_one_pass(tmp_path / "out", odlib.load(tmp_path / "model"), rows, DATES[4:5])


def test_nights_without_labels_are_warned_of(cli, job, rows, tmp_path):
    rows[rows.paid_at < DATES[5]].drop(columns="fraud").to_parquet(tmp_path / "unlabelled.parquet")
    out = cli("score", *job, "--date", DATES[5], "--history", tmp_path / "unlabelled.parquet").out
    assert "no label for rows after 2026-01-20" in out


@pytest.mark.parametrize("ids", [[], ["id", "shop"]], ids=["no ids", "two ids"])
def test_late_labels_reach_the_history(cli, rows, tmp_path, ids):
    rows = rows.assign(shop=rows.id % 3)
    options = {"time": "paid_at", "entities": ["terminal"], "label_delay": "1d", "exclude": [] if ids else ["id"]}
    model = odlib.fit(rows[rows.paid_at < DATES[0]], label="fraud", ids=ids, **options)
    model.save(tmp_path / "model")
    places = ["--model", tmp_path / "model", "--out", tmp_path / "out"]
    first, second = (rows[rows.paid_at.dt.normalize() == date] for date in DATES[:2])
    first = first.assign(fraud=first.id % 2)
    first.drop(columns="fraud").to_parquet(tmp_path / "first.parquet")
    second.to_parquet(tmp_path / "second.parquet")

    cli("score", tmp_path / "first.parquet", *places, "--date", DATES[0])
    keys = pd.read_parquet(tmp_path / "out/scores", columns=ids or ["source_file", "source_row"])
    keys.assign(fraud=first.fraud.to_numpy()).to_csv(tmp_path / "labels.csv", index=False)
    cli("label", tmp_path / "labels.csv", *places)
    cli("score", tmp_path / "second.parquet", *places, "--date", DATES[1])
    found = pd.read_parquet(tmp_path / f"out/scores/run_date={DATES[1]}").score
    np.testing.assert_array_equal(found, model.score(second, history=first).score)
    assert (found.to_numpy() != model.score(second, history=first.drop(columns="fraud")).score).any()


def test_rest_normal_completes_the_labels_that_come_with_the_rows(cli, job, rows, trained, tmp_path):
    listed = rows.assign(fraud=rows.fraud.where(rows.fraud == 1))
    listed[rows.paid_at.between(DATES[0], DATES[4])].to_parquet(tmp_path / "days.parquet")
    cli("score", tmp_path / "days.parquet", *job[1:], "--date", DATES[3], "--rest-normal")
    cli("score", *job, "--date", DATES[4])
    found = pd.read_parquet(tmp_path / "out/scores")
    np.testing.assert_array_equal(found.score, trained.score(rows).score[found.id.astype(int)])


def test_a_missing_night_is_named_where_nights_do_not_end_at_midnight(cli, job, rows, tmp_path):
    night_of_row = (rows.paid_at + pd.Timedelta(hours=10)).dt.strftime("%F")
    for date in DATES[0], DATES[1], DATES[3]:
        rows[night_of_row == date].to_parquet(tmp_path / "night.parquet")
        said = cli("score", tmp_path / "night.parquet", *job[1:], "--date", date).out
    assert f"lacks the night {DATES[2]}," in said


def test_old_history_expires_unless_only_the_times_say_that_it_is_old(cli, job, rows, tmp_path):
    cli("score", *job, "--date", DATES[0])
    for date, days_later, kept in (DATES[1], 500, True), ("2026-06-01", 1, True), ("2026-06-02", 600, False):
        night = rows[rows.paid_at >= DATES[5]]
        night.assign(paid_at=night.paid_at + pd.Timedelta(days=days_later)).to_parquet(tmp_path / "night.parquet")
        cli("score", tmp_path / "night.parquet", *job[1:], "--date", date)
        assert (tmp_path / f"out/history/run_date={DATES[0]}").exists() == kept
    assert (tmp_path / f"out/scores/run_date={DATES[0]}").exists()


def test_damaged_history_is_named(cli, job, tmp_path):
    cli("score", *job, "--date", DATES[0])
    file = min((tmp_path / "out/history").rglob("*.parquet"))
    content = file.read_bytes()
    file.write_bytes(content[:200] + bytes(50) + content[250:])
    assert f"{file} is damaged" in cli("score", *job, "--date", DATES[1], status=2).err


def test_evaluate_takes_entities(cli, rows, tmp_path):
    rows.to_parquet(tmp_path / "rows.parquet")
    cli(
        "evaluate", tmp_path / "rows.parquet", "--label", "fraud", *FLAGS, "--method", "auto", "--out", tmp_path / "out"
    )
    assert pd.read_parquet(tmp_path / "out/measures.parquet").average_precision[0] > 0.6
