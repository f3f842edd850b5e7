import uuid

import pytest

from odlib.locations import Location
from odlib.storage.staging import staging_folder


@pytest.mark.parametrize("in_store", [False, True])
def test_a_task_that_fails_late_leaves_the_file_of_its_rerun(s3, tmp_path, in_store):
    """A worker that was cut off fails on its own, after Dask has given its task to another."""
    s3.mkdir(bucket := uuid.uuid4().hex)
    with staging_folder(Location.from_url(f"s3://{bucket}/out" if in_store else tmp_path), "2026-03-01") as staging:
        with pytest.raises(ConnectionError), staging.writing("part") as cut_off:
            cut_off.write(b"some")
            with staging.writing("part") as rerun:
                rerun.write(b"all rows")
            raise ConnectionError
        assert (staging.folder / "part").read() == b"all rows"
