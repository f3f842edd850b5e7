"""Keeping a flow that is called from Python off Prefect's temporary server, which any local user can read."""

from typing import Any

from prefect import Flow
from prefect.context import FlowRunContext, TaskRunContext
from prefect.settings import get_current_settings

from odlib.tasks.prefect_server import shared_server


class PrivateFlow(Flow):
    """Where no server is configured, a call of this flow uses odlib's own."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Inside the user's flow or task, a server is in use already, and a subflow must be recorded on the same one.
        inside_a_run = FlowRunContext.get() or TaskRunContext.get()
        if inside_a_run or get_current_settings().api.url:
            return super().__call__(*args, **kwargs)
        with shared_server().in_use():
            return super().__call__(*args, **kwargs)

    def with_options(self, **options: Any) -> PrivateFlow:
        copy: Any = super().with_options(**options)
        copy.__class__ = PrivateFlow  # Prefect makes a plain Flow, whatever the class
        return copy
