"""Headless Chromium, driven over its DevTools pipe."""

import contextlib
import itertools
import json
import os
import subprocess
import tempfile

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --hide-scrollbars "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)


class Browser:
    def __init__(self, process):
        self.process, self.numbers, self.events, self.unread, self.session = process, itertools.count(), [], b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Page.enable")
        self.call("Network.enable")
        # The page's own policy would block what a test is looking for.
        self.call("Page.setBypassCSP", enabled=True)

    def call(self, method, **params):
        message = {"id": (number := next(self.numbers)), "method": method, "params": params, **self.session}
        os.write(self.process.stdin.fileno(), json.dumps(message).encode() + b"\0")
        while (reply := self._next()).get("id") != number:
            pass
        return reply["result"]

    def open(self, path, width):
        """Load a file with every section unfolded, and give the URLs that were asked for."""
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not any(event.get("method") == "Page.loadEventFired" for event in self.events):
            self._next()
        self.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        requests = (event for event in self.events if event.get("method") == "Network.requestWillBeSent")
        return {url for event in requests if not (url := event["params"]["request"]["url"]).startswith("data:")}

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def _next(self):
        while b"\0" not in self.unread:
            more = os.read(self.process.stdout.fileno(), 2**16)
            assert more, "Chromium ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]


@contextlib.contextmanager
def chromium(program):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *flags]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Browser(process)
            finally:
                process.terminate()
