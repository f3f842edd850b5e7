"""A store's fault is never taken for a file that is absent or damaged, and a lake's other nights for a change."""

import datetime
import uuid

import pytest
from deltalake import write_deltalake

from odlib.errors import Unavailable
from odlib.locations import Location
from odlib.model.persistence import PreviousVersion
from odlib.options import ScoreJob
from odlib.readers.inputs import find_input
from odlib.scoring.fingerprint import fingerprint
from odlib.validation.rules import read_suite
from tests.readers.lake_rows import sample
from tests.readers.store_proxy import proxied


def test_what_may_be_absent_is_not_passed_over_when_the_store_fails(s3, model):
    s3.mkdir(bucket := uuid.uuid4().hex)
    version = model.save(folder := f"s3://{bucket}/model")
    with proxied() as proxy:
        proxy.fault = lambda number, method, path: path.endswith(".json") and "503"
        with pytest.raises(Unavailable):
            PreviousVersion.read(Location.from_url(folder))
        with pytest.raises(Unavailable):
            read_suite(f"{folder}/{version}/suite.json")


def test_a_night_of_a_lake_table_is_unchanged_by_other_nights(tmp_path):
    job = ScoreJob(data=f"{tmp_path}/day={{date}}", model="model", out="out")
    prints = []
    for ids in range(4, 7), range(8, 12), [7]:
        write_deltalake(tmp_path, sample(ids), mode="append")
        prints.append(fingerprint(find_input(job, datetime.date(2027, 1, 2))))
    assert prints[0] == prints[1] != prints[2]
