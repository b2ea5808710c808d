"""An interrupt or a timeout ends a tool of any kind, and leaves the process as it was."""

import asyncio
import contextlib
import functools
import os
import queue
import random
import signal
import sys
import textwrap
import threading
import time
import warnings
from pathlib import Path

import pydantic
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import results_seen, scripted, told
from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import Kernel

pytestmark = pytest.mark.timeout(120)


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


class Patience:
    """True for a while. Loops end with it, so that code that was not stopped fails its test."""

    def __init__(self):
        self._until, self._is_pressed = time.monotonic() + 20, False

    def __bool__(self):
        return time.monotonic() < self._until

    def wait(self):
        """Presses Stop, once, and sleeps."""
        if not self._is_pressed:
            self._is_pressed = True
            threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT]).start()
        time.sleep(max(self._until - time.monotonic(), 0))


def code_that_swallows(chance):
    """Nested blocks around `wait()`. Each `with` and `finally` notes that it began and ended."""
    code = "try:\n    wait()\nexcept:\n    pass\nlog.append('went on')"
    blocks = [
        "while patient:\n{}",
        "for _ in range(1000):\n{}",
        "try:\n{}\nexcept:\n    pass",
        "try:\n{}\nexcept BaseException as error:\n    kept.append(error)",
        "try:\n{}\nexcept BaseException:\n    raise ValueError('other')",
        "with suppress(BaseException):\n{}",
        "with noted():\n{}",
        "log.append('began')\ntry:\n{}\nfinally:\n    log.append('ended')",
        "def inner():\n{}\ninner()",
    ]
    for block in chance.choices(blocks, k=chance.randrange(5)):
        code = block.format(textwrap.indent(code, "    "))
    return f"{code}\nlog.append('went on')"


