import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib import OdlibError
from odlib.errors import NoInput


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


@given(
    st.lists(st.integers(0, 300), min_size=1, max_size=4), st.integers(1, 200), st.integers(5, 400), st.integers(1, 99)
)
def test_every_row_is_read_once_in_order(plan, tmp_path_factory, sizes, group, partition_rows, batch_rows):
    folder = tmp_path_factory.mktemp("table")
    for n, size in enumerate(sizes):
        pq.write_table(pa.table({"x": np.arange(size) + sum(sizes[:n])}), folder / f"{n}.parquet", row_group_size=group)
    table = plan(folder, partition_rows=partition_rows)
    batches = [batch for part in table.parts for batch in part.batches(("x",), batch_rows)]
    assert [x for batch in batches for x in batch.cells["x"].to_pylist()] == list(range(sum(sizes)))
    assert [row for batch in batches for row in batch.source_row] == [row for size in sizes for row in range(size)]
    assert all(batch.position == batch.cells["x"][0].as_py() and batch.size <= batch_rows for batch in batches)


def test_a_giant_row_group_is_shared_among_workers(plan, tmp_path):
    pq.write_table(pa.table({"x": np.zeros(400_000)}), tmp_path / "t.parquet", row_group_size=400_000)
    assert [part.rows for part in plan(tmp_path, workers=2).parts] == [200_000, 200_000]


def test_files_may_differ_in_order_type_case_and_extra_columns(read, tmp_path):
    write(tmp_path / "1.parquet", x=pa.array([1], pa.int8()), y=pa.array([0.5], pa.float32()))
    write(tmp_path / "2.parquet", extra=["?"], Y=[0.1], x=[2.5])
    write(tmp_path / "3.parquet", x=[3], y=pa.nulls(1))
    write(tmp_path / "4.parquet", unrelated=pa.array([], pa.int8()))
    (tmp_path / "5.csv").write_text("y,x\n7,4\n")
    (tmp_path / "6.csv").write_text("y,x\n")
    (tmp_path / "7.csv").touch()
    kept, rejected = read(tmp_path, {"x": "number", "y": "number"})
    assert kept[["x", "y"]].to_numpy().tolist() == [[1, 0.5], [2.5, 0.1], [4, 7]]
    assert rejected.reason.tolist() == ["missing value in 'y'"]


def test_a_missing_column_is_named_with_its_file(read, plan, tmp_path):
    write(tmp_path / "1.parquet", amount=[1], x=[1])
    write(tmp_path / "2.parquet", amuont=[1], X=[1])
    assert (plan(tmp_path).names(), plan(tmp_path).uneven_names()) == (("x",), ["amount", "amuont"])
    with pytest.raises(OdlibError, match=r"2\.parquet has no column 'amount'\. Did you mean 'amuont'"):
        read(tmp_path, {"amount": "number"})


def test_hive_folders_are_columns(read, plan, tmp_path):
    for region, year in ("north%20east", 2026), ("__HIVE_DEFAULT_PARTITION__", 2027):
        write(tmp_path / f"region={region}/year={year}/0.parquet", x=[1])
    kinds = {"region": "category", "year": "number"}
    kept, rejected = read(tmp_path, kinds)
    assert (kept.region.tolist(), kept.year.tolist(), len(rejected)) == (["north east"], [2026], 1)
    one = tmp_path / "region=north%20east"
    assert plan(one).names() == ("x", "year")
    assert read(one / "year=2026/0.parquet", kinds)[0].region.tolist() == ["north east"]


def test_globs_dates_and_markers(plan, tmp_path):
    for name in "2027-01-02/a[1].parquet", "2027-01-02/b.parquet", "2027-01-02/_tmp/c.parquet", "2027-01-03/a.parquet":
        write(tmp_path / name, x=[1])
    for name in "_SUCCESS", ".b.parquet.crc", "README.md":
        (tmp_path / "2027-01-02" / name).write_text("note")
    counts = [plan(tmp_path / data).rows for data in ("{date}", "*/a*.parquet", "2027-*", "{date}/a[1].parquet")]
    assert counts == [2, 2, 3, 1]


def test_linked_files_and_folders_are_read(plan, tmp_path):
    write(tmp_path / "elsewhere/a.parquet", x=[1])
    (tmp_path / "table").mkdir()
    (tmp_path / "table/folder").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "table/file.parquet").symlink_to(tmp_path / "elsewhere/a.parquet")
    assert plan(tmp_path / "table").rows == 2


@pytest.mark.parametrize("data", ["nothing.csv", "*.csv", "."])
def test_no_input(plan, tmp_path, data):
    with pytest.raises(NoInput):
        plan(tmp_path / data)


def test_a_file_that_changes_after_planning_is_noticed(plan, tmp_path):
    pd.DataFrame({"x": range(10)}).to_parquet(tmp_path / "t.parquet")
    (part,) = plan(tmp_path).parts
    pd.DataFrame({"x": range(20)}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(OdlibError, match="changed while"):
        list(part.batches(("x",), 100))


def test_repeating_text_is_read_as_codes_with_the_same_result(read, plan, tmp_path):
    towns = np.random.default_rng(0).choice(["b", "a", None, "c"], 30_000).tolist()
    towns[20_000:] = ["d"] * 10_000
    table = pa.table({"nested": [{"x": "y"}] * 30_000, "town": towns, "number": ["1.5", "2"] * 15_000})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=12_000)
    batch = next(plan(tmp_path).parts[0].batches(("town",), 20_000))
    assert pa.types.is_dictionary(batch.cells["town"].type)
    kept, _ = read(tmp_path, {"town": "category", "number": "number"}, ("nested",))
    assert kept.town.tolist() == list(filter(None, towns)) and (kept.number == 1.5 + kept.row % 2 / 2).all()


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_times_keep_their_year(plan, tmp_path, store_schema):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1), datetime.datetime(2026, 3, 1, 1, 2, 3, 456)]
    settings = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    pq.write_table(pa.table({"until": times}), tmp_path / "t.parquet", **settings)
    (batch,) = plan(tmp_path).parts[0].batches(("until",), 10)
    assert batch.cells["until"].to_pylist() == times


def test_a_pandas_category_of_integers_stays_a_category(plan, tmp_path):
    pd.DataFrame({"code": pd.Categorical([5411, 3000, 5411]), "count": [1, 2, 3]}).to_parquet(tmp_path / "t.parquet")
    (batch,) = plan(tmp_path).parts[0].batches(("code", "count"), 10)
    assert pa.types.is_dictionary(batch.cells["code"].type) and batch.cells["count"].type == pa.int64()
    assert batch.cells["code"].to_pylist() == [5411, 3000, 5411]


def test_a_batch_says_which_columns_have_no_stored_type(plan, tmp_path):
    write(tmp_path / "year=2026/1.parquet", code=["007"])
    (tmp_path / "year=2026/2.csv").write_text("code\nx07\n")
    batches = plan(tmp_path).parts[0].batches(("code", "year"), 10)
    assert [batch.untyped for batch in batches] == [{"year"}, {"code", "year"}]


def test_a_wide_table_is_read_whole(plan, tmp_path):
    table = pa.table({f"c{n}": np.arange(50) + 100 * n for n in range(450)})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=20)
    names = tuple(reversed(table.column_names))
    batches = [batch for part in plan(tmp_path, partition_rows=10).parts for batch in part.batches(names, 7)]
    assert pa.concat_tables(pa.table(dict(batch.cells)) for batch in batches).equals(table.select(names))
