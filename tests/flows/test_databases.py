import datetime
import json
import os
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import odlib
from benchmarks import servers
from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.passwords import with_password_quoted
from odlib.readers import database
from odlib.readers.database import Query, transaction
from odlib.storage.alerts_table import replace_alerts

PASSWORD = "Zq7/x@Kv9%w"  # typed into the URL as it is
DATE = datetime.date(2026, 4, 1)
NIGHT = "SELECT id, amount, age, distance, shop, label FROM payments WHERE day = {date} ORDER BY id;"


def sql(url, statement):
    with transaction(url) as cursor:
        return cursor.execute(statement).fetchall()


@pytest.fixture(scope="module")
def url(payments):
    programs = servers.postgres_programs()
    if programs is None and os.environ.get("CI") != "true":
        pytest.skip("needs PostgreSQL's initdb")
    with servers.postgres(programs, PASSWORD) as address:
        found = f"postgresql://odlib:{PASSWORD}@{address}/postgres"
        days = pd.concat([payments().assign(day=DATE), payments(200, 1).assign(day=DATE.replace(day=2))])
        with transaction(found) as cursor:
            cursor.adbc_ingest("payments", pa.Table.from_pandas(days, preserve_index=False))
            cursor.execute("ALTER TABLE payments ALTER amount TYPE NUMERIC(12, 2)")
        yield found


@pytest.fixture
def score(cli, url, model_folder, tmp_path):
    def call(*flags, query=NIGHT, date=DATE, data=url, status=0):
        where = "--model", model_folder, "--out", tmp_path / "out"
        return cli("score", data, "--query", query, "--date", date, *where, *flags, status=status)

    return call


def test_a_query_trains_and_scores_as_its_rows_do(cli, url, score, model, payments, tmp_path):
    cli("train", url, "--query", NIGHT, "--date", DATE, "--label", "label", "--id", "id", "--model", tmp_path / "model")
    expected = model.score(payments(200, 1)).score
    np.testing.assert_array_equal(odlib.load(tmp_path / "model").score(payments(200, 1)).score, expected)
    score(date="2026-04-02")
    scores = pd.read_parquet(tmp_path / "out/scores")
    np.testing.assert_array_equal(scores.score, expected)
    assert scores.id.tolist() == payments(200, 1).id.tolist()


def test_rows_arrive_in_blocks_before_the_query_has_ended(url, monkeypatch):
    monkeypatch.setattr(database, "_BLOCK_CELLS", 4000)
    blocks = Query(url, "SELECT n, 1 / (9000 - n) FROM generate_series(1, 9000) n -- fails last", DATE).blocks()
    assert [len(next(blocks).table) for _ in range(4)] == [1000, 2000, 2000, 2000]
    with pytest.raises(OdlibError, match="division by zero"):
        next(blocks)


def test_types_that_arrow_lacks_arrive_as_exact_text(url):
    key = uuid.UUID(int=7)
    query = f"""SELECT '{key}'::uuid AS "a ""b", 12345678901234567890.125 AS n, '{{1}}'::int[] AS n, '{{date}}' AS d"""
    (block,) = Query(url, query, DATE).blocks()
    assert block.table.column_names == ['a "b', "n", "n", "d"]
    assert [column[0].as_py() for column in block.table.columns] == [str(key), "12345678901234567890.125", "{1}", DATE]


@pytest.mark.parametrize(
    ("sql_text", "expected"),
    [
        ("{date} - 1", "2026-03-31"),
        ("'{date}' - 1", "2026-03-31"),
        ("DATE '{date}' + 1", "2026-04-02"),
        ("date {date}", "2026-04-01"),
        ("date('{date}')", "2026-04-01"),
        ("CAST('{date}' AS date)", "2026-04-01"),
        ("TIMESTAMP '{date}'", "2026-04-01 00:00:00"),
        ("timestamp(0) without time zone '{date}'", "2026-04-01 00:00:00"),
        ("TIMESTAMP '{date} 06:00' + interval '1 day'", "2026-04-02 06:00:00"),
        ("'it''s {date}' || E' \\'{date}' || $a$ '{date}'$a$", "it's 2026-04-01 '2026-04-01 '2026-04-01'"),
        ("/* it's */ {date} -- isn't\n - 1", "2026-03-31"),
        ('SELECT "{date}" FROM (SELECT 7 AS "2026-04-01") t', "7"),
    ],
)
def test_the_date_may_stand_wherever_sql_takes_one(url, sql_text, expected):
    (block,) = Query(url, f"SELECT ({sql_text})::text AS found", DATE).blocks()
    assert block.table["found"].to_pylist() == [expected]


