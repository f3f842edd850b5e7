"""The one place that calls Great Expectations (GX). Importing it takes seconds, so it is imported late."""

import os
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

os.environ["GX_ANALYTICS_ENABLED"] = "false"
# GX tries to import Spark Connect. Without gRPC that fails anyway, but under `python -c` it does so by exiting with 0.
if find_spec("grpc") is None:
    sys.modules.setdefault("pyspark.sql.connect", None)  # type: ignore[arg-type]

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.execution_engine import pandas_execution_engine
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import list_registered_expectation_implementations

from odlib.errors import OdlibError

_AT_ONCE = 64  # GX's time grows with the square of a suite's length
_EVERY_ROW = {"result_format": "COMPLETE", "partial_unexpected_count": 0, "return_unexpected_index_query": False}
_lock = threading.Lock()  # GX gives wrong results when threads share it


def expectation_types() -> list[str]:
    return list_registered_expectation_implementations()


def expectation(config: dict[str, Any]) -> Any:
    """The GX object for one entry of a suite's JSON. Unlike GX's own loader, this never drops a faulty one."""
    try:
        known = {key: config[key] for key in ("type", "kwargs", "severity") if config.get(key) is not None}
        return ExpectationConfiguration(**known).to_domain_obj()
    except (gx.exceptions.GreatExpectationsError, ValueError, TypeError) as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise OdlibError(f"Great Expectations does not accept {config['type']}: {cause}") from None


def suite_json(name: str, configs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A suite as GX writes it."""
    with _lock, _batch_definition():
        return _suite(name, configs).to_json_dict()


def _suite(name: str, configs: Sequence[dict[str, Any]]) -> Any:
    suite = gx.ExpectationSuite(name)
    suite.expectations = [expectation(config) for config in configs]  # adding them would drop any that repeat
    return suite


def validate(
    frame: pd.DataFrame, configs: Sequence[dict[str, Any]], names: Sequence[str], list_rows: bool = False
) -> list[Any]:
    """GX's result for each expectation, in order. `names` are the expectations' names, for messages."""
    results = []
    with _lock, _batch_definition() as definition, warnings.catch_warnings(action="ignore"):
        batch = definition.get_batch({"dataframe": frame})
        for first in range(0, len(configs), _AT_ONCE):
            suite = _suite("odlib", configs[first : first + _AT_ONCE])
            for number, each in enumerate(suite.expectations, first):
                each.meta = {"number": number}
            results += batch.validate(suite, result_format=_EVERY_ROW if list_rows else "BASIC").results
    results.sort(key=lambda result: result.expectation_config.meta["number"])
    for name, result in zip(names, results, strict=True):
        _raise_if_it_could_not_run(name, result)
    return results


def failing_rows(result: Any) -> list[int]:
    """The index labels of the rows that fail, from a result that was made with `list_rows`."""
    return result.result.get("unexpected_index_list") or []


def _raise_if_it_could_not_run(name: str, result: Any) -> None:
    """GX catches exceptions, and reports either one for the expectation or one for each of its metrics."""
    info = result.exception_info or {}
    reports = [info] if "raised_exception" in info else info.values()
    for report in reports:
        if report["raised_exception"]:
            raise OdlibError(f"{name} cannot be run: {report['exception_message']}")


@cache
def _context() -> tuple[Any, Any]:
    stores = InMemoryStoreBackendDefaults(init_temp_docs_sites=False)
    config = DataContextConfig(store_backend_defaults=stores, progress_bars=ProgressBarsConfig(globally=False))
    context = gx.get_context(project_config=config, mode="ephemeral")
    asset = context.data_sources.add_pandas("odlib").add_dataframe_asset("rows")
    return context, asset.add_batch_definition_whole_dataframe("batch")


@contextmanager
def _batch_definition() -> Iterator[Any]:
    """Our own context, in place of any that the user's program has, and with no fingerprint of each frame."""
    manager = gx.data_context.data_context.context_factory.project_manager
    their_context = manager._ProjectManager__project
    their_threshold = pandas_execution_engine.HASH_THRESHOLD
    context, definition = _context()
    manager.set_project(context)
    pandas_execution_engine.HASH_THRESHOLD = 0
    try:
        yield definition
    finally:
        manager.set_project(their_context)
        pandas_execution_engine.HASH_THRESHOLD = their_threshold