@pytest.mark.parametrize("seed", range(40))
def test_stop_ends_code_that_swallows_it_and_lets_it_clean_up(namespace, seed):
    @contextlib.contextmanager
    def noted():
        log.append("began")
        try:
            yield
        finally:
            log.append("ended")

    log, code = [], code_that_swallows(random.Random(seed))
    namespace.update(patient=(patient := Patience()), wait=patient.wait, log=log, kept=[])
    namespace.update(noted=noted, suppress=contextlib.suppress)
    tracer, handler = sys.gettrace(), signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        pal.run(scripted(call("python", code=code), tools=["python"]), "Go")
    assert patient, code
    assert sorted(log) == ["began"] * (len(log) // 2) + ["ended"] * (len(log) // 2), code
    assert (sys.gettrace(), signal.getsignal(signal.SIGINT)) == (tracer, handler)


def stubborn(ended):
    patient = Patience()
    try:
        while patient:
            with contextlib.suppress(BaseException):
                while patient:
                    try:
                        time.sleep(0.01)
                    except:  # noqa: E722
                        time.sleep(0.01)
    finally:
        ended.put(bool(patient))


async def stubborn_when_awaited(ended):
    patient = Patience()
    try:
        while patient:
            try:  # noqa: SIM105
                await asyncio.sleep(30)
            except:  # noqa: E722
                pass
    finally:
        ended.put(bool(patient))


async def blocks_its_loop(ended):
    stubborn(ended)


@pytest.mark.parametrize("awaited", [False, True])
@pytest.mark.parametrize(
    ("function", "threaded"),
    [(stubborn, False), (stubborn, True), (stubborn_when_awaited, False), (blocks_its_loop, False)],
)
async def test_a_timeout_ends_a_tool_that_swallows_it(function, threaded, awaited):
    ended = queue.Queue()
    tool = pal.tool(timeout=0.2, threaded=threaded)(functools.partial(function, ended))
    agent = scripted(call(function.__name__), "ok", tools=[tool])
    await pal.arun(agent, "Go") if awaited else pal.run(agent, "Go")
    assert "was stopped after 0.2 seconds" in results_seen(agent)[0].content
    assert await asyncio.to_thread(ended.get, timeout=60)


def test_code_that_sleeps_in_its_handler_is_stopped_too(namespace):
    namespace.update(patient=(patient := Patience()), wait=patient.wait)
    code = "while patient:\n    try:\n        wait()\n    except:\n        wait()"
    with pytest.raises(KeyboardInterrupt):
        pal.run(scripted(call("python", code=code), tools=["python"]), "Go")
    assert patient


def test_a_timeout_keeps_what_was_printed():
    @pal.tool(timeout=0.2)
    def slow():
        print("epoch 1")
        time.sleep(600)

    assert told(call("slow"), slow) == "epoch 1\nError: slow was stopped after 0.2 seconds."


def test_a_blocked_async_tool_holds_up_neither_its_run_nor_the_next():
    release, went_on = threading.Event(), []

    @pal.tool(timeout=0.2)
    async def block():
        release.wait(600)
        went_on.append(True)

    async def quick():
        return "quick"

    try:
        agent = scripted([call("block"), call("quick")], "ok", tools=[block, quick])
        pal.run(agent, "Go")
        assert [result.failed for result in results_seen(agent)] == [True, False]
        assert told(call("quick"), quick) == "quick"
        # The exception that waits for the blocked thread must not hang a debugger or a profiler.
        sys.setprofile(lambda *event: None)
        assert told(call("quick"), quick) == "quick"
    finally:
        sys.setprofile(None)
        release.set()
    time.sleep(0.2)
    assert went_on == []


def test_a_validator_of_the_arguments_cannot_outlast_the_timeout():
    class Slow(pydantic.BaseModel):
        @pydantic.model_validator(mode="after")
        def check(self):
            time.sleep(600)

    @pal.tool(timeout=0.2)
    def take(value: Slow): ...

    assert "was stopped after" in told(call("take", value={}), take)


def test_async_tools_of_blocking_runs_share_one_loop():
    async def loop_id():
        return id(asyncio.get_running_loop())

    assert told(call("loop_id"), loop_id) == told(call("loop_id"), loop_id)


def plain_decorator(function):
    @functools.wraps(function)
    def wrapper(*arguments, **named):
        print("before")
        return function(*arguments, **named)

    return wrapper


@pytest.mark.parametrize("threaded", [False, True])
def test_whatever_awaitable_a_tool_returns_is_awaited(threaded):
    async def inner(n):
        print("inside")
        return n + 1

    @pal.tool(threaded=threaded)
    @plain_decorator
    async def outer(n: int):
        return asyncio.ensure_future(inner(n))

    class Counter:
        async def __call__(self, n: int):
            return n + 1

    assert told(call("outer", n=1), outer) == "before\ninside\n2"
    assert told(call("Counter", n=1), Counter()) == "2"


def test_a_tool_that_awaits_something_cancelled_has_failed_and_the_run_goes_on():
    async def fetch():
        (future := asyncio.Future()).cancel()
        await future

    assert told(call("fetch"), fetch) == "Error: CancelledError"


@pytest.mark.parametrize("first_in", ["plain", "threaded"])
def test_tools_that_overlap_leave_the_warnings_as_they_were(first_in):
    """The one that comes in first leaves first, so each would put back the other's state."""
    entered, overlapped, left = (threading.Event() for _ in range(3))

    def work(is_first):
        is_first or entered.wait(60)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            (entered if is_first else overlapped).set()
            (overlapped if is_first else left).wait(60)
        threading.Timer(0.1, left.set).start()

    def plain():
        work(first_in == "plain")

    @pal.tool(threaded=True)
    def threaded():
        work(first_in == "threaded")

    before = warnings.showwarning, [*warnings.filters]
    pal.run(scripted([call("plain"), call("threaded")], "ok", tools=[plain, threaded]), "Go")
    assert (warnings.showwarning, warnings.filters) == before


SET_UP = """
%load_ext paladin_nb
import asyncio, pathlib, time, paladin_nb as pal

def begun():
    pathlib.Path("begun").touch()

async def nap():
    print("lying down")
    begun()
    time.sleep(600)

async def echo():
    writer.write(b"hello\\n")
    return (await reader.readline()).decode()

agent = pal.Paladin(name="agent", system_prompt="Hi.", tools=["python", nap, echo])
"""
CELLS = {
    "magic": "%%paladin agent\nGo",
    "awaited": "await pal.arun(agent, 'Go')",
    "blocking in a cell that awaits": "await asyncio.sleep(0)\npal.run(agent, 'Go')",
}


class TestInAKernel:
    @pytest.fixture
    def server(self):
        with ChatServer() as server:
            yield server

    @pytest.fixture
    def kernel(self, server, tmp_path):
        settings = {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}
        with Kernel(tmp_path, {"PALADIN_APPROVE": "auto", **settings}) as kernel:
            assert kernel.run(SET_UP + "%paladin replay off").error is None
            yield kernel

    def stop(self, kernel, code):
        Path("begun").unlink(missing_ok=True)
        cell = kernel.run(code, interrupt_when=lambda _: Path("begun").exists(), timeout=60)
        assert cell.error.startswith(("KeyboardInterrupt", "CancelledError")), code
        return cell

    def test_stop_keeps_the_prints_and_tells_stopped_from_not_run(self, kernel, server):
        code = "print('epoch 1')\nwhile True:\n  try:\n    begun(); time.sleep(9)\n  except: pass"
        for cell in [*reversed(CELLS.values())] * 3:
            server.add(Say(calls=[("python", {"code": code}), ("python", {"code": "later = 1"})]))
            assert "epoch 1" in (text := self.stop(kernel, cell).text), cell
            assert "stopped while running" in text
        assert "python · ■ stopped while running" in text
        assert "python · not run" in text
        server.add("ok")
        assert kernel.run("%%paladin agent\nAnd?").error is None
        first, second = (m["content"] for m in server.requests[-1]["messages"][3:5])
        assert first.startswith("epoch 1\nError: This call was stopped while it was running.")
        assert "did not run" in second
        assert not kernel.value("'later' in globals()")

    def test_no_run_waits_for_an_async_tool_that_was_stopped_while_it_blocked(self, kernel, server):
        for cell in CELLS.values():
            server.add(Say(calls=[("nap", {})]))
            assert "lying down" in self.stop(kernel, cell).text
        server.add("ok")
        assert "ok" in kernel.run("%%paladin agent\nAnd?", timeout=60).text

    def test_under_arun_a_tool_uses_a_connection_that_the_kernel_opened(self, kernel, server):
        server.add(Say(calls=[("echo", {})]), lambda body: body["messages"][-1]["content"])
        opened = kernel.run(
            "async def serve(reader, writer):\n"
            "    writer.write((await reader.readline()).upper())\n"
            "listener = await asyncio.start_server(serve, '127.0.0.1', 0)\n"
            "reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())"
        )
        assert opened.error is None
        assert "HELLO" in kernel.run("await pal.arun(agent, 'Go')", timeout=50).text