def test_an_error_quotes_the_query_as_it_was_written(url):
    with pytest.raises(OdlibError, match=r'"payments_\{date\}" does not exist'):
        Query(url, "SELECT * FROM payments_{date}", DATE).has_rows()


def test_only_a_server_that_is_down_is_a_passing_fault(url):
    def status(address):
        with pytest.raises(OdlibError, match="Cannot connect") as refusal:
            sql(address, "SELECT 1")
        return refusal.value.exit_status

    mistakes = url.replace(PASSWORD, "wrong"), url.replace("odlib:", "nobody:"), f"{url}_2", f"{url}?sslmod=require"
    assert [status(each) for each in mistakes] == [2, 2, 2, 2]
    assert status(f"postgresql://odlib@{servers.HOST}:{servers.free_port()}/postgres") == 5


def test_a_query_changes_nothing(url):
    with transaction(url) as cursor:
        cursor.execute("CREATE SEQUENCE counter")
    with pytest.raises(OdlibError, match="read-only"):
        list(Query(url, "SELECT nextval('counter')", DATE).blocks())


def test_a_night_without_rows_is_waited_for_or_refused(score):
    assert "gives no rows" in score("--wait-for-input", "0.1s", date="2026-04-03", status=3).err
    assert "no rows" in score(date="2026-04-03", status=4).err


def test_alerts_replace_their_night_in_one_transaction(url, score, tmp_path):
    def stored():
        return sql(url, 'SELECT run_date, id FROM "Card alerts" ORDER BY 1, 2')

    def published():
        alerts = pd.read_parquet(tmp_path / "out/alerts")
        return sorted(zip(map(datetime.date.fromisoformat, alerts.run_date), alerts.id, strict=True))

    table = "--alerts-table", "public.Card alerts"
    score(*table)
    score(*table, date="2026-04-02")
    first = stored()
    score(*table, query=NIGHT.replace("ORDER BY id", "ORDER BY id LIMIT 300"))
    assert stored() == published() and 0 < len(stored()) < len(first)

    before = stored()
    with transaction(url) as cursor:
        cursor.execute(f'ALTER TABLE "Card alerts" ADD CHECK (id < {2**62 + 300})')
    assert "violates check constraint" in score(*table, status=2).err
    assert stored() == published() == before


def test_the_alerts_table_takes_odd_values_and_new_columns_but_not_a_strangers_table(url, tmp_path):
    def send(table, **columns):
        pq.write_table(pa.table({"source_row": [0], "score": [1.5]} | columns), tmp_path / "a.parquet")
        replace_alerts(url, table, DATE, [Location.from_url(tmp_path / "a.parquet")])

    send("odd", key=pa.array([2**64 - 1], pa.uint64()))
    send("odd", key=pa.array([2**64 - 2], pa.uint64()), **{'x"; DROP TABLE odd; --': ["a\0b"]})
    assert sql(url, "SELECT * FROM odd") == [(DATE, 0, 1.5, str(2**64 - 2), "a\N{REPLACEMENT CHARACTER}b")]
    with pytest.raises(OdlibError, match="holds no alerts"):
        send("payments")
    assert sql(url, "SELECT count(*) FROM payments") == [(800,)]


def send_alert(url, table, folder, values, day=1):
    columns = {"source_row": 0, "score": 1.5} | values | {"reason_1": "amount"}
    pq.write_table(pa.Table.from_pylist([columns]), folder / "a.parquet")
    replace_alerts(url, table, DATE.replace(day=day), [Location.from_url(folder / "a.parquet")])
    ((row,),) = sql(url, f"SELECT to_jsonb(t)::text FROM {table} t WHERE run_date = '{DATE.replace(day=day)}'")
    return json.loads(row)


