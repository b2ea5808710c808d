"""A scripted Chat Completions server on loopback.

    with ChatServer(Say(calls=[("python", {"code": "1 + 1"})]), "It is 2.") as server:
        ...  # model="compatible:any", base_url=server.url
    server.requests[0]["messages"]

A step is a `Say`, a `Fail`, a `Raw`, a string (short for `Say(text)`), or a function from the
request's body to one of those. A function given as the only step answers every request.
"""

import json
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.support import chat_format


@dataclass
class Say:
    """A streamed reply.

    `text` is a string, sent `size` characters at a time, or a list of chunks. A call is (name,
    arguments), the arguments being a dict or raw text. `delay` comes before each event.
    `hold` is a `threading.Event` that the reply waits for, after its text and calls and before
    its end. `cut` ends it there instead: "drop" breaks the connection, "end" closes it politely.
    """

    text: str | list[str] = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    size: int = 8
    delay: float = 0.0
    hold: threading.Event | None = None
    cut: str | None = None
    finish: str | None = None  # "length" or "refusal"; by default the reply ends well.
    usage: tuple[int, int] | None = (10, 5)
    cached: int = 0

    def pieces(self, text):
        if isinstance(text, list):
            return text
        text = text if isinstance(text, str) else json.dumps(text)
        return [text[start : start + self.size] for start in range(0, len(text), self.size)]


@dataclass
class Fail:
    """An HTTP error. Status 0 drops the connection with no answer; `body` replaces the JSON."""

    status: int = 500
    message: str = "The server had an error."
    code: str | None = None
    headers: dict = field(default_factory=dict)
    body: str | None = None


@dataclass
class Raw:
    """Exactly these events. A dict is sent as one event, and bytes as they are."""

    events: list


class ChatServer:
    """`requests` and `headers` hold what came in. `hung_up` is set when a client leaves early.

    A request that breaks a rule of `check`, or that no step is left for, gets HTTP 400 and fails
    the test when the `with` block ends.
    """

    path = "/v1/chat/completions"
    base = "/v1"
    wire = chat_format

    def __init__(self, *steps):
        self.requests, self.headers, self.problems = [], [], []
        self.hung_up = threading.Event()
        self.connections = 0
        self.open_sockets = set()
        self.numbers = count(1)
        self._answer_all = steps[0] if len(steps) == 1 and callable(steps[0]) else None
        self._steps = [] if self._answer_all else list(steps)
        self._changed = threading.Condition()
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)
        self.url = f"http://127.0.0.1:{self._http.server_port}{self.base}"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, kind, *_):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self.open_sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        assert kind or not self.problems, self.problems

    def add(self, *steps):
        """Appends steps to the script."""
        self._steps += steps

    def wait_for_requests(self, number, timeout=60):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.requests) >= number, timeout)

    def check(self, body, headers):
        """Raises if the request is one that a provider would refuse."""
        self.wire.check(body)

    def events(self, say, body):
        """The events of a reply up to its end, and those that end it."""
        return self.wire.events(say, body, next(self.numbers))

    def step_for(self, path, body, headers):
        if path != self.path:
            return Fail(404, f"No route for {path}")
        try:
            with self._changed:
                self.requests.append(body)
                self.headers.append(headers)
                self._changed.notify_all()
                assert self._answer_all or self._steps, "the script has no step left"
                step = self._answer_all or self._steps.pop(0)
            self.check(body, headers)
            step = step(body) if callable(step) else step
        except Exception as error:
            self.problems.append(repr(error))
            return Fail(400, repr(error))
        return Say(step) if isinstance(step, str) else step


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # A client may leave at any moment.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 65536  # A write for each event would make the threads fight over the GIL.

    def log_message(self, *_):
        pass

    def handle(self):
        script = self.server.script
        script.connections += 1
        script.open_sockets.add(self.connection)
        try:
            with suppress(OSError):
                super().handle()
        finally:
            script.open_sockets.discard(self.connection)

    def do_POST(self):
        script = self.server.script
        length = int(self.headers["content-length"])
        if len(content := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        body = json.loads(content)
        headers = {name.lower(): value for name, value in self.headers.items()}
        step = script.step_for(self.path, body, headers)
        try:
            if isinstance(step, Fail):
                self._fail(step)
            elif isinstance(step, Raw):
                self._stream(Say(), step.events, [])
            else:
                self._stream(step, *script.events(step, body))
            self.wfile.flush()
        except OSError:
            script.hung_up.set()
            raise

    def _fail(self, step):
        if not step.status:
            self.close_connection = True
            return
        error = {"error": {"message": step.message, "code": step.code}}
        content = (json.dumps(error) if step.body is None else step.body).encode()
        self._start(step.status, {"content-type": "application/json", **step.headers}, len(content))
        self.wfile.write(content)

    def _start(self, status, headers, length=None):
        self.send_response(status)
        size = {"transfer-encoding": "chunked"} if length is None else {"content-length": length}
        for name, value in (headers | size).items():
            self.send_header(name, str(value))
        self.end_headers()

    def _stream(self, say, events, ending):
        self._start(200, {"content-type": "text/event-stream"})
        for event in events:
            if say.delay:
                self.wfile.flush()
                time.sleep(say.delay)
                self._check_client()
            self._send(event)
        if say.hold:
            self.wfile.flush()
        while say.hold and not say.hold.wait(0.05):
            self._check_client()
        if say.cut == "drop":
            self.close_connection = True
            return
        for event in [] if say.cut else ending:
            self._send(event)
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, event):
        if isinstance(event, dict):
            name = f"event: {event['type']}\n" if "type" in event else ""
            event = f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def _check_client(self):
        """A client sends nothing during a reply, so a readable socket is a closed one."""
        self.connection.setblocking(False)
        try:
            self.connection.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            self.connection.setblocking(True)
        else:
            raise ConnectionAbortedError
