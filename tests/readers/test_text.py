import gzip
import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib import OdlibError
from odlib.readers.streams import MAX_LINE

KINDS = {"amount": "number", "count": "number", "town": "category"}
ROWS = [(f"{n:03}", 1000 + n * 1.25, n % 7, ["Köln", "St. Ives", "NA"][n % 3]) for n in range(40)]
HEADER = "id,amount,count,town\n"
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
CLEAN = HEADER + BODY


def lines(separator, amount=str):
    rows = [HEADER.strip().split(","), *([a, amount(b), str(c), d] for a, b, c, d in ROWS)]
    return "".join(separator.join(row) + "\n" for row in rows)


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "clean": CLEAN,
    "tabs": lines("\t"),
    "semicolons": lines(";"),
    "pipes": lines("|"),
    "spaces after commas": lines(", ").replace(", ", ",", 1),
    "decimal commas": lines(";", lambda n: str(n).replace(".", ",")),
    "quoted decimal commas": lines(",", lambda n: f'"{n}"'.replace(".", ",")),
    "grouped thousands": lines(",", lambda n: f'"{n:,.2f}"'),
    "german thousands": lines(";", german),
    "currency": lines(";", lambda n: f"{german(n)} €"),
    "wide digits": lines(",", lambda n: str(n).translate({code: code + 0xFEE0 for code in range(46, 58)})),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "blank spreadsheet rows": HEADER + ",,,\n" + BODY + ",,,\n  \n",
    "title": "Payments\n\n" + CLEAN,
    "title with commas": "Payments, all towns\nExported 2 January, 2027\n" + CLEAN,
    "padded title": "Payments,,,\n,,,\n" + CLEAN,
    "title above semicolons": "Payments, January\n" + lines(";", german),
    "separator hint": "sep=;\n" + lines(";"),
    "header in another case": " ID ,Amount,  COUNT,Town \n" + BODY,
    "quoted header": '"id","amount","count","town"\n' + BODY,
    "quoted header above semicolons": '"id";"amount";"count";"town"\n' + lines(";").partition("\n")[2],
    "separator ends every line": CLEAN.replace("\n", ",\n"),
    "separator ends the rows": HEADER + BODY.replace("\n", ",\n"),
    "separator ends the header": HEADER.replace("\n", ",\n") + BODY,
}


def assert_clean(kept, rejected):
    assert list(kept[["id", *KINDS]].itertuples(index=False, name=None)) == ROWS
    assert kept.row.tolist() == list(range(len(ROWS)))
    assert rejected.empty


