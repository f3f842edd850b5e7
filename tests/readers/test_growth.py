"""Inputs below the stated limits whose cost could grow with something other than their size."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv

from odlib import OdlibError
from odlib.readers import json_lines
from odlib.tables.long_text import shortened

VALUES = st.sampled_from([None, 1, 2.5, "", "1,5", "é", True, [1], {"a": None}])
LINES = st.dictionaries(st.sampled_from(["a", "b", "a/b", "~", "x.y", "*", '"', ""]), VALUES).map(json.dumps)


@given(st.lists(LINES | st.sampled_from(["{broken", '{"a": 1, "a": 2}', "7"]), max_size=20))
def test_sparse_json_lines_are_read_as_dense_ones(plan, tmp_path, lines):
    (tmp_path / "t.jsonl").write_text("\n".join(['{"a": 0}', *lines]))

    def read():
        table = plan(tmp_path, partition_rows=7)
        rows = []
        for batch in (each for part in table.parts for each in part.batches(table.names(), 3)):
            broken = pa.nulls(batch.size) if batch.broken is None else batch.broken
            rows += pa.table({**batch.cells, "broken": broken, "row": batch.source_row}).to_pylist()
        return rows, table.segments[0].schema

    dense = read()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_lines, "_SPARSE", 0)
        patch.setattr(json_lines, "_FEW_CELLS", 0)
        assert read() == dense


def write_keys(path, keys, rows):
    path.write_text("".join(json.dumps({"x": n, f"key{n % keys}": n}) + "\n" for n in range(rows)))
    return path


def test_thousands_of_keys_take_the_room_of_their_cells(plan, tmp_path):
    table = plan(write_keys(tmp_path / "t.jsonl", 4000, 40_000))
    assert len(table.names()) == 4001
    assert sum(len(segment.file.read()) for segment in table.segments) < 5 * (tmp_path / "t.jsonl").stat().st_size
    cells = [batch.cells["key7"] for part in table.parts for batch in part.batches(("key7",), 1000)]
    assert pa.concat_arrays(cells).drop_null().to_pylist() == [str(n) for n in range(7, 40_000, 4000)]


def test_too_many_keys_are_refused_before_any_cell_is_read(plan, tmp_path):
    with pytest.raises(OdlibError, match="50,001 columns, and the limit is 5,000"):
        plan(write_keys(tmp_path / "t.jsonl", 50_000, 50_000))


@pytest.mark.parametrize("form", ["csv", "parquet", "repeating"])
def test_a_batch_of_long_texts_has_few_rows(plan, tmp_path, form):
    texts = [f"{n % 9 if form == 'repeating' else n:05}" + "word " * 4000 for n in range(3000)]
    table = pa.table({"id": np.arange(3000), "note": texts})
    (csv.write_csv if form == "csv" else pq.write_table)(table, tmp_path / "t")
    batches = [batch for part in plan(tmp_path, workers=1).parts for batch in part.batches(("id", "note"), 100_000)]
    assert pa.chunked_array(batch.cells["note"] for batch in batches) == table["note"]
    assert max(batch.cells["note"].nbytes for batch in batches) < 20e6


@given(st.lists(st.none() | st.builds(str.__mul__, st.text("aé€😀 ", max_size=3), st.sampled_from([1, 133, 500]))))
def test_shortened_texts_are_equal_where_the_texts_are(texts):
    short = shortened(pa.array(texts, pa.string()))
    short.validate(full=True)
    pairs = {
        (text and text.strip(), cell and cell.strip()) for text, cell in zip(texts, short.to_pylist(), strict=True)
    }
    assert len(pairs) == len(dict(pairs)) == len({cell for _, cell in pairs})
    assert all(len(cell.encode()) <= 408 for _, cell in pairs if cell)
