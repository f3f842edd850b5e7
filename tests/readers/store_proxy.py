"""Sending a test's S3 requests through the proxy."""

import contextlib
import os

import fsspec
import pytest

from benchmarks.store_proxy import Proxy


@contextlib.contextmanager
def proxied():
    """Clients that are made in this block go through the proxy, and make no tries of their own."""
    with Proxy(os.environ["AWS_ENDPOINT_URL"]) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", proxy.url)
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        patch.setattr("odlib.retries.PATIENCE", 0.2)
        clients = fsspec.get_filesystem_class("s3")
        clients.clear_instance_cache()
        try:
            yield proxy
        finally:
            clients.clear_instance_cache()