@pytest.mark.parametrize("form", FORMS)
def test_reads_as_the_clean_file(form, read, plan, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(FORMS[form].encode())
    assert_clean(*read(path, KINDS, ("id",)))
    unaided = plan(path)
    assert [name.lower() for name in unaided.names()[:4]] == ["id", *KINDS]
    assert unaided.rows == len(ROWS)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.tsv", "T.CSV", "t.txt", "t", "t.jsonl", "t.ndjson.gz"])
def test_reads_by_any_usual_name(name, read, tmp_path):
    objects = "".join(json.dumps(dict(zip(["id", *KINDS], row, strict=True))) + "\n\n" for row in ROWS)
    content = (objects if "json" in name else lines("\t") if "tsv" in name else CLEAN).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert_clean(*read(tmp_path / name, KINDS, ("id",)))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_an_option(encoding, read, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(CLEAN.encode(encoding))
    with pytest.raises(OdlibError, match="--encoding"):
        read(path, KINDS)
    assert_clean(*read(path, KINDS, ("id",), encoding=encoding))


def test_a_comma_that_may_be_either_mark_asks(read, tmp_path):
    (path := tmp_path / "t.csv").write_text("amount;count\n1,234;1\n2,500;2\n")
    with pytest.raises(OdlibError, match=r"'amount'.*'1,234'.*--decimal"):
        read(path, {"amount": "number"})
    assert read(path, {"amount": "number"}, decimal=",")[0].amount.tolist() == [1.234, 2.5]
    assert read(path, {"amount": "number"}, decimal=".")[0].amount.tolist() == [1234, 2500]


def test_options_settle_the_header_and_the_separator(read, tmp_path):
    (path := tmp_path / "t.csv").write_text("x y\namount count\n1 2\n")
    assert read(path, {"count": "number"}, delimiter=" ", header_line=2)[0]["count"].tolist() == [2]


def test_each_ragged_line_and_bad_cell_costs_its_own_row(read, tmp_path):
    bad = ["1,2\n", "900,12x,3,Köln\n", '901,5,3,"two\nlines",extra\n']
    (path := tmp_path / "t.csv").write_text("Title\n" + HEADER + bad[0] + BODY + "\n" + bad[1] + bad[2], "utf-8")
    kept, rejected = read(path, KINDS, ("id",))
    assert kept.row.tolist() == list(range(1, 41))
    assert dict(zip(rejected.row, rejected.reason, strict=True)) == {
        0: "malformed line: 1,2",
        41: "not a number in 'amount': 12x",
        42: 'malformed line: 901,5,3,"two\nlines",extra',
    }


def test_a_large_file_is_split_and_a_late_fault_costs_one_row(read, plan, tmp_path):
    rows = [f'{n},{n}.5,"a line\nbreak in some long quoted text"\n' for n in range(320_000)]
    rows[300_000], rows[250_000], rows[3] = "300000,oops,x\n", "ragged\n", "ragged\n"
    (path := tmp_path / "t.csv").write_text("id,amount,note\n" + "".join(rows))
    assert len(plan(path).parts) > 1
    kept, rejected = read(path, {"amount": "number"})
    assert rejected.row.tolist() == [3, 250_000, 300_000]
    assert len(kept) == 319_997 and (kept.amount == kept.row + 0.5).all()


@pytest.mark.parametrize("line", ['900,1,2,"Köln\n', '900,"1,2,Köln\n'])
def test_an_unclosed_quote_cannot_swallow_rows(line, read, tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN * 1 + BODY * 3 + line + BODY, "utf-8")
    with pytest.raises(OdlibError, match="quote is never closed"):
        read(path, KINDS)


@given(st.lists(st.text('a]},"\n é', max_size=6), max_size=30), st.sampled_from([None, 1]), st.integers(70, 99))
def test_a_json_array_is_read_wherever_its_chunks_end(plan, tmp_path, notes, indent, chunk):
    (path := tmp_path / "t.json").write_text(json.dumps([{"note": note} for note in notes], indent=indent))
    with mock.patch("odlib.readers.json_arrays.MAX_LINE", chunk):
        batches = [batch for part in plan(path).parts for batch in part.batches(("note",), 99)]
    assert [note for batch in batches for note in batch.cells["note"].to_pylist()] == notes


@pytest.mark.parametrize("total", ["Total,40975,,", ",,,", "Grand total:,1,115,x", 'SUM,"40,975.00",,'])
def test_a_row_of_totals_is_no_row(read, tmp_path, total):
    (path := tmp_path / "t.csv").write_text(CLEAN + total + "\n\n")
    assert_clean(*read(path, KINDS, ("id",)))


@pytest.mark.parametrize("last", ["Total,52.5,3,Paris", "999,40975,115,Paris"])
def test_a_row_that_only_resembles_totals_stays(read, tmp_path, last):
    (path := tmp_path / "t.csv").write_text(CLEAN + last)
    assert len(read(path, KINDS)[0]) == len(ROWS) + 1


def test_json_lines_reject_single_rows_and_keep_large_ids(read, tmp_path):
    objects = [
        '{"id": 9223372036854775807, "a/b": 1}',
        '{"id": 2, "a/b": "x"}',
        "{broken",
        '{"a/b": "2.5"}',
        '{"id": 4}',
    ]
    (path := tmp_path / "t.jsonl").write_text("\n".join(objects))
    kept, rejected = read(path, {"a/b": "number"}, ("id",))
    assert kept["a/b"].tolist() == [1, 2.5] and kept.id[0] == "9223372036854775807" and kept.id.isna()[1]
    assert rejected.reason.tolist() == ["not a number in 'a/b': x", "malformed line: {broken", "missing value in 'a/b'"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", b'{\r\n"rows": [{"a": 1}]}', "not JSON Lines"),
        ("t.json", b"[[1, 2]]", "not of objects"),
        ("t.json", b'[{"amount": 1}, {"amount": 2}', "cut short"),
        ("t.json", b'[{"amount": 1},', "cut short"),
        ("t.json", b'[{"amount": 1}]\n[{"amount": 2}]', "more follows"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-30], "damaged"),
        ("t.parquet", b"PAR1 and no more", "damaged"),
        ("t.csv", b"1.5,2.5,3\n" * 9, "no line names its columns"),
        ("t.csv", b"total,kind\n1,cash\n2,amount\n3,cash\n", "no column 'amount'"),
        ("t.avro", b"Obj\x01", "Save it as"),
        ("t.csv", b"amount,Amount,amount\n1,2,3\n", "3 columns named|2 columns named"),
        ("t.csv", b"amount\n" + b"1" * (MAX_LINE + 9), "limit of 8 MB"),
        ("t.csv", (",".join(map(str, range(5001))) + "\n").encode() * 2, "limit is 5,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(name, content, message, read, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(OdlibError, match=message):
        read(tmp_path / name, {"amount": "number"})


def test_a_space_may_stand_for_an_underscore(read, tmp_path):
    (path := tmp_path / "t.csv").write_text("Net Amount,a b,a_b\n1,2,3\n")
    kept, _ = read(path, dict.fromkeys(["net_amount", "a_b", "A B"], "number"))
    assert kept.to_numpy().tolist() == [[0, 1, 3, 2]]


def test_names_may_hold_the_other_separator(read, tmp_path):
    (path := tmp_path / "t.csv").write_text("mass, kg;height, m;age\n" + "70;2;30\n" * 9)
    assert read(path, {"age": "number"})[0].age.tolist() == [30] * 9


@pytest.mark.parametrize("content", ["", "\n\n", "a,b", "a,b\n\n\n", "a,b\n,\n"])
def test_a_file_without_rows(content, plan, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    assert plan(tmp_path).rows == 0


@pytest.mark.parametrize("between", [0, 1, 30])
def test_a_stray_quote_that_a_later_one_closes_cannot_swallow_rows(between, read, tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN + '900,1,2,"big\n' + "901,1,2,x\n" * between + '902,1,2,"x"\n' + BODY)
    with pytest.raises(OdlibError, match="quote is never closed"):
        read(path, KINDS)


def test_an_address_of_several_lines_is_one_cell(read, tmp_path):
    (path := tmp_path / "t.csv").write_text("amount,town\n" + '1,"Flat 2, Rose House\n4, High St\nLeeds, UK"\n' * 9)
    assert len(read(path, {"amount": "number"})[0]) == 9
