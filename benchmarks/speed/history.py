"""Scoring with history, from files to files, on generated card payments."""

import statistics

import numpy as np
import pandas as pd

import odlib
from benchmarks.speed import duckdb_and_xgboost
from benchmarks.speed.bench import HEADINGS, at_least, at_most

ROWS, CARDS, DAYS = 20_000_000, 1_000_000, 30
START = pd.Timestamp("2026-03-01")


def payments(day, cards, crowded=False):
    """A day on which each card pays 20 times a month. If it is `crowded`, one card has a tenth of the rows."""
    random = np.random.default_rng([day + 1000, cards])
    rows = -(-ROWS * cards // CARDS // DAYS)
    card = random.integers(cards, size=rows)
    if crowded:
        card[random.random(rows) < 0.1] = 0
    is_stolen = (card * 7919 + day // 14) % 100 == 1  # for two weeks at a time
    is_fraud = is_stolen & (random.random(rows) < 0.5)
    usual = np.exp(2 + card * 31 % 97 / 40)
    return pd.DataFrame(
        {
            "id": (day + 1000) * ROWS + np.arange(rows),
            "paid_at": START + pd.to_timedelta(day * 86_400 + np.sort(random.integers(86_400, size=rows)), "s"),
            "card": card,
            "amount": (usual * random.lognormal(0, 0.4, rows) * np.where(is_fraud, 4, 1)).round(2),
            "label": is_fraud.astype(np.int8),
        }
    )


def days(bench, name, numbers, cards, crowded=False):
    """A folder with a file for each day, as pandas writes it."""
    folder = bench.scratch / name
    folder.mkdir(parents=True, exist_ok=True)
    for day in numbers:
        if not (file := folder / f"{START + pd.Timedelta(days=day):%F}.parquet").exists():
            payments(day, cards, crowded).to_parquet(file, index=False)
    return folder


def models(bench):
    """Trained on a fiftieth of the cards, long before. So the nights start with next to no history."""
    training = days(bench, "payments-earlier", range(-200, -110), CARDS // 50)
    if not (bench.work / "cards").exists():
        options = {"ids": "id", "time": "paid_at", "entities": "card", "label_delay": "7d"}
        odlib.fit(pd.read_parquet(training), label="label", **options).save(bench.work / "cards")
        duckdb_and_xgboost.train(training, bench.work / "cards.json")
    return bench.work / "cards", bench.work / "cards.json"


def history(bench):
    yield HEADINGS
    model, peer_model = models(bench)
    folder = days(bench, "payments", range(DAYS), CARDS)
    ours = bench.score(folder, model, "--workers", 2)
    theirs = bench.run("-m", duckdb_and_xgboost.__name__, folder, peer_model, bench.work / "peer.parquet")
    work = "20M rows of 1M cards, whole command; DuckDB and XGBoost"
    yield at_least(work, ROWS / 1e6 / ours.seconds, ROWS / 1e6 / theirs.seconds, 2)
    yield at_most("its largest process; the limit", ours.peak, 1.5, 1, "GB")
    crowded = bench.score(days(bench, "payments-crowded", range(DAYS), CARDS, crowded=True), model, "--workers", 2)
    yield at_most("the same where one card has a tenth of the rows; the limit", crowded.peak, 1.5, 1, "GB")


def thirty_nights(bench):
    """Those rows as nights. Each of the two is run three times."""
    yield HEADINGS
    model, _ = models(bench)
    folder = days(bench, "payments", range(DAYS), CARDS)
    out = bench.work / "nights"
    job = [folder / "{date}.parquet", "--model", model, "--out", out]
    bench.run("-m", "odlib", "backfill", "--data", *job, "--from", "2026-03-01", "--to", "2026-03-29")
    whole, flow = {}, {}
    for date in ["2026-03-02", "2026-03-30"] * 3:
        whole.setdefault(date, []).append(bench.run("-m", "odlib", "score", *job, "--date", date).seconds)
        flow.setdefault(date, []).append(pd.read_parquet(out / f"runs/run_date={date}").seconds[0])
    for work, seconds in ("whole command", whole), ("without starting Python and Prefect", flow):
        second, thirtieth = map(statistics.median, seconds.values())
        yield at_most(f"the thirtieth night, {work}; the second", thirtieth, second, 1.5)