@pytest.mark.parametrize(
    ("width", "value"), [(1100, 0.1), (2000, True), (400, "23 characters of a text"), (400, "é" * 900)]
)
def test_every_value_of_a_wide_alert_is_kept(url, tmp_path, width, value):
    table = f"t{uuid.uuid4().hex}"
    for day, prefix in (1, "x"), (2, "x"), (3, "retrained"):
        values = {f"{prefix}{n}": value for n in range(width)}
        row = send_alert(url, table, tmp_path, values, day)
        assert row["reason_1"] == "amount" and row[f"{prefix}0"] == value
        assert values.items() <= (row | row["other_values"]).items()


def test_names_that_postgresql_reserves_or_cuts(url, tmp_path):
    long = "é" * 40
    values = {"xmin": 1, "input_xmin": 2, "ctid": 3, "other_values": 4, f"{long}a": 5, f"{long}b": np.inf, "a" * 70: 7}
    for day in 1, 2:
        row = send_alert(url, "names", tmp_path, values, day)
        assert [row[name] for name in ("input_input_xmin", "input_xmin", "input_ctid", "input_other_values")] == [
            1,
            2,
            3,
            4,
        ]
        assert row["other_values"] == {f"{long}a": 5, f"{long}b": "inf"} and row["a" * 63] == 7


def test_a_view_costs_no_night(url, tmp_path):
    send_alert(url, "viewed", tmp_path, {"shop": 7.5, "town": 1.5})
    with transaction(url) as cursor:
        cursor.execute("CREATE VIEW shops AS SELECT run_date, shop FROM viewed")
    for day in 2, 3:
        row = send_alert(url, "viewed", tmp_path, {"shop": "food", "town": "Graz"}, day)
        assert (row["shop"], row["other_values"], row["town"]) == (None, {"shop": "food"}, "Graz")


def test_nights_go_on_after_a_retrain_changes_a_role(cli, url, payments, tmp_path):
    where = "--model", tmp_path / "model", "--out", tmp_path / "out", "--top", 5
    numbers = payments().rename(columns={"age": "xmin"})
    for day, table in enumerate((numbers, numbers.assign(xmin=numbers.shop, shop=numbers.xmin)), start=1):
        odlib.fit(table, label="label", ids=["id"], method="iforest").save(tmp_path / "model")
        table.to_parquet(tmp_path / "night.parquet")
        alerts = "--alerts-table", "retrained", "--alerts-database", url
        cli("score", tmp_path / "night.parquet", *where, *alerts, "--date", DATE.replace(day=day))
    stored = sql(url, "SELECT input_xmin, shop FROM retrained ORDER BY run_date, rank")
    assert [(xmin.isdigit(), shop.isdigit()) for xmin, shop in stored] == [(True, False)] * 5 + [(False, True)] * 5


NOON = datetime.datetime(2026, 4, 1, 12)


@pytest.mark.parametrize(
    ("old", "new", "sql_type", "texts"),
    [
        (1.5, "a", "text", ["1.5", "a"]),
        (7.0, "007", "text", ["7", "007"]),
        (True, 2.5, "text", ["true", "2.5"]),
        (2, 2.5, "numeric", ["2", "2.5"]),
        (0.5, 2**62 + 1, "numeric", ["0.5", str(2**62 + 1)]),
        (NOON, NOON.replace(tzinfo=datetime.UTC), "timestamp with time zone", ["2026-04-01 12:00:00+00"] * 2),
        (NOON.replace(tzinfo=datetime.UTC), NOON, "timestamp with time zone", ["2026-04-01 12:00:00+00"] * 2),
        ("a", 1.5, "text", ["a", "1.5"]),
        (1.5, "2", "double precision", ["1.5", "2"]),
        (True, None, "boolean", ["true", None]),
    ],
)
def test_a_column_of_the_alerts_table_is_widened_if_it_must_be(url, tmp_path, old, new, sql_type, texts):
    table = f"t{uuid.uuid4().hex}"
    in_tokyo = f"{url}?options=-cTimeZone%3DAsia%2FTokyo"
    for day, value in (1, old), (2, new):
        pq.write_table(pa.table({"source_row": [0], "score": [1.5], "X": [value]}), tmp_path / "a.parquet")
        replace_alerts(in_tokyo, table, DATE.replace(day=day), [Location.from_url(tmp_path / "a.parquet")])
    with transaction(url) as cursor:
        cursor.execute("SET LOCAL TimeZone = 'UTC'")
        stored = cursor.execute(f'SELECT pg_typeof("X")::text, "X"::text FROM {table} ORDER BY run_date').fetchall()
    assert stored == [(sql_type, text) for text in texts]


