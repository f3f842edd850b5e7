"""A proxy before the S3 server, which counts what is downloaded and fails when it is told to."""

import contextlib
import http.client
import http.server
import threading
from collections import Counter
from urllib.parse import unquote, urlsplit

UNAVAILABLE = b"<Error><Code>ServiceUnavailable</Code><Message>Please try again.</Message></Error>"


class Proxy(http.server.ThreadingHTTPServer):
    def __init__(self, store):
        super().__init__(("127.0.0.1", 0), Handler)
        self.store = urlsplit(store).netloc
        self.downloaded = Counter()  # bytes, by path
        self.requests = 0
        self.fault = lambda number, method, path: None  # or "503", or "cut"
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy = self.server
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with proxy.lock:
            fault = proxy.fault(proxy.requests, self.command, unquote(self.path))
            proxy.requests += 1
        if fault == "503":
            status, headers, body = 503, [("Content-Length", len(UNAVAILABLE))], UNAVAILABLE
        else:
            with contextlib.closing(http.client.HTTPConnection(proxy.store)) as store:
                store.request(self.command, self.path, sent, {k: v for k, v in self.headers.items() if k != "Expect"})
                answer = store.getresponse()
                status, headers, body = answer.status, answer.getheaders(), answer.read()
            with proxy.lock:
                proxy.downloaded[unquote(self.path)] += len(body)
        if fault == "cut":
            self.close_connection = True
            body = body[: len(body) // 2]
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
