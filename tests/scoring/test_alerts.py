import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import odlib
from odlib.model.outputs import REASON_FIELDS
from odlib.scoring.top_entities import top_entities


@pytest.fixture
def night(cli, tmp_path, model_folder):
    """Score a frame, and give a function that reads the night's tables."""

    def score(frame, *flags, model=model_folder, date="2026-03-01", out="out", status=0):
        frame.to_parquet(data := tmp_path / "night.parquet", index=False)
        said = cli("score", data, "--model", model, "--out", tmp_path / out, "--date", date, *flags, status=status)

        def read(table):
            return pd.read_parquet(tmp_path / out / table / f"run_date={date}")

        read.said, read.report = said.out, tmp_path / out / f"reports/{date}.html"
        return read

    return score


def best(scores):
    return scores.sort_values(["score", "source_row"], ascending=[False, True], ignore_index=True)


def test_alerts_are_the_flagged_rows_best_first_with_values_and_reasons(night, payments, model):
    frame = payments(1000, 1).astype({"distance": np.float32})
    frame.loc[::50, "age"] = None
    read = night(frame, "--partition-rows", 300)
    alerts, scores, run = read("alerts"), read("scores"), read("runs").iloc[0]
    pd.testing.assert_frame_equal(alerts[scores.columns], best(scores[scores.is_outlier]))
    assert alerts["rank"].tolist() == list(range(1, len(alerts) + 1)) and len(alerts) > 20
    rows, inputs = frame.iloc[alerts.source_row].reset_index(drop=True), ["id", *model.fitted.schema.names]
    pd.testing.assert_frame_equal(alerts[inputs], rows[inputs], check_dtype=False, check_exact=True)
    pd.testing.assert_frame_equal(alerts[REASON_FIELDS.names], model.explain(rows))

    fraud = frame.label[scores.source_row].to_numpy() == "fraud"
    assert (run.alerts, run.alerts_capped, run.alert_rate) == (len(alerts), False, len(alerts) / 980)
    assert dict(run.flagged_by_kind) == alerts.kind.value_counts().to_dict()
    assert (run.precision, run.recall) == (fraud[scores.is_outlier].mean(), scores.is_outlier[fraud].mean())
    assert sum(dict(run.seconds_by_stage).values()) == pytest.approx(run.seconds)
    assert dict(run.seconds_by_stage)["rank and explain alerts"] > 0

    unlabelled = night(frame.drop(columns="label"), date="2026-03-02")
    for table in "scores", "alerts", "drift":
        pd.testing.assert_frame_equal(unlabelled(table), read(table))
    assert unlabelled("runs")[["precision", "recall"]].isna().all(axis=None)


def test_top_is_exact_and_ties_do_not_depend_on_partitions(night, payments):
    frame = pd.concat([payments(30, 1)] * 40, ignore_index=True)
    whole = night(frame, "--top", 333)
    cut = night(frame, "--top", 333, "--partition-rows", 30, out="cut")
    scores = whole("scores")
    assert cut("runs").partitions[0] == 40 and not whole("alerts").is_outlier.all()
    pd.testing.assert_frame_equal(whole("alerts")[scores.columns], best(scores)[:333])
    pd.testing.assert_frame_equal(cut("alerts"), whole("alerts"))
    assert not whole("runs").alerts_capped[0]
    assert len(night(frame[:20], "--top", 333)("alerts")) == 20


def test_a_night_of_nothing_but_alerts_is_capped_and_says_so(night, payments):
    frame = payments(30_000, 1).assign(amount=lambda rows: rows.amount + 500, distance=lambda rows: rows.distance + 30)
    read = night(frame, "--max-alerts", 10_500, "--partition-rows", 7000)
    scores, alerts, run = read("scores"), read("alerts"), read("runs").iloc[0]
    assert scores.is_outlier.all() and alerts["rank"].tolist() == list(range(1, 10_501))
    pd.testing.assert_frame_equal(alerts[scores.columns], best(scores)[:10_500])
    assert run.alerts_capped and list(run.drifted_columns) == ["amount", "distance"] and run.score_drifted
    for text in read.said, read.report.read_text():
        assert "capped at the 10,500 highest of 30,000 flagged rows" in text


def test_drift_on_a_huge_night_comes_from_the_same_rows_whatever_the_partitions(night, payments, model):
    frame = payments(310_000, 1).drop(columns="label").sort_values("age", ignore_index=True)
    frame.loc[::1000, "amount"] = None
    drift = night(frame, "--partition-rows", 70_001, "--top", 1)("drift")
    pd.testing.assert_frame_equal(drift, model.drift(frame))
    compared = drift.set_index("column").rows_compared
    assert compared["shop"] == 309_690 and compared["age"] == pytest.approx(309_690 / 3, rel=0.001)
    assert not drift.drifted.any() and drift.missing_share[0] == 0.001


def test_every_table_has_one_schema_and_the_run_knows_recent_nights(night, payments, tmp_path):
    for day in 1, 2, 3:
        usual = night(payments(600, day), date=f"2026-03-0{day}")
    assert usual("runs").volume.isna().all()
    quiet = payments(400, 4).query("label == 'ok' and distance < 11 and amount < 25")[:30].drop(columns="label")
    read = night(quiet.astype({"age": float}), date="2026-03-04")
    run = read("runs").iloc[0]
    assert read("alerts").empty and (run.volume, list(run.recent_rows), run.alert_level) == ("low", [600, 600], "usual")
    assert "Volume is low: 30 rows, against 600 to 600" in read.said and "Rows read" in read.report.read_text()
    for table in "alerts", "drift", "runs":
        files = sorted((tmp_path / "out" / table).rglob("*.parquet"))
        assert len(files) == 4 and all(pq.read_schema(file) == pq.read_schema(files[0]) for file in files)
        assert len(duckdb.read_parquet(list(map(str, files))).fetchall()) == len(pd.read_parquet(files[0].parents[1]))


