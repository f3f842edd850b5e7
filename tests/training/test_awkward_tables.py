"""Tables that once misled training: a clean night must stay quiet, and the printed quality must be true."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import odlib


def plain_rows(seed, rows=1500):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 3)), columns=list("abc"))


def days(rows, form):
    return (pd.Timestamp("2026-01-13") + pd.to_timedelta(rows // 50, "D")).strftime(form)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("order_id", lambda rows: rows // 5),
        ("order_no", lambda rows: rows // 3),
        ("batch", lambda rows: [f"B{row // 100}" for row in rows]),
        ("load", lambda rows: [f"L{row // 400}" for row in rows]),
        ("Unnamed: 0", lambda rows: np.where(rows < 1500, rows % 500, rows)),
        ("Time", lambda rows: rows // 2 * 1.5),
        ("paid_at", lambda rows: 1_800_000_000 + rows // 2 * 2000),
        ("when", lambda rows: days(rows, "%m/%d/%y")),
        ("when", lambda rows: days(rows, "%d-%b-%y")),
        ("when", lambda rows: days(rows, "%d.%m.%y %H:%M")),
    ],
)
def test_tomorrow_is_no_outlier_for_being_later(name, values):
    history, night = (plain_rows(n).assign(**{name: values(np.arange(1500) + 1500 * n)}) for n in range(2))
    scores = odlib.fit(history).score(night)
    assert scores.rejected.isna().all() and scores.is_outlier.mean() < 0.04


def test_codes_that_mostly_look_like_numbers_cost_no_rows():
    codes = np.random.default_rng(0).choice([*map(str, range(100, 150)), "V57", "E849"], 1500)
    table = plain_rows(0).assign(code=codes)
    assert odlib.fit(table, method="iforest").score(table).rejected.isna().all()


def test_an_unusual_time_of_day_stands_out():
    office_hours = pd.to_datetime(np.random.default_rng(0).integers(9 * 3600, 17 * 3600, 1500), unit="s")
    model = odlib.fit(plain_rows(0).assign(at=office_hours.strftime("%H:%M:%S")))
    assert model.score(plain_rows(1, 200).assign(at=office_hours[:200].time)).is_outlier.mean() < 0.04
    assert model.score(plain_rows(1, 200).assign(at="2:30 am"), date_format="%d/%m/%Y").is_outlier.mean() > 0.9


def test_an_unseen_level_of_a_settled_category_stands_out():
    shops = np.random.default_rng(0).choice(list("xyz"), 1500)
    model = odlib.fit(plain_rows(0).assign(shop=shops))
    assert model.score(plain_rows(1, 50).assign(shop="new")).is_outlier.all()


def test_the_date_of_a_hive_folder_is_no_feature(cli, tmp_path):
    history = plain_rows(0, 200).assign(month=1, day=np.arange(200) // 20, region=["n", "s"] * 100)
    history.to_parquet(tmp_path / "table", partition_cols=["month", "day", "region"])
    cli("train", tmp_path / "table", "--model", tmp_path / "model", "--method", "iforest")
    assert odlib.load(tmp_path / "model").fitted.schema.names == ("a", "b", "c", "region")


@pytest.mark.parametrize("method", ["auto", "rf"])
def test_copies_of_rows_do_not_flatter_the_model(method):
    noise = plain_rows(0, 400).assign(label=np.arange(400) % 12 == 0)
    assert odlib.fit(pd.concat([noise] * 4), label="label", method=method).quality.average_precision < 0.3


def test_rows_that_repeat_by_nature_are_still_learned():
    switches = (plain_rows(0) > 0).assign(d=plain_rows(1).a > 0)
    model = odlib.fit(switches.assign(label=switches.all(axis=1)), label="label", method="rf")
    assert model.quality.average_precision == pytest.approx(1)


def test_the_decimal_mark_of_training_settles_later_text():
    amounts = np.random.default_rng(0).integers(2000, 9000, 300)
    history = plain_rows(0, 300).assign(amount=[f"{amount:,}".replace(",", ".") for amount in amounts])
    model = odlib.fit(history, decimal=",", method="iforest")
    pd.testing.assert_frame_equal(model.score(history), model.score(history.assign(amount=amounts)))


def test_one_unclear_comma_costs_one_row():
    history = plain_rows(0, 300).assign(count=np.arange(300) % 9)
    night = history.assign(count=["1,234", *map(str, range(299))])
    assert odlib.fit(history, method="iforest").score(night).rejected.count() == 1


def test_text_stored_as_views_and_a_column_without_a_name(cli, payments, tmp_path):
    rows = payments(200).assign(id=[f"k{n}" for n in range(200)]).rename(columns={"age": ""})
    rows.loc[0, "amount"] = np.nan
    table = pa.table(rows)
    table = table.cast(
        pa.schema((f.name, pa.string_view() if "string" in str(f.type) else f.type) for f in table.schema)
    )
    pq.write_table(table, data := tmp_path / "t.parquet")
    odlib.fit(table, label="label", ids=["id"], method="rf").save(tmp_path / "model")
    assert "199 scored + 1 rejected" in cli("score", data, "--model", tmp_path / "model", "--out", tmp_path / "out").out
    assert pd.read_parquet(tmp_path / "out/rejected").id.tolist() == ["k0"]


@pytest.mark.parametrize("method", ["auto", "pnn"])
def test_one_row_of_each_class_is_refused(method):
    with pytest.raises(odlib.OdlibError, match="single row"):
        odlib.fit(plain_rows(0, 2).assign(label=[0, 1]), label="label", normal=0, method=method)


def test_yes_and_no_in_a_review_mean_what_they_say(model, payments):
    reviewed = payments(4, seed=5).assign(label=["no", "FALSE", "yes", "1"])
    learned = model.learn(reviewed)
    assert learned.fitted.kinds == model.fitted.kinds
    assert learned.score(reviewed).kind.tolist() == ["ok", "ok", "fraud", "fraud"]
