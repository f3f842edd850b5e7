import datetime

import pandas as pd
import pyarrow as pa
import pytest

from odlib.locations import Location
from odlib.options import ReadOptions
from odlib.readers.files import list_files
from odlib.readers.partitions import Plan
from odlib.readers.planning import open_files
from odlib.tables.cells import Levels, as_text
from odlib.tables.schema import Column, Schema
from odlib.validation.screening import screen


@pytest.fixture
def plan(tmp_path_factory):
    def make(data, expected=(), workers=2, partition_rows=None, timezone="UTC", spool=None, **options):
        files = list(enumerate(list_files(str(data), datetime.date(2027, 1, 2), timezone=timezone)))
        spool = spool or Location.from_url(tmp_path_factory.mktemp("spool"))
        return Plan.from_segments(open_files(files, spool, ReadOptions(**options), expected), workers, partition_rows)

    return make


@pytest.fixture
def rows(plan):
    """A table's cells as they are read, in the order of its `id` column, each row with its `source_row`."""

    def call(data, **options):
        table = plan(data, **options)
        names = table.names()
        found = []
        for batch in (each for part in table.parts for each in part.batches(names, 7)):
            found += pa.table({**batch.cells, "source_row": batch.source_row}).to_pylist()
        assert len(found) == table.rows
        return sorted(found, key=lambda row: row["id"])

    return call


@pytest.fixture
def read(plan):
    """The kept and the rejected rows of a table, as scoring would see them with columns of these kinds."""

    def call(data, kinds, ids=(), **options):
        schema = Schema(tuple(Column(name, kind) for name, kind in kinds.items()), (), {}, ids, None, "auto")
        table = plan(data, schema.names, **options)
        table.require((*schema.names, *ids))
        kept, rejected = [], []
        for screened in (each for part in table.parts for each in screen(part, schema, (), *ids)):
            batch, mask = screened.batch, screened.rejections.mask
            keys = pd.DataFrame({"row": batch.source_row} | {n: as_text(batch.cells[n]).to_pandas() for n in ids})
            values = {n: v.text().to_pylist() if isinstance(v, Levels) else v for n, v in screened.rows.values.items()}
            kept.append(keys[~mask].assign(**values))
            rejected.append(keys.assign(reason=screened.rejections.reason_column().to_pandas())[mask])
        return pd.concat(kept, ignore_index=True), pd.concat(rejected, ignore_index=True)

    return call
