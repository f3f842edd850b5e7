import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

# Before Prefect's first import: no telemetry, and none of the developer's own servers or history.
_HOME = tempfile.TemporaryDirectory(prefix="odlib-prefect-")
os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false", PREFECT_HOME=_HOME.name)
os.environ.update(AWS_EC2_METADATA_DISABLED="true", PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL")
for _name in "PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_SERVER_API_AUTH_STRING":
    os.environ.pop(_name, None)

import fsspec  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

import odlib.validation.engine  # noqa: E402, F401  (before any test imports Great Expectations itself)
from benchmarks import servers  # noqa: E402

settings.register_profile(
    "quick", max_examples=30, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def prefect_server():
    """The URL of a real Prefect server, which flows in this process and in its children use.

    Its password is in PREFECT_API_AUTH_STRING.
    """
    from prefect.settings import get_current_settings

    from odlib.cli.server import prefect_api

    with prefect_api() as wait, pytest.MonkeyPatch.context() as patch:
        wait()
        patch.setenv("PREFECT_API_URL", url := get_current_settings().api.url)
        yield url


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(prefect_server, capsys):
    """Run the command line in this process, and check its exit status."""
    from odlib.cli.main import run

    def call(*arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(run([str(argument) for argument in arguments]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return call


@pytest.fixture(scope="session")
def public():
    """The path of a public table, such as "paper/page_blocks.parquet". Skips the test where it is absent."""
    folder = Path(os.environ.get("ODLIB_DATA", Path(__file__).parents[2] / "shared/data"))

    def path(name):
        if not (folder / name).exists():
            pytest.skip(f"needs {name} under ODLIB_DATA")
        return folder / name

    return path


@pytest.fixture(scope="session")
def payments():
    """Make a table with an id, three numbers, a category and a label. About 5% of its rows are "fraud"."""

    def make(rows=600, seed=0):
        random = np.random.default_rng(seed)
        fraud = random.random(rows) < 0.05
        return pd.DataFrame(
            {
                "id": 2**62 + np.arange(rows),
                "amount": (random.lognormal(3, 0.4, rows) * np.where(fraud, 6, 1)).round(2),
                "age": random.integers(18, 80, rows),
                "distance": (random.normal(10, 2, rows) + 8 * fraud).round(3),
                "shop": random.choice(["food", "fuel", "books"], rows),
                "label": np.where(fraud, "fraud", "ok"),
            }
        )

    return make


@pytest.fixture(scope="session")
def card_payments():
    """Make days of payments from 2026-01-01 on. A fraud is large for its card, or is on a terminal that was broken."""

    def make(days=40, rows_a_day=150, seed=0):
        random = np.random.default_rng(seed)
        rows = days * rows_a_day
        seconds = np.sort(random.integers(0, days * 86_400, rows))
        card = random.integers(200, size=rows)
        terminal = random.integers(60, size=rows)
        broken_from = random.uniform(-10, 400, 60) * 86_400
        is_broken = (seconds >= broken_from[terminal]) & (seconds < broken_from[terminal] + 20 * 86_400)
        is_stolen = random.random(rows) < 0.02
        usual = random.lognormal(3, 1.5, 200)[card]
        return pd.DataFrame(
            {
                "id": np.arange(rows),
                "paid_at": pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s"),
                "card": [f"c{number}" for number in card],
                "terminal": terminal,
                "amount": (usual * random.lognormal(0, 0.2, rows) * np.where(is_stolen, 5, 1)).round(2),
                "fraud": (is_stolen | is_broken).astype(int),
            }
        )

    return make


@pytest.fixture(scope="session")
def model(payments):
    """The default model of `payments()`."""
    import odlib

    return odlib.fit(payments(), label="label", ids=["id"])


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    """That model, saved. Tests that change a model's folder copy it first."""
    model.save(folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture(scope="module")
def s3():
    with servers.object_store() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        patch.delenv("AWS_PROFILE", raising=False)
        store = fsspec.filesystem("s3")
        yield store
        store.clear_instance_cache()
