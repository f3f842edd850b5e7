import os

import pytest

from benchmarks.servers import webhook


@pytest.fixture
def prefect_reads(prefect_server):
    """Ask the Prefect server for a list, such as "flow_runs", once all that is queued has been sent."""
    import httpx
    from prefect.logging.handlers import APILogWorker

    def read(what, **body):
        APILogWorker.drain_all()
        auth = tuple(os.environ["PREFECT_API_AUTH_STRING"].split(":"))
        return httpx.post(f"{prefect_server}/{what}/filter", json=body, auth=auth, timeout=60).raise_for_status().json()

    return read


@pytest.fixture
def inbox():
    with webhook() as server:
        yield server