def alerts_file(folder, shops):
    table = pa.table({"source_row": range(len(shops)), "score": [1.5] * len(shops), "café": shops})
    pq.write_table(table, folder / "a.parquet")
    return [Location.from_url(folder / "a.parquet")]


def test_each_night_has_its_own_alerts_behind_a_pooler(url, tmp_path):
    program = servers.pgbouncer_program()
    if program is None and os.environ.get("CI") != "true":
        pytest.skip("needs pgbouncer")
    address = url.rpartition("@")[2].removesuffix("/postgres")
    with servers.pgbouncer(program, int(address.partition(":")[2]), PASSWORD) as pooler:
        pooled = url.replace(address, pooler)
        with transaction(pooled) as cursor:  # as an earlier release left it
            cursor.execute("CREATE TEMPORARY TABLE odlib_incoming AS SELECT 1 AS stale")
        dates = [DATE.replace(day=day) for day in (1, 2, 3)]
        for date in *dates, dates[0]:
            replace_alerts(pooled, "pooled", date, alerts_file(tmp_path, ["x"] * 10))
            assert sum(len(block.table) for block in Query(pooled, NIGHT, DATE).blocks()) == 600
        assert sql(pooled, "SELECT to_regclass('pg_temp.odlib_incoming') IS NULL") == [(True,)]
    assert sql(url, "SELECT run_date, count(*) FROM pooled GROUP BY 1 ORDER BY 1") == [(date, 10) for date in dates]


def test_a_latin1_database_is_read_and_written_in_its_own_encoding(url, tmp_path):
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(with_password_quoted(url), autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    latin = url.removesuffix("postgres") + "latin"
    replace_alerts(latin, "alerts", DATE, alerts_file(tmp_path, ["café"]))
    stored = """SELECT convert_to("café", 'LATIN1'), length("café") FROM alerts"""
    assert sql(latin, stored) == [(b"caf\xe9", 4)]
    (block,) = Query(latin, "SELECT 'M' || chr(225) || 'laga' AS \"año\" WHERE length('é') = 1", DATE).blocks()
    assert block.table.to_pydict() == {"año": ["Málaga"]}
    with pytest.raises(OdlibError, match=r"no equivalent .*LATIN1.* Use a database whose encoding is UTF8"):
        replace_alerts(latin, "alerts", DATE, alerts_file(tmp_path, ["東京"]))
    assert sql(latin, stored) == [(b"caf\xe9", 4)]


def test_numeric_columns_have_a_point_whatever_mark_is_given(url):
    (block,) = Query(url, "SELECT 3.982::numeric AS exact, '3,5' AS written", DATE).blocks(decimal=",")
    assert block.decimals.proved == (".", ",")


def test_no_password_is_shown_or_stored(cli, url, score, tmp_path, prefect_reads, inbox, caplog):
    (tmp_path / "job.yaml").write_text(f"data: {url}\nquery: {NIGHT}\nmodel: model\nlabel: label\nmethod: iforest")
    wrong, notify = url.replace(PASSWORD, PASSWORD * 2), ("--notify", inbox.save_block())
    said = [
        cli("train", "--config", tmp_path / "job.yaml", "--date", DATE),
        score("--alerts-table", "secret_test", "--alerts-database", url),
        score(*notify, query="SELECT * FROM nowhere", status=2),
        score(*notify, data=wrong, status=2),
    ]
    assert '"nowhere" does not exist' in said[2].err and "password authentication failed" in said[3].err
    tables = [str(pq.read_table(path).to_pydict()) for path in tmp_path.rglob("*.parquet")]
    texts = [path.read_text() for path in tmp_path.rglob("*") if path.suffix in (".json", ".html")]
    newest = {"flow_runs": "START_TIME_DESC", "logs": "TIMESTAMP_DESC", "artifacts": "CREATED_DESC"}
    in_prefect = [prefect_reads(what, sort=order) for what, order in newest.items()]
    for place in said, tables, in_prefect, inbox.messages:
        assert "odlib:***@" in str(place)
    everything = str([said, tables, texts, in_prefect, inbox.messages, caplog.text])
    assert "Zq7" not in everything and "Kv9" not in everything
