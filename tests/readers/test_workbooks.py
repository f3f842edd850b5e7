import datetime
import subprocess
import zipfile

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from odlib import OdlibError

KINDS = {"amount": "number", "paid": "timestamp", "town": "category", "card": "boolean"}
HEADER = ["id", *KINDS]
START = datetime.datetime(2027, 1, 2)
ROWS = [
    [f"{n:03}", 1000 + n * 1.125, START + datetime.timedelta(hours=6 * n), ["Köln", "NA"][n % 2], n % 3 == 0]
    for n in range(20)
]
TABLE = [HEADER, *ROWS]


def save(path, sheets, prepare=lambda workbook: None, **settings):
    settings |= {"default_date_format": "dd/mm/yyyy hh:mm", "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(path, settings) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        prepare(workbook)
    return path


def assert_clean(kept, rejected):
    expected = [[id_, amount, pd.Timestamp(paid).timestamp(), town, card] for id_, amount, paid, town, card in ROWS]
    assert kept[HEADER].to_numpy().tolist() == expected
    assert kept.row.tolist() == list(range(len(ROWS))) and rejected.empty


FORMS = {
    "clean": {"Data": TABLE},
    "title": {"Data": [["Payments"], ["Exported", START], [], *TABLE]},
    "offset": {"Data": [[], [], *([None, None, *row] for row in TABLE)]},
    "blank rows": {"Data": [HEADER, [], *ROWS[:5], [" "], *ROWS[5:]]},
    "a note beside the table": {"Data": [HEADER, [*ROWS[0], None, "checked"], *ROWS[1:]]},
    "totals": {"Data": [*TABLE, [], ["Total", sum(row[1] for row in ROWS)]]},
    "notes first": {"Read me": [["Payments"], ["of January"]], "Data": TABLE, "Empty": []},
    "numbers as German text": {"Data": [HEADER, *([a, str(b).replace(".", ","), *c] for a, b, *c in ROWS)]},
    "some as German text": {"Data": [HEADER, ["000", "1.000,00", *ROWS[0][2:]], *ROWS[1:]]},
}


@pytest.mark.parametrize("form", FORMS)
def test_reads_as_the_clean_table(read, plan, tmp_path, form):
    path = save(tmp_path / "t.xlsx", FORMS[form])
    assert_clean(*read(path, KINDS, ("id",)))
    unaided = plan(path)
    assert unaided.names()[:5] == tuple(HEADER) and unaided.rows == len(ROWS)


def test_dates_that_count_from_1904(read, tmp_path):
    assert_clean(*read(save(tmp_path / "t.xlsx", FORMS["clean"], date_1904=True), KINDS, ("id",)))


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_workbook_that_libreoffice_saved(read, tmp_path, tmp_path_factory, suffix):
    def add_title_and_formula(workbook):
        sheet = workbook.get_worksheet_by_name("Data")
        sheet.merge_range("A1:E1", "Payments")
        sheet.write_formula("B5", "=500*2", value=1000)

    source = save(tmp_path / "t.xlsx", FORMS["title"] | {"Notes": [["none"]]}, add_title_and_formula)
    profile = f"-env:UserInstallation={(tmp_path_factory.getbasetemp() / 'libreoffice').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", suffix, "--outdir", tmp_path / "saved", source]
    subprocess.run(command, check=True, capture_output=True)
    assert_clean(*read(tmp_path / "saved", KINDS, ("id",)))


def test_which_sheet_is_read(plan, tmp_path):
    towns = [["town", "size"], ["Köln", 1]]
    path = save(tmp_path / "t.xlsx", {"Towns": towns, "2027": TABLE})
    assert plan(path, KINDS).rows == len(ROWS)
    assert plan(path, sheet="towns").rows == 1
    with pytest.raises(OdlibError, match=r"'Towns', '2027' may each be the table. Name one with --sheet"):
        plan(path)
    with pytest.raises(OdlibError, match=r"no sheet 'Town'. Did you mean 'Towns'"):
        plan(path, sheet="Town")
    with pytest.raises(OdlibError, match="'Jan', 'Feb' may each be"):
        plan(save(path, {"Jan": TABLE, "Towns": towns, "Feb": TABLE}), KINDS)
    assert plan(save(path, {"Data": TABLE, "Old": TABLE[:3]}, lambda book: book.worksheets()[1].hide())).rows == 20
    assert plan(save(path, {"Empty": []})).rows == plan(save(path, {"Header": [HEADER]})).rows == 0


def test_errors_and_merged_cells(read, tmp_path):
    def prepare(workbook):
        sheet = workbook.worksheets()[0]
        sheet.write_formula("A3", "=1/0", value="#DIV/0!")
        sheet.merge_range("B4:B5", "Bonn")

    rows = [["amount", "town"], [1, "Köln"], [None, "Köln"], [3], [4], [5]]
    kept, rejected = read(save(tmp_path / "t.xlsx", {"Data": rows}, prepare), {"amount": "number", "town": "category"})
    assert kept.town.tolist() == ["Köln", "Bonn", "Bonn"]
    assert rejected.reason.tolist() == ["not a number in 'amount': #DIV/0!", "missing value in 'town'"]


def test_a_sheet_without_a_header(read, plan, tmp_path):
    path = save(tmp_path / "t.xlsx", {"Data": ROWS})
    with pytest.raises(OdlibError, match="--column-names"):
        plan(path)
    assert_clean(*read(path, KINDS, ("id",), column_names=HEADER))


def test_workbooks_in_a_folder_and_in_a_zip(plan, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in "a.xlsx", "b.XLSX":
        save(folder / name, FORMS["clean"])
    (folder / "~$a.xlsx").write_bytes(b"\x03Ann")
    (folder / "notes.txt").write_text("Both months\n")
    (folder / "c.xls").write_text("\t".join(HEADER) + "\n7\t1\t2027-01-02\tBonn\tTRUE\n")  # as web pages export
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, file.name)
    assert plan(folder).rows == plan(tmp_path / "in.zip").rows == 41


def test_what_cannot_be_read_is_named(plan, tmp_path):
    path = save(tmp_path / "t.xlsx", FORMS["clean"], lambda book: book.worksheets()[0].write("XFD1048576", 1))
    with pytest.raises(OdlibError, match="over 100 million cells"):
        plan(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(OdlibError, match="damaged"):
        plan(path)
    path.write_text("<html><table><tr><td>1</td></tr></table></html>")
    with pytest.raises(OdlibError, match="HTML"):
        plan(path)


@given(
    numbers=st.lists(st.floats(-1e30, 1e30).map(lambda x: float(f"{x:.15g}")), min_size=1, max_size=5),
    word=st.text('ab,;"\n é', min_size=1).map(lambda text: f"x{text}x"),
)
def test_cells_come_back_as_they_were_written(read, tmp_path, numbers, word):
    path = save(tmp_path / "t.xlsx", {"Data": [["n", "word"], *([number, word] for number in numbers)]})
    kept, _ = read(path, {"n": "number", "word": "category"})
    assert kept.n.tolist() == numbers and set(kept.word) == {word}