def test_the_alerts_table_can_be_scored_and_learned_from(night, cli, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "score": rng.normal(size=900),
            "rank": np.where(rng.random(900) < 0.3, np.nan, rng.normal(size=900)),
            "kind": rng.choice(["a", "007", None], 900),
            "paid": pd.array(rng.choice([True, False, None], 900), "boolean"),
            "at": pd.Timestamp("2026-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rng.integers(2e6, size=900), "s"),
            "opens": pd.to_datetime(rng.integers(30_000, 60_000, 900), unit="s").time,
        }
    )
    model = odlib.fit(frame)
    model.save(tmp_path / "model")
    alerts = night(frame, "--top", 25, model=tmp_path / "model")("alerts")
    assert alerts["at"].tolist() == frame["at"][alerts.source_row].tolist()
    assert alerts["opens"].tolist() == frame["opens"][alerts.source_row].map(str).tolist()
    assert alerts.input_score.tolist() == frame.score[alerts.source_row].tolist() and alerts.probability.isna().all()
    assert model.score(alerts).score.tolist() == alerts.score.tolist()

    alerts.assign(label=["theft"] * 5 + [None] * 20).to_parquet(tmp_path / "reviewed.parquet")
    cli("learn", tmp_path / "reviewed.parquet", "--model", tmp_path / "model", "--new-kind", "theft")
    assert odlib.load(tmp_path / "model").score(alerts[:5]).kind.tolist() == ["theft"] * 5
    assert dict(night(frame, "--rescore", model=tmp_path / "model")("runs").flagged_by_kind[0])["theft"] >= 5


@pytest.mark.parametrize(("rows", "why"), [(0, "The input has no rows"), (200, "missing value in &#39;age&#39;")])
def test_a_refused_night_leaves_a_report(night, payments, tmp_path, rows, why):
    night(payments(rows, 1).assign(age=np.nan), status=4)
    page = (tmp_path / "out/refused/2026-03-01/report.html").read_text()
    assert "This night was not published" in page and why in page
    assert not (tmp_path / "out/alerts").exists() and not (tmp_path / "out/reports").exists()


def test_top_and_a_cap_together_are_refused(cli):
    said = cli("score", "x", "--model", "m", "--out", "o", "--top", 5, "--max-alerts", 9, status=2)
    assert "Give only one" in said.err


def test_with_an_amount_alerts_rank_by_expected_loss(night, payments):
    frame = payments(600, 1)
    frame["cost"] = np.where(frame.index % 7 == 0, np.nan, -frame.age * 10.0)  # no feature, and written as debits
    read = night(frame, "--amount", "cost", "--top", 25, "--partition-rows", 100)
    scores = read("scores")
    np.testing.assert_array_equal(scores.amount_at_stake, frame.cost.abs())
    losses = (scores.probability * scores.amount_at_stake).nlargest(25)
    assert read("alerts").source_row.tolist() == losses.index.tolist() != best(scores).source_row[:25].tolist()
    assert read("alerts").expected_loss.tolist() == losses.tolist() and "highest expected losses" in read.said
    night(frame, "--amount", "shop", status=2)
    night(frame, "--amount", "absent", status=2)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=30), st.integers(0, 30), st.integers(1, 5))
def test_a_budget_of_entities_takes_the_best_with_all_their_flagged_rows(keys, flagged_rows, count):
    rows = pd.DataFrame({"key": [key or -1 - n for n, key in enumerate(keys)]})  # 0 is no key
    chosen, ranks = top_entities(np.array(keys), rows.index < flagged_rows, count)
    firsts = rows.drop_duplicates().head(count)
    wanted = rows[(rows.index < flagged_rows) | (rows.index <= firsts.index[-1])]
    assert chosen.tolist() == [row for key in firsts.key for row in wanted.index[wanted.key == key]]
    assert ranks.tolist() == [firsts.key.tolist().index(key) + 1 for key in rows.key[chosen]]


def test_with_entities_top_counts_them(night, card_payments, tmp_path):
    rows = card_payments(days=6)
    odlib.fit(rows[:600], "fraud", ids="id", entities=["terminal", "card"], time="paid_at").save(tmp_path / "model")
    for entity, flags in ("terminal", ()), ("card", ("--top-entity", "card", "--partition-rows", 70)):
        alerts = night(rows[600:], "--top", 40, *flags, model=tmp_path / "model", out=entity)("alerts")
        scores = pd.read_parquet(tmp_path / entity / "scores").merge(rows, on="id")
        expected = best(scores)[entity].drop_duplicates().head(40).astype(str)
        assert alerts[entity].tolist() == expected.iloc[alerts.entity_rank - 1].tolist()
        assert alerts.entity_rank.is_monotonic_increasing and len(alerts) > alerts[entity].nunique() == 40
    night(rows[600:], "--top", 3, "--top-entity", "amount", model=tmp_path / "model", status=2)


def test_the_values_in_reasons_are_rounded(model, payments):
    row = payments(1).assign(amount=1234567.891, distance=52.391200000000026)
    assert set(model.explain(row).filter(like="_value").iloc[0]) >= {"1234567.89", "52.3912"}
