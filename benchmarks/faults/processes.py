"""Commands that start their own Prefect server: signals, the schedule, and a first start."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator

from prefect.settings import get_current_settings, temporary_settings

from benchmarks.faults.bench import NIGHTS, Bench, Row, found_night, published
from benchmarks.servers import HOST, alive, family, free_port, running, until, webhook


def without_server(**settings: object) -> dict:
    """How to start a command that has no Prefect server configured."""
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    environment |= {name: str(value) for name, value in settings.items()}
    return {"env": environment, "stderr": subprocess.PIPE, "start_new_session": True}


def all_end(started: list) -> str:
    began = time.monotonic()
    until(lambda: not alive(started), 60)
    return f"all {len(started)} processes ended within {time.monotonic() - began:.1f} s"


def signals(bench: Bench) -> Iterator[Row]:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on its deafness to it
    faults = {
        "Ctrl-C": (os.killpg, signal.SIGINT, 130),
        "SIGTERM to the driver": (os.kill, signal.SIGTERM, 143),
        "SIGKILL of the driver": (os.kill, signal.SIGKILL, -9),
    }
    for name, (send, number, status) in faults.items():
        out = bench.folder / number.name
        with running("odlib", *bench.arguments("long", out), "--workers", 2, **without_server()) as run:
            until(lambda: any(out.glob("_odlib/*/*/scores")), pause=0.02)  # noqa: B023
            started = family(run.pid)
            send(run.pid, number)
            ended = all_end(started)
            said = run.stderr.read()
            assert run.wait() == status and "Traceback" not in said, (run.returncode, said)
            assert not published(out) and (number == signal.SIGKILL or not out.exists())
        yield f"{name}, with two worker processes", ended


def schedule(bench: Bench) -> Iterator[Row]:
    """Each run waits for input that never comes, so it is there to be killed."""
    job = 'data: "{date}.csv"\nmodel: model\nout: out\nwait_for_input: 1h\ncron: "* * * * * */15"\ntimezone: UTC\n'
    path = bench.folder / "job.yaml"
    path.write_text(job)
    port = free_port()
    command = "odlib", "schedule", path, "--port", port
    with webhook() as inbox, running(*command, **without_server(PREFECT_RUNNER_POLL_FREQUENCY=1)) as run:

        def next_run() -> None:
            assert any("Waiting up to" in line for line in run.stderr)

        next_run()
        password = (get_current_settings().home / f"odlib-password-{port}").read_text().strip()
        with temporary_settings({"api.url": f"http://{HOST}:{port}/api", "api.auth_string": password}):
            path.write_text(f"{job}notify: {inbox.save_block()}")
        (child,) = (each for each in family(run.pid) if "spawn_main" in " ".join(each.cmdline()))
        child.kill()
        until(lambda: any("odlib-nightly crashed" in each for each in inbox.messages))
        next_run()
        yield "SIGKILL of a scheduled run", f"{len(inbox.messages)} notification; the next slot ran"
        started = family(run.pid)
        run.kill()
        yield "SIGKILL of `odlib schedule` during a run", all_end(started)

    # A service manager signals every process of the service at once, Prefect's server too.
    stops = {"Ctrl-C": (signal.SIGINT, 130), "SIGTERM to all its processes": (signal.SIGTERM, 0)}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    path.write_text(job)
    for name, (number, status) in stops.items():
        with running(*command, **without_server(PREFECT_RUNNER_POLL_FREQUENCY=1)) as run:
            assert any("Catching up" in line for line in run.stderr)
            next_run()
            started = family(run.pid)
            for each in started:
                if number == signal.SIGTERM or os.getpgid(each.pid) == run.pid:
                    each.send_signal(number)
            ended = all_end(started)
            said = run.stderr.read()
            assert run.wait() == status and "Traceback" not in said, (run.returncode, said)
        yield f"`odlib schedule`, started again, then {name}", f"it repeated the night; {ended}"


def fresh_machine(bench: Bench) -> Iterator[Row]:
    """Neither Prefect's database nor the compiled kernels are there yet."""
    how = without_server(PREFECT_HOME=bench.folder / "home", NUMBA_CACHE_DIR=bench.folder / "kernels")
    with contextlib.ExitStack() as stack:
        outs = {night: bench.folder / f"fresh-{night}" for night in NIGHTS}
        runs = [stack.enter_context(running("odlib", *bench.arguments(*each), **how)) for each in outs.items()]
        for run, (night, out) in zip(runs, outs.items(), strict=True):
            said = run.stderr.read()
            assert run.wait() == 0 and found_night(out, {}, night) == "new" and "Traceback" not in said, said
    yield "two jobs at once, on an empty PREFECT_HOME and kernel cache", "both published"
