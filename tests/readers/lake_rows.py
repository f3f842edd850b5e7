"""The rows that the tests of lake tables write."""

import datetime

import pyarrow as pa

START = datetime.datetime(2027, 1, 1, tzinfo=datetime.UTC)


def sample(ids):
    """Four rows a day, from the first of January."""
    times = [START + datetime.timedelta(hours=6 * n) for n in ids]
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "paid_at": pa.array(times, pa.timestamp("us", "UTC")),
            "day": [time.date() for time in times],
            "town": [["Köln", "a b/%20", None][n % 3] for n in ids],
            "amount": pa.array([n / 4 for n in ids], pa.float32()),
        }
    )


def ids(rows):
    return [row["id"] for row in rows]


def assert_same(rows, table):
    """That odlib's rows are those that the table's own library reads."""
    expected = sorted(pa.table(table).to_pylist(), key=lambda row: row["id"])
    assert expected and [{name: row[name] for name in row if name != "source_row"} for row in rows] == expected
