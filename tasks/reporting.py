"""What a run tells Prefect and its owner: log lines, a summary, and a notification if it fails."""

import logging
import re
from collections.abc import Callable, Iterable
from typing import Any

from prefect import Flow
from prefect.artifacts import create_markdown_artifact
from prefect.blocks.abstract import NotificationBlock, NotificationError
from prefect.blocks.core import Block
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler

from odlib.errors import OdlibError
from odlib.passwords import without_password
from odlib.tasks.private_flow import PrivateFlow

log = logging.getLogger(__name__)

_TO_PREFECT = APILogHandler()
_TO_PREFECT.addFilter(lambda _: FlowRunContext.get() is not None)


def reporting_flow[**Parameters, Result](
    name: str,
) -> Callable[[Callable[Parameters, Result]], Flow[Parameters, Result]]:
    """A flow that sends odlib's log lines to Prefect, and its failure to the block that its job names in `notify`."""
    odlib_log = logging.getLogger("odlib")
    odlib_log.addHandler(_TO_PREFECT)
    odlib_log.setLevel(odlib_log.level or logging.INFO)

    def decorate(function: Callable[Parameters, Result]) -> Flow[Parameters, Result]:
        return PrivateFlow(
            function,
            name=f"odlib-{name}",
            persist_result=False,
            on_failure=[_report_failure],
            on_crashed=[_report_failure],
        )

    return decorate


def summarise(command: str, subject: str, lines: Iterable[str]) -> None:
    """Attach a summary to the flow run. Prefect shows the summaries of one command and subject as a history."""
    text = "\n".join(lines)
    # A fence longer than any in the text keeps the user's column names from being read as Markdown.
    most_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, most_backticks + 1)
    title = f"odlib {command} {without_password(subject)[-100:]}"
    key = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
    create_markdown_artifact(f"{fence}text\n{text}\n{fence}", key)


def notification_block(slug: str) -> NotificationBlock:
    import prefect.blocks.notifications  # noqa: F401  (makes the block types known)

    try:
        block: Any = Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except ValueError, KeyError:
        block = None
    if not isinstance(block, NotificationBlock):
        raise OdlibError(f"Prefect has no notification block {slug!r}. `prefect block ls` lists the saved blocks.")
    return block


def notify(block: str | None, subject: str, body: str) -> None:
    """Send a message to the block that a job names in `notify`, if any. A failure is logged, and never raised.

    Many blocks show only the body, so it should repeat what the subject says.
    """
    if not block:
        return
    try:
        sender = notification_block(block)
        with sender.raise_on_failure():  # most blocks would otherwise take a refusal in silence
            sender.notify(without_password(body), without_password(subject), _sync=True)  # type: ignore[call-arg,unused-coroutine]
    except Exception as error:
        log.error("The notification was not sent: %s", _why_unsent(block, error))


def _why_unsent(block: str, error: Exception) -> str:
    """A webhook's address is itself a secret, and the sender's errors quote it. So only the HTTP status is taken."""
    if isinstance(error, OdlibError):
        return str(error)
    said = error.log if isinstance(error, NotificationError) else str(error)
    if status := re.search(r"error[= ]'?([45]\d\d)\b", said):
        return f"{block} got the answer {status[1]}. Check its address."
    return f"{block} raised {type(error).__name__}."


def _report_failure(flow: Any, run: Any, state: Any) -> None:
    """For a run that was killed, the process that started it calls this, with only the stored parameters to go by."""
    options = run.parameters.get("job", run.parameters)  # a scheduled flow has no `job`, but a `job_file`
    target = options.get("job_file") or options.get("out") or options["model"]
    subject = f"{flow.name} {state.type.value.lower()}: {target}"
    cause = without_password(state.message or "").removeprefix("Flow run encountered an exception: ")
    if run.deployment_id:
        log.error("%s. %s", subject, cause)

    slug = _block_in_job_file(options.get("job_file"), flow.name) or options.get("notify")
    body = f"{subject}\n{cause}\nFlow run {run.name}, due at {run.expected_start_time:%Y-%m-%d %H:%M %Z}."
    notify(slug, subject, body)


def _block_in_job_file(job_file: str | None, flow_name: str) -> str | None:
    from odlib.options.job_files import JobFile

    if not job_file:
        return None
    section = "train" if "train" in flow_name else "score"
    try:
        return JobFile.read(job_file).value(section, "notify")
    except OdlibError:
        return None
