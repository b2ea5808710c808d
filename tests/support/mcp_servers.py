"""MCP servers for tests: two of our own, and those that `.ci/install-mcp.sh` installs."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support import programs
from tests.support.records import trace_of

HERE = Path(__file__).parent
TOOLS = HERE.parents[1] / ".tools"
SDK_SERVER = [sys.executable, str(HERE / "mcp_sdk_server.py")]
# These programs listen on every interface, and have no option for it. Given a host, `listen`
# itself would bind too late for the conformance suite, which reads the port at once.
_ON_LOOPBACK = (
    "data:text/javascript,import {Server} from 'node:net'; const bind = Server.prototype._listen2;"
    "Server.prototype._listen2 = function (host, port, family, ...rest) {"
    " return bind.call(this, '127.0.0.1', port, 4, ...rest) }"
)


def installed(path):
    found = TOOLS / path
    return str(found) if found.exists() else programs.missing(f"{path}: run .ci/install-mcp.sh")


def npm_program(package, *node_options):
    script = installed(f"npm/node_modules/@modelcontextprotocol/{package}/dist/index.js")
    return [installed("node/bin/node"), *node_options, script]


def conformance_suite():
    return npm_program("conformance", "--import", _ON_LOOPBACK)


def everything(*arguments):
    return [*npm_program("server-everything", "--import", _ON_LOOPBACK), *arguments]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def reserved_port():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Listening:
    """A server process on a loopback port, which it gets as PORT and in place of "{port}"."""

    def __init__(self, command, path, **env):
        with reserved_port() as self.port:
            self.url = f"http://127.0.0.1:{self.port}{path}"
        self._command = [word.replace("{port}", str(self.port)) for word in command]
        self._env = {"PATH": os.environ["PATH"], "PORT": str(self.port), **env}

    def start(self):
        quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
        self._process = subprocess.Popen(self._command, env=self._env, **quiet)
        eventually(self._is_listening)
        return self

    def stop(self, *_):
        self._process.kill()
        self._process.wait()

    __enter__, __exit__ = start, stop

    def _is_listening(self):
        assert self._process.poll() is None, "The server exited."
        sockets = psutil.Process(self._process.pid).net_connections()
        return any(each.status == psutil.CONN_LISTEN for each in sockets)


class Plain:
    """The server of `mcp_plain_server`, and what it noted."""

    def __init__(self, folder):
        self.diary = Path(folder, "diary.txt")

    def command(self, *faults):
        return [sys.executable, "-S", str(HERE / "mcp_plain_server.py"), str(self.diary), *faults]

    def server(self, *faults, name="plain", **options):
        return pal.McpServer(name, self.command(*faults), **{"trust": True, **options})

    @property
    def lines(self):
        return self.diary.read_text().splitlines() if self.diary.exists() else []

    @property
    def pids(self):
        return [int(line[4:]) for line in self.lines if line.startswith("pid ")]


@pytest.fixture
def plain(tmp_path):
    return Plain(tmp_path)


@pytest.fixture(autouse=True)
def closing_servers(tmp_path_factory, monkeypatch):
    """Import it, and no server or token outlives its test."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    yield
    for name in _known_servers():
        pal.remove_mcp(name)


class Run:
    """An agent's run with scripted steps: what the model was offered, and what the calls gave."""

    def __init__(self, tools, *steps):
        model = ScriptedLlm(*steps, "Done.")
        agent = pal.Paladin(name="caller", system_prompt="Call.", model=model, tools=tools)
        trace = trace_of(ended := pal.run(agent, "Go."))
        self.doubts = ended.doubts
        self.offered = [[tool.name for tool in request.tools] for request in model.requests]
        self.results = [call.result for call in trace.ended_calls]
        self.result = self.results[-1] if self.results else None
        self.notices = [notice.text for notice in trace.notices]


class Person:
    """Sits at a script's keyboard. An answer is text, or a function of all that is shown."""

    def __init__(self, monkeypatch, *answers):
        self.answers, self.shown, self.unseen = [*answers], [], []
        monkeypatch.setattr("builtins.input", self._type)
        monkeypatch.setattr("getpass.getpass", self._type_unseen)

    def _type(self, prompt):
        self.shown.append(prompt)
        answer = self.answers.pop(0)
        return answer(prompt) if callable(answer) else answer

    def _type_unseen(self, prompt):
        self.unseen.append(typed := self._type(prompt))
        return typed


def listed(registry):
    return {each.name: each for each in asyncio.run(registry.list_armaments())}


# From here on, each function is the MCP tests' one way to something private.


def _known_servers():
    from paladin_nb.runtime.api import session

    return session.catalogue.servers.visible()


def state(name):
    """As `%paladin mcp` lists it."""
    return _known_servers()[name].connection.state


def transport_of(name):
    return _known_servers()[name].connection.client.transport.kind


def browsed():
    """By title, the state and the number of tools of each group, once the browser has opened."""
    from paladin_nb.notebook.browser import listing
    from paladin_nb.runtime.threads import wait_for

    wait_for(listing.connect_all())
    return {group.title: (group.state, len(group.tools)) for group in listing.groups()}


def events_of_run(agent, task):
    """The events from which `pal.stream` makes its chunks."""
    from paladin_nb.core.context import RunOptions
    from paladin_nb.runtime import api

    return list(api.start(agent, task, RunOptions(), streaming=True).events())


def shared_form(server):
    """The `origin` that a server's tools get in a registry. The server need not exist."""
    from paladin_nb.adapters.arsenal.mcp.config import origin_of

    return origin_of(server)


def allow_start(monkeypatch, seconds):
    """A server is otherwise given a minute."""
    monkeypatch.setattr("paladin_nb.adapters.arsenal.mcp.client.START_SECONDS", seconds)
