import dask
import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client

import odlib
from odlib.model.fitted import FittedModel


@pytest.fixture(scope="module")
def model(payments):
    return odlib.fit(payments().drop(columns="label"), ids=["id"])


@pytest.fixture(scope="module")
def tonight(payments):
    rows = payments(200, seed=1)
    return rows.assign(amount=rows["amount"].mask(rows.index == 3)).set_axis(rows.index * 2 + 7)


def categorical_polars(frame):
    return pl.from_pandas(frame).cast({"shop": pl.Categorical})


@pytest.mark.parametrize("call", ["score", "explain", "drift"])
@pytest.mark.parametrize("convert", [categorical_polars, pa.Table.from_pandas, pa.RecordBatch.from_pandas])
@pytest.mark.parametrize("rows", [200, 0])
def test_a_frame_comes_back_as_it_came(model, tonight, convert, call, rows):
    given = convert(tonight.head(rows))
    result = getattr(model, call)(given)
    assert type(result) is type(given)
    expected = getattr(model, call)(tonight.head(rows)).reset_index(drop=True)
    pd.testing.assert_frame_equal(result.to_pandas(), expected)


def test_a_rejected_row_has_a_null_score(model, tonight):
    row = model.score(pl.from_pandas(tonight)).row(3, named=True)
    assert (row["score"], row["rejected"]) == (None, "missing value in 'amount'")


@pytest.mark.parametrize("call", ["score", "explain"])
def test_a_dask_frame_gives_the_same_rows(model, tonight, call):
    frame = dd.from_pandas(tonight, npartitions=5)
    lazy = getattr(model, call)(frame[frame["id"] >= 2**62 + 50], contamination=0.2)  # the first partition is empty
    assert lazy.npartitions == 5
    expected = getattr(model, call)(tonight.iloc[50:], contamination=0.2)
    pd.testing.assert_frame_equal(lazy.compute(), expected)


def test_a_dask_frame_is_read_only_when_asked(model, tonight):
    read = []

    def partition(number):
        read.append(number)
        return tonight

    lazy = model.score(dd.from_map(partition, range(4), meta=tonight.head(0)))
    assert read == []
    assert len(lazy.partitions[2].compute()) == len(tonight)
    assert read == [2]


def test_a_cluster_is_sent_the_model_once(model, tonight, monkeypatch):
    def times_pickled(partitions):
        pickled = []
        monkeypatch.setattr(
            FittedModel, "__getstate__", lambda fitted: pickled.append(1) or vars(fitted), raising=False
        )
        frame = dd.from_pandas(tonight, npartitions=partitions)
        joined = frame.assign(score=model.score(frame)["score"]).compute()
        pd.testing.assert_series_equal(joined["score"], model.score(tonight)["score"])
        return len(pickled)

    local = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with dask.config.set(scheduler=None), Client(host="127.0.0.1", protocol="tcp", **local):
        assert 0 < times_pickled(40) <= times_pickled(2)


def test_a_missing_column_is_found_before_any_work(model, tonight):
    with pytest.raises(odlib.OdlibError, match="no column 'amount'"):
        model.score(dd.from_pandas(tonight.drop(columns="amount"), npartitions=2))


def test_peer_groups_need_no_other_partition(payments, tonight):
    model = odlib.fit(payments().drop(columns="label"), ids=["id"], entities=["shop"])
    pd.testing.assert_frame_equal(model.score(dd.from_pandas(tonight, npartitions=3)).compute(), model.score(tonight))


def test_a_model_that_looks_back_refuses_partitions(card_payments):
    past = card_payments(days=10)[["paid_at", "card", "amount"]]
    model = odlib.fit(past, time="paid_at", entities=["card"])
    with pytest.raises(odlib.OdlibError, match=r"looks back.*frame\.compute\(\).*odlib score"):
        model.score(dd.from_pandas(past, npartitions=2))


def test_other_lazy_input_is_refused_with_the_remedy(model, tonight):
    with pytest.raises(odlib.OdlibError, match=r"frame\.compute\(\)"):
        model.drift(dd.from_pandas(tonight, npartitions=2))
    with pytest.raises(odlib.OdlibError, match=r"frame\.collect\(\)"):
        model.score(pl.from_pandas(tonight).lazy())
