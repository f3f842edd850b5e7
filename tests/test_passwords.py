from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.cli.main import parse
from odlib.errors import OdlibError
from odlib.options import EvaluateJob, ScoreJob
from odlib.passwords import with_password_quoted, without_password


@given(st.text("abcXYZ:/@?#&=+!$", min_size=1))
def test_any_password_is_hidden_from_people_and_quoted_for_drivers(password):
    url = f"postgresql://ann:{password}@host:5432/cards"
    assert without_password(f"Cannot use {url} today") == "Cannot use postgresql://ann:***@host:5432/cards today"
    parts = urlsplit(with_password_quoted(url))
    assert (parts.hostname, unquote(parts.password)) == ("host", password)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://host/db?user=ann&password=s3cret&x=1", "postgresql://host/db?user=ann&password=***&x=1"),
        ("postgresql://ann:two words@host/db", "postgresql://ann:***@host/db"),
        ("postgresql://ann:12/ab@host/db", "postgresql://ann:***@host/db"),
        ("postgresql://ann@corp:s3cret@host/db", "postgresql://ann@corp:***@host/db"),
        ("zip://a.csv::ftp://ann:s3cret@host/a.zip", "zip://a.csv::ftp://ann:***@host/a.zip"),
        ("postgresql://ann@host:5432/db", None),
        ("tcp://host:8786 refused ann@corp", None),
        ("http://host:8000/exports/ann@corp.csv", None),
        ("s3://bucket/at=12:30/ann@corp.csv", None),
    ],
)
def test_only_the_password_is_hidden(text, shown):
    assert without_password(text) == (shown or text)


def test_options_keep_a_password_but_never_show_it():
    url = "postgresql://ann:s3cret@host/db"
    score = ScoreJob.checked({"data": url, "query": "SELECT 1", "model": "m", "out": "o"})
    evaluate = EvaluateJob.checked({"data": ["ftp://ann:s3cret@host/a.csv"], "label": "y", "out": "o"})
    for job in score, evaluate:
        assert "s3cret" in str(job.data)
        assert "s3cret" not in f"{job} {job!r} {job.model_dump_json()}"


@pytest.mark.parametrize("rest", [["URL"], ["--workers", "URL"]])
def test_a_usage_error_does_not_quote_a_password(rest):
    url = "postgresql://ann:s3cret@host/db"
    with pytest.raises(OdlibError, match=r"ann:\*\*\*@host"):
        parse(["score", "night.csv", "--model", "m", "--out", "o", *(each.replace("URL", url) for each in rest)])
