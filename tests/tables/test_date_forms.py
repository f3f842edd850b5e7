import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import odlib
from odlib import OdlibError
from odlib.tables.schema import Column

TRAINED = [None, "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%Y%m%d", "%b %d, %Y", "excel"]
ONE_WAY = [
    "%d %b %Y %H:%M:%S",
    "%d-%b-%y %I:%M:%S %p",
    "%A, %B %d, %Y at %H:%M:%S",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%a %b %e %H:%M:%S UTC %Y",
    "%d/%b/%Y:%H:%M:%S +0000",
    "%d%b%Y:%H:%M:%S",
    "%Y-%m-%d %I:%M:%S %p",
    "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%SZ",
    "%d.%m.%Y %H:%M:%S",
]
MOMENTS = st.datetimes(datetime.datetime(2001, 1, 1), datetime.datetime(2060, 1, 1)).map(
    lambda t: t.replace(microsecond=0)
)


def read(cells, trained=None, zone="none"):
    """The times as text, with None for a bad cell."""
    seconds, bad = Column("at", "timestamp", date_format=trained, zone=zone).parse(pa.array(cells), ".")
    assert np.isnan(seconds).tolist() == ([False] * len(cells) if bad is None else bad.tolist())
    return [None if np.isnan(each) else str(pd.Timestamp(each, unit="s")).removesuffix(" 00:00:00") for each in seconds]


@pytest.mark.parametrize("trained", TRAINED)
@given(moment=MOMENTS)
def test_a_time_with_one_reading_is_read_in_any_form_and_company(trained, moment):
    unix = int(pd.Timestamp(moment).timestamp())
    serial = unix / 86_400 + 25_569
    numbers = [unix, unix * 1000, f"{serial:.6f}", f"{serial:.6f}".replace(".", ",")]
    cells = [*(moment.strftime(form) for form in ONE_WAY), *map(str, numbers)]
    expected = str(moment).removesuffix(" 00:00:00")
    assert read(cells, trained) == [expected] * len(cells)
    assert read([serial, float(unix), float(moment.strftime("%Y%m%d%H%M%S"))], trained) == [expected] * 3


@pytest.mark.parametrize("trained", TRAINED)
def test_dates_alone(trained):
    cells = ["25/01/2027", "25-01-2027", "Jan. 25th, 2027", "25 JANUARY 2027", "2027-Jan-25", "20270125", "46412"]
    assert read(cells, trained) == ["2027-01-25"] * len(cells)
    assert read(["1/25/27", "1/25/2027 2:05 PM"], trained) == ["2027-01-25", "2027-01-25 14:05:00"]


def test_what_is_no_date_stays_bad():
    cells = ["31 Feb 2027", "2 Foo 2027", "2 Jan 2027 25:00", "2 Jan 2027 10:00 EST", "13/13/2027", "0/1/2027", "2027"]
    cells += ["12", "1.5", "99999", "20271301", "Jan 2027", "now", "1.2.3", "10.0.0.1", "1e999"]
    assert read(cells) == [None] * len(cells)


def test_the_order_comes_from_training_or_from_the_other_dates():
    assert read(["01/02/2027 10:00"], "%d/%m/%Y") == ["2027-02-01 10:00:00"]
    assert read(["01/02/27"], "%m/%d/%Y %H:%M") == ["2027-01-02"]
    assert read(["01/02/2027", "13/02/2027"]) == ["2027-02-01", "2027-02-13"]
    assert read(["01/02/2027", "01/13/2027"]) == ["2027-01-02", "2027-01-13"]
    assert read(["02/02/2027"]) == ["2027-02-02"]
    assert read(["2027-01-02"] * 200 + ["01/02/2027"])[-1] is None
    assert read(["01/02/2027"] * 200 + ["01/25/2027"], "%d/%m/%Y")[-2:] == ["2027-02-01", None]


@pytest.mark.parametrize(
    ("cells", "trained", "remedy"),
    [
        (["01/02/2027"], None, "'%d/%m/%Y' or --date-format '%m/%d/%Y'"),
        (["01-02-2027 10:00"], "%d/%m/%Y", "'%d-%m-%Y' or --date-format '%m-%d-%Y'"),
        (["25/01/27"], None, "'%d/%m/%y' or --date-format '%y/%m/%d'"),
        (["01/02/2027", "01/25/2027"], "%d/%m/%Y", "'%m/%d/%Y' or --date-format '%d/%m/%Y'"),
    ],
)
def test_two_readings_stop_the_run_and_the_remedy_works(cells, trained, remedy):
    with pytest.raises(OdlibError, match=f"two ways.*{remedy}"):
        read(cells, trained)
    assert None not in read(cells, remedy.split("'")[1])


def test_zones():
    cells = ["2 Jan 2027 14:05", "2 Jan 2027 08:05 -0500", "1798895100"]
    assert read(cells, zone="Europe/Paris") == ["2027-01-02 13:05:00"] * 3
    with pytest.raises(OdlibError, match="have a zone"):
        read(cells[1:2])


def test_a_model_scores_alike_in_every_form(payments):
    times = pd.Series(pd.date_range("2027-01-01", periods=600, freq="97min"))
    serials = (times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    forms = [times, serials, times.dt.strftime("%b %d, %Y %I:%M %p"), times.dt.strftime("%m/%d/%Y %H:%M")]
    tables = [payments().assign(paid_at=form) for form in forms]
    models = [odlib.fit(table, label="label", ids=["id"], method="iforest") for table in tables[:2]]
    scores = [model.score(table).score.tolist() for model in models for table in tables]
    assert all(each == scores[0] for each in scores) and not np.isnan(scores).any()
