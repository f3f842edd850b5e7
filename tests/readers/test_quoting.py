import csv
import io
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib import OdlibError
from odlib.readers import delimited


@pytest.fixture
def notes(plan, tmp_path_factory):
    """The cells of the column `note`, from a file in which no line is broken."""

    def read(text, encoding=None):
        path = tmp_path_factory.mktemp("quoting") / "t.csv"
        path.write_bytes(text.encode(encoding or "utf-8"))
        parts = plan(path, encoding=encoding).parts
        batches = [batch for part in parts for batch in part.batches(("note",), 10**6)]
        assert all(batch.broken is None for batch in batches)
        return [cell for batch in batches for cell in batch.cells["note"].to_pylist()]

    return read


def table(cells, separator=",", note_last=False):
    rows = [("id", "note", "amount"), *((str(n), cell, f"{n}.5") for n, cell in enumerate(cells))]
    if note_last:
        rows = [(key, amount, note) for key, note, amount in rows]
    return "".join(separator.join(row) + "\n" for row in rows)


WRITTEN_AND_MEANT = {
    "backslash before a separator": (",", {r'"TV 32\", black"': 'TV 32", black'}),
    "backslash at the end": (",", {r'"TV 32\""': 'TV 32"'}),
    "backslash inside": (";", {r'"the \"best\" shop"': 'the "best" shop'}),
    "backslash in tabs": ("\t", {r'"the \"best\" shop"': 'the "best" shop'}),
    "backslash without quotes around": (",", {r"TV 32\" black": 'TV 32" black'}),
    "other backslashes stay": (",", {r'"a \"b\", c\\"': 'a "b", c\\', r"\N": r"\N", r"C:\temp": r"C:\temp"}),
    "backslash over two lines": (",", {'"a \\"b\\"\nc"': 'a "b"\nc'}),
    "a path that ends in a backslash": (",", {r'"C:\a, b\"': "C:\\a, b\\"}),
    "JSON in doubled quotes": (",", {r'"{""a"": ""x\""y""}"': r'{"a": "x\"y"}'}),
    "escaped separators": (",", {r"Leeds\, UK": "Leeds, UK"}),
    "single quotes": (",", {"'Leeds, UK'": "Leeds, UK", "'it''s'": "it's"}),
    "single quotes and backslashes": (",", {r"'it\'s, ok'": "it's, ok"}),
    "apostrophes": (",", {"'tis": "'tis", "boys'": "boys'"}),
    "inches": (",", {'32" TV': '32" TV'}),
    "tabs, a quote never closed": ("\t", {'"open': '"open'}),
    "tabs, a quote that a later row closes": ("\t", {'"open': '"open', '32"': '32"'}),
    "tabs, quoted words": ("\t", {'"Best" shop': '"Best" shop', '"Hamlet"': '"Hamlet"'}),
    "tabs, JSON": ("\t", {r'{"a": "x\"y"}': r'{"a": "x\"y"}'}),
    "pipes, a quote never closed": ("|", {'"open': '"open'}),
    "tabs that are quoted": ("\t", {'"a\tb"': "a\tb", '"say ""hi"""': 'say "hi"', '"two\nlines"': "two\nlines"}),
    "tabs with plain quoted words": ("\t", {'"Leeds"': "Leeds"}),
}


@pytest.mark.parametrize("rows_before", [0, 700])
@pytest.mark.parametrize("note_last", [False, True])
@pytest.mark.parametrize("form", WRITTEN_AND_MEANT)
def test_cells_are_read_as_they_were_meant(notes, form, note_last, rows_before, monkeypatch):
    monkeypatch.setattr(delimited, "_HEAD", 2000)
    monkeypatch.setattr(delimited, "_CHUNK", 3000)
    separator, meant = WRITTEN_AND_MEANT[form]
    written = ["ok"] * rows_before + [*meant, "ok"] * 3
    assert notes(table(written, separator, note_last)) == [meant.get(cell, cell) for cell in written]


def test_an_escape_in_every_row_of_another_encoding(notes):
    assert notes(table([r'"Köln \"Süd\", links"'] * 50), "utf-16") == ['Köln "Süd", links'] * 50


def test_one_stray_quote_does_not_unquote_a_quoted_file(notes):
    written = ['"Leeds"'] * 50 + ['"open'] + ['"Leeds"'] * 50
    with pytest.raises(OdlibError, match="quote is never closed"):
        notes(table(written, "\t", note_last=True))


CELLS = st.lists(st.text("ab ,;\t\"'\\\né", min_size=1, max_size=8).map("x{}".format), min_size=1, max_size=12)


@given(CELLS, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.booleans())
def test_what_a_csv_writer_wrote_is_read_back(notes, cells, separator, quoting, backslash):
    cells = ['x"y, z', *cells]
    escaping = {"doublequote": False, "escapechar": "\\"} if backslash else {}
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, **escaping)
    writer.writerows([["id", "note", "a", "b"], *([n, cell, 1, 2] for n, cell in enumerate(cells))])
    assert notes(text.getvalue()) == cells


# A stray quote misleads the count of quotes, so that a chunk may be cut inside a later cell.
_LINES = ["1,plain,2", '1,"two\nlines",2', '1,"a ""b""\n\nc",2', '1,5" nail,2', "ragged", "", ",,", '1,2,"last\n"']


@given(lines=st.lists(st.sampled_from(_LINES), max_size=40), chunk=st.integers(1, 60), end=st.sampled_from(["", "\n"]))
def test_chunks_parsed_in_threads_give_the_rows_of_one_stream(plan, tmp_path_factory, lines, chunk, end):
    path = tmp_path_factory.mktemp("chunks") / "t.csv"
    path.write_text("\n".join(["id,note,amount", *['1,"a, b",2'] * 20, *lines]) + end)

    def rows():
        found = []
        for batch in (batch for part in plan(path).parts for batch in part.batches(("id", "note", "amount"), 100)):
            broken = batch.broken or pa.nulls(batch.size)
            found += pa.table({**batch.cells, "row": batch.source_row, "broken": broken}).to_pylist()
        return found

    in_one_stream = rows()
    with mock.patch.object(delimited, "_CHUNK", chunk):
        assert rows() == in_one_stream
