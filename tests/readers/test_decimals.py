import pytest

from odlib.readers.partitions import Plan, with_changed_marks


def first_batch(table):
    return next(table.parts[0].batches(("amount", "other"), 1000))


def write(folder, other, amounts=("3.982",) * 100):
    (folder / "t.csv").write_text("amount;other\n" + "".join(f"{amount};{other}\n" for amount in amounts))
    return folder


@pytest.mark.parametrize("other", ["04.03.2026", "04.03", "10:15:07.25", "10.0.0.1", "v1.2", "1,2,3", "No. 4,5 St"])
def test_what_is_no_number_does_not_set_the_mark(plan, tmp_path, other):
    assert first_batch(plan(write(tmp_path, other))).decimal_mark("amount") is None


@pytest.mark.parametrize(("other", "mark", "trained"), [("52.5", ".", ","), ("1.200,50 €", ",", ".")])
def test_another_column_gives_only_a_guess(plan, tmp_path, other, mark, trained):
    batch = first_batch(plan(write(tmp_path, other)))
    assert batch.decimal_mark("amount") == mark
    assert batch.decimal_mark("amount", trained) == trained
    assert batch.decimal_mark("other", trained) == mark
    assert first_batch(plan(tmp_path, decimal=mark)).decimal_mark("amount", trained) == mark


@pytest.mark.parametrize(("proofs", "mark"), [(1, ","), (20, ".")])
def test_one_odd_cell_proves_nothing(plan, tmp_path, proofs, mark):
    write(tmp_path, "x", ["12.5"] * proofs + ["3.982"] * 100)
    assert first_batch(plan(tmp_path)).decimal_mark("amount", trained=",") == mark


@pytest.mark.parametrize(("trained", "mark"), [({"amount": ",", "other": ","}, "."), ({"amount": ","}, ",")])
def test_an_export_that_changed_its_mark_is_followed(plan, tmp_path, trained, mark):
    segments = [with_changed_marks(segment, trained) for segment in plan(write(tmp_path, "52.5")).segments]
    assert first_batch(Plan.from_segments(segments, 1)).decimal_mark("amount", trained=",") == mark


def test_a_json_number_has_a_point_and_a_string_may_not(plan, tmp_path):
    (tmp_path / "t.jsonl").write_text('{"amount": 3.982, "other": "3.982"}\n')
    for batch in first_batch(plan(tmp_path)), first_batch(plan(tmp_path, decimal=",")):
        assert batch.decimal_mark("amount", trained=",") == "."
        assert batch.decimal_mark("other", trained=",") == ","
