import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import odlib

DATE = "2027-01-02"
COLUMNS = ["score", "is_outlier", "kind", "probability", "novelty"]


def table(out, name, date=DATE):
    return pq.read_table(out / name / f"run_date={date}", partitioning=None)


def frame(out, name):
    return table(out, name).to_pandas()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "_odlib" not in path.parts}


@pytest.fixture
def score(cli, model_folder, tmp_path):
    def call(data, *flags, model=model_folder, out="out", date=DATE, status=0):
        outcome = cli("score", data, "--model", model, "--out", tmp_path / out, "--date", date, *flags, status=status)
        return outcome if status else tmp_path / out

    return call


def test_the_demo_catches_most_outliers(cli, tmp_path):
    out = cli("demo", tmp_path).out
    caught, _, hidden = out.split("Caught ")[1].split()[:3]
    assert int(caught) >= 0.75 * int(hidden) and "3 rejected" in out
    assert (tmp_path / "results/reports").is_dir() and out.strip().endswith(".html")


def test_the_flow_trains_the_model_that_fit_does_and_names_its_stages(cli, model, payments, tmp_path):
    from prefect.client.orchestration import get_client
    from prefect.events.worker import EventsWorker

    history = payments()
    history[:250].to_parquet(tmp_path / "1.parquet")
    history[250:].to_csv(tmp_path / "2.csv", index=False)
    flags = "--label", "label", "--id", "id", "--model", tmp_path / "model", "--partition-rows", 100
    out = cli("train", tmp_path / "[12].*", *flags).out
    assert "'ok': normal" in out and "category (1): 'shop'" in out and "average precision" in out
    night = payments(200, seed=1)
    pd.testing.assert_frame_equal(odlib.load(tmp_path / "model").score(night), model.score(night), check_exact=True)
    EventsWorker.drain_all()
    stages = {"plan partitions", "filter rows", "validate", "fit features", "build shards", "merge and calibrate"}
    with get_client(sync_client=True) as client:
        assert wait_until(lambda: stages <= {run.name for run in client.read_task_runs()})


def wait_until(condition):
    import time

    return any(condition() or time.sleep(0.25) for _ in range(120))


def test_workers_partitions_and_python_give_the_same_scores(score, model, payments, tmp_path):
    night = payments(3000, seed=1)
    night.to_parquet(tmp_path / "night.parquet", row_group_size=700)
    for workers in 1, 2:
        out = score(tmp_path / "night.parquet", "--workers", workers, "--partition-rows", 1100 // workers)
        scores = frame(out, "scores").sort_values("source_row", ignore_index=True)
        pd.testing.assert_frame_equal(scores[COLUMNS], model.score(night)[COLUMNS], check_exact=True)


def test_every_row_is_accounted_for_with_its_exact_id(score, payments, tmp_path):
    night = payments(6000, seed=1)
    night.loc[:499, "amount"] = np.nan  # the whole first partition
    ids = pa.array(night.id, mask=(night.index % 1000 == 1))
    (folder := tmp_path / "night").mkdir()
    pq.write_table(pa.table(night).set_column(0, "id", ids), folder / "a.parquet")
    night[:0].to_parquet(folder / "b.parquet")
    out = score(folder, "--partition-rows", 500)
    scores, rejected, (run,) = table(out, "scores"), table(out, "rejected"), table(out, "runs").to_pylist()
    assert (run["rows_read"], run["rows_scored"], run["rows_rejected"]) == (6000, len(scores), len(rejected))
    assert set(rejected["reason"].to_pylist()) == {"missing value in 'amount'"} and len(rejected) == 500
    keys = pa.concat_tables(each.select(["id", "source_file", "source_row"]) for each in (rejected, scores))
    assert keys["id"].combine_chunks().equals(ids) and keys["source_row"].to_pylist() == list(range(6000))
    assert keys["source_file"].unique().to_pylist() == [str(folder / "a.parquet")]


def test_ids_keep_one_type_over_the_nights(score, payments, tmp_path):
    night = payments(20).assign(id=[f"{n:03}" for n in range(20)])
    night.to_csv(tmp_path / "text.csv", index=False)
    night.assign(id=range(20)).to_parquet(tmp_path / "numbers.parquet")
    out = score(tmp_path / "text.csv")
    score(tmp_path / "numbers.parquet", date="2027-01-03")
    assert pd.read_parquet(out / "scores").id.tolist()[7::20] == ["007", "7"]
    score(tmp_path / "numbers.parquet", out="other")
    assert "not every id converts" in score(tmp_path / "text.csv", out="other", date="2027-01-03", status=2).err


def test_input_columns_may_be_named_like_ours(cli, score, payments, tmp_path):
    names = {"id": "source_row", "amount": "score", "shop": "kind", "age": "reason", "distance": "run_date"}
    rows = payments(300).rename(columns=names)
    rows.loc[0, "score"] = np.nan
    rows.to_parquet(data := tmp_path / "t.parquet")
    cli("train", data, "--model", tmp_path / "m", "--label", "label", "--id", "source_row", "--method", "rf")
    out = score(data, model=tmp_path / "m")
    (rejected,) = pd.read_parquet(out / "rejected").itertuples()
    assert (rejected.input_reason, rejected.reason) == (str(rows.reason[0]), "missing value in 'score'")
    assert frame(out, "scores").input_source_row.tolist() == rows.source_row[1:].tolist()


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Make rows with a column of every kind, and a model of them."""

    def make(rows, seed):
        random = np.random.default_rng(seed)
        return pd.DataFrame(
            {
                "real": random.normal(size=rows) * 10.0 ** random.integers(-5, 9),
                "whole": pd.array(random.integers(0, 9, rows), "Int64"),
                "price": [Decimal(int(cents)) / 100 for cents in random.integers(0, 9999, rows)],
                "flag": pd.array(random.random(rows) < 0.5, "boolean"),
                "town": random.choice(["a,b", 'the "c"', "two\nlines", "NA", "Köln"], rows),
                "at": pd.to_datetime(random.integers(0, 10**7, rows), unit="s", utc=True).tz_convert("Europe/Rome"),
            }
        )

    history = make(400, 0)
    odlib.fit(history.assign(whole=history.whole.mask(history.index < 99))).save(folder := tmp_path_factory.mktemp("m"))
    assert [column.kind for column in odlib.load(folder).fitted.schema.features].count("number") == 3
    return make, folder


@settings(max_examples=4)
@given(rows=st.integers(1, 120), seed=st.integers(1, 99), holes=st.sampled_from([0.3, 0.02]), size=st.integers(20, 99))
def test_no_row_is_lost_and_the_format_makes_no_difference(score, mixed, tmp_path, rows, seed, holes, size):
    make, model = mixed
    night = make(rows, seed)
    night = night.mask(np.random.default_rng(seed).random(night.shape) < holes).assign(note="x")
    night.to_parquet(tmp_path / "t.parquet")
    night.to_csv(tmp_path / "t.csv", index=False)
    expected = odlib.load(model).score(night)
    for name in "t.parquet", "t.csv":
        out = score(tmp_path / name, "--max-rejected", 1, "--partition-rows", size, model=model)
        scores, rejected = frame(out, "scores"), frame(out, "rejected")
        assert sorted([*scores.source_row, *rejected.source_row]) == list(range(rows))
        assert rejected.reason.tolist() == expected.rejected.dropna().tolist()
        np.testing.assert_allclose(scores.score, expected.score.dropna(), rtol=1e-6)


@pytest.mark.parametrize("fault", ["no rows", "were rejected", "expect_table_row_count_to_be_between"])
def test_a_refused_night_leaves_the_earlier_one_and_its_evidence(score, payments, tmp_path, fault):
    night = payments(100)
    night.to_parquet(data := tmp_path / "night.parquet")
    rules = [{"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 90}}]
    (suite := tmp_path / "suite.json").write_text(json.dumps({"expectations": rules}))
    before = contents(out := score(data, "--expectations", suite))
    bad = {"no rows": night[:0], "were rejected": night.assign(age=night.age.mask(night.index < 11))}
    bad.get(fault, night[:50]).to_parquet(data)
    message = score(data, "--expectations", suite, status=4).err
    assert fault in message and str(evidence := out / "refused" / DATE) in message
    assert {path: content for path, content in contents(out).items() if evidence not in path.parents} == before
    assert fault in pd.read_parquet(evidence / "runs").failures[0][0]
    assert fault != "were rejected" or len(pd.read_parquet(evidence / "rejected")) == 11


def test_a_broken_feed_is_published_with_a_warning_whatever_the_format(score, payments, tmp_path):
    night = payments(300, seed=1)
    night.loc[:4, "age"] = np.nan
    night.to_parquet(tmp_path / "ordinary.parquet")
    assert table(score(tmp_path / "ordinary.parquet"), "runs")["warnings"].to_pylist() == [[]]
    night = night.assign(amount=night.amount.mask(night.index < 30, -9999))
    night.to_parquet(tmp_path / "night.parquet")
    night.to_csv(tmp_path / "night.csv", index=False)
    for name, partition_rows in ("night.parquet", 70), ("night.csv", 300):
        out = score(tmp_path / name, "--partition-rows", partition_rows)
        (run,) = table(out, "runs").to_pylist()
        (warning,) = run["warnings"]
        assert (run["status"], run["rows_rejected"]) == ("published", 5)
        assert "'amount' is between 0 and" in warning and warning.endswith("30 of 300 rows fail")
        report = (out / f"reports/{DATE}.html").read_text()
        assert "9 of 11 expectations are met" in report and "<td>5 of 300 rows fail</td>" in report


def test_a_condition_on_a_code_rejects_the_same_rows_from_any_file(score, payments, tmp_path):
    night = payments(80, seed=1).assign(store=np.arange(80) % 16)
    night.to_parquet(tmp_path / "night.parquet")
    night.to_csv(tmp_path / "night.csv", index=False)
    condition = {"type": "comparison", "column": {"name": "store"}, "operator": "==", "parameter": 3}
    rule = {"type": "expect_column_values_to_be_null", "kwargs": {"column": "age", "row_condition": condition}}
    (suite := tmp_path / "suite.json").write_text(json.dumps({"expectations": [rule]}))
    for name in "night.parquet", "night.csv":
        out = score(tmp_path / name, "--expectations", suite)
        assert frame(out, "rejected").source_row.tolist() == [3, 19, 35, 51, 67]


def test_bad_input_gets_one_message_and_changes_nothing(cli, score, model, payments, tmp_path):
    rows = payments(100)
    rows.to_parquet(good := tmp_path / "good.parquet")
    rows.assign(label="ok").to_parquet(tmp_path / "one.parquet")
    rows.drop(columns="age").to_parquet(tmp_path / "narrow.parquet")
    rows[:0].to_csv(tmp_path / "empty.csv")
    whole = good.read_bytes()
    (tmp_path / "damaged.parquet").write_bytes(whole[:4] + bytes(900) + whole[904:])
    model.save(folder := tmp_path / "model")
    out = score(good, model=folder)
    before = contents(tmp_path)
    train, rescore = ("--model", folder, "--label", "label"), ("--model", folder, "--out", out, "--date", DATE)
    for status, message, *arguments in [
        (3, "no file", "train", tmp_path / "nothing.csv", *train),
        (2, "no column 'labels'", "train", good, *train, "--label", "labels"),
        (2, "one class only", "train", tmp_path / "one.parquet", *train),
        (2, "no rows", "train", tmp_path / "empty.csv", *train),
        (2, "damaged", "train", tmp_path / "damaged.parquet", *train),
        (2, "damaged", "score", tmp_path / "damaged.parquet", *rescore),
        (2, "no column 'age'", "score", tmp_path / "narrow.parquet", *rescore),
        (2, "no model", "score", good, *rescore, "--model", tmp_path / "none"),
        (2, "'date' cannot be", "score", good, *rescore, "--date", "2027-02-30"),
        (2, "'out' is required", "score", good, "--model", folder),
    ]:
        (line,) = cli(*arguments, status=status).err.splitlines()
        assert message in line
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("name", "least"), [("forest_cover", 0.98), ("credit_card", 0.75)])
def test_the_papers_large_tables(cli, score, public, tmp_path, name, least):
    rows = pd.read_parquet(public(f"paper/{name}.parquet"))
    rows["id"] = 2**63 - 1 - np.arange(len(rows))
    night = rows.groupby("label").sample(frac=0.3, random_state=0)
    rows.drop(night.index).to_parquet(tmp_path / "history.parquet", index=False)
    night.assign(**{rows.columns[0]: night.iloc[:, 0].mask(night.index % 200 == 0)}).to_parquet(
        tmp_path / "night.parquet"
    )
    cli("train", tmp_path / "history.parquet", "--model", tmp_path / "m", "--label", "label", "--id", "id")
    out = score(tmp_path / "night.parquet", model=tmp_path / "m")
    scores, rejected = frame(out, "scores"), frame(out, "rejected")
    assert sorted([*scores.id, *rejected.id]) == sorted(night.id) and len(rejected) == (night.index % 200 == 0).sum()
    assert average_precision_score(night.set_index("id").label[scores.id], scores.score) >= least


def test_page_blocks_has_five_kinds(public):
    blocks = pd.read_parquet(public("paper/page_blocks.parquet"))
    night = blocks.groupby("label").sample(frac=0.3, random_state=0)
    assert set(odlib.fit(blocks.drop(night.index), label="label").score(night).kind) >= set("12345")
