import asyncio
import datetime
import enum
import functools
import sqlite3
import subprocess
import sys
import threading
import time
from typing import Annotated

import numpy as np
import pandas as pd
import pydantic
import pytest
from pydantic import Field

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import results_seen, scripted, told


def test_the_schema_comes_from_the_signature_and_the_docstring():
    def tide(port: str, hours: int = 6) -> float:
        """The height of the tide.

        Args:
            port: The harbour's name.
        """

    agent = scripted("ok", tools=[tide])
    pal.run(agent, "Go")
    [tool] = agent.model.requests[0].tools
    assert (tool.name, tool.description, tool.required_params) == (
        "tide",
        "The height of the tide.",
        ["port"],
    )
    assert tool.parameters["properties"] == {
        "port": {"type": "string", "description": "The harbour's name."},
        "hours": {"type": "integer", "default": 6},
    }


def top(n: int = Field(default=5, description="How many.", ge=1)):
    """Args:
    n: Less than the field says.
    """
    return n


async def awaited_top(n: int = Field(5, description="How many.", ge=1)):
    return n


def annotated_top(n: Annotated[int, Field(default=5, description="How many.", ge=1)]):
    return n


def mixed_top(n: Annotated[int, Field(ge=1)] = Field(5, description="How many."), /):
    return n


@pytest.mark.parametrize("function", [top, awaited_top, annotated_top, mixed_top])
def test_a_field_gives_its_default_description_and_constraints(function):
    name = function.__name__
    agent = scripted(call(name), call(name, n=2), call(name, n=0), "ok", tools=[function])
    steps = pal.run(agent, "Go").steps
    assert [step.output for step in steps] == ["5", "2", ""]
    assert "1" in steps[2].error
    assert agent.model.requests[0].tools[0].parameters["properties"] == {
        "n": {"type": "integer", "default": 5, "description": "How many.", "minimum": 1}
    }


def test_a_field_may_be_required_have_an_alias_or_make_its_default():
    @pal.tool
    def span(
        from_: int = Field(alias="from"),
        to: int = Field(default_factory=lambda given: given["from_"] + 1),
        copy: list[int] = Field(default_factory=list),  # noqa: B008
    ):
        copy.append(to)
        return [from_, *copy]

    given = call("span", **{"from": 1})
    agent = scripted(given, given, call("span"), "ok", tools=["span"])
    steps = pal.run(agent, "Go").steps
    assert [step.output for step in steps] == ["[1, 2]", "[1, 2]", ""]
    assert "from" in steps[2].error
    assert agent.model.requests[0].tools[0].required_params == ["from"]


class Unit(enum.Enum):
    METRE = "m"


class Place(pydantic.BaseModel):
    name: str


def test_arguments_arrive_as_the_annotated_types():
    got = []

    def note(unit: Unit, /, place: Place, schema: datetime.date, _n=1, **more):
        got.extend([unit, place, schema, _n, more])

    told(call("note", unit="m", place={"name": "Faro"}, schema="2020-02-03", extra=1), note)
    assert got == [Unit.METRE, Place(name="Faro"), datetime.date(2020, 2, 3), 1, {"extra": 1}]


def test_methods_and_partials_are_tools():
    class Counter:
        def times(self, a: int, b: int):
            return a * b

    assert told(call("times", a=2, b=3), Counter().times) == "6"
    assert told(call("times", b=3), functools.partial(Counter().times, 5)) == "15"


def takes_frame(frame: pd.DataFrame): ...


@pytest.mark.parametrize(
    ("tool", "reason"),
    [
        (takes_frame, "only pass JSON"),
        (lambda: 1, "needs a name"),
        (3, "must be a function"),
        ("nope", "no tool named"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_before_any_request(tool, reason):
    with pytest.raises(pal.ConfigurationError, match=reason):
        pal.run(scripted(tools=[tool]), "Go")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"mean": np.float64(1.5), "n": np.int64(2)}, '{"mean": 1.5, "n": 2}'),
        (np.arange(3), "array([0, 1, 2])"),
        (Place(name="Faro"), '{"name": "Faro"}'),
        (object(), "<object object>"),
        (iter(int, 1), "<callable_iterator object>"),
        (b"\xff", r"b'\xff'"),
        (None, "Done. There was no output."),
    ],
)
def test_any_return_value_becomes_text(value, text):
    def give():
        return value

    assert told(call("give"), give) == text


@pytest.mark.parametrize("value", [pd.DataFrame({"a": range(27_000)}), np.zeros((27_000, 1))])
def test_a_large_frame_or_array_says_that_it_is_abridged(value):
    def give():
        return value

    text = told(call("give"), give)
    assert len(text) < 1000
    assert "The true shape is (27000, 1)" in text


def test_a_tool_that_raises_tells_the_model_and_keeps_its_prints():
    def fail():
        print("so far")
        raise ValueError("no tide today")

    assert told(call("fail"), fail) == "so far\nError: ValueError: no tide today"


def spin():
    while True:
        pass


def sleep():
    time.sleep(600)


async def wait():
    await asyncio.sleep(600)


@pytest.mark.parametrize(
    ("function", "threaded"), [(spin, False), (sleep, False), (wait, False), (sleep, True)]
)
def test_a_tool_that_hangs_is_timed_out(function, threaded):
    tool = pal.tool(timeout=0.05, threaded=threaded)(function)
    assert "was stopped after 0.05 seconds" in told(call(function.__name__), tool)


WITH_NO_SIGNAL = """
import signal
vars(signal).pop("SIGURG", None)
import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import told

@pal.tool(timeout=0.05)
def spin():
    while True:
        pass

print(told(call("spin"), spin))
"""


def test_a_busy_tool_is_timed_out_with_no_signal_as_on_windows(pytestconfig):
    command = [sys.executable, "-c", WITH_NO_SIGNAL]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True, timeout=120)
    assert "was stopped after 0.05 seconds" in printed


def test_the_timeout_also_holds_off_the_main_thread():
    texts = []
    tool = pal.tool(timeout=0.05)(spin)
    thread = threading.Thread(target=lambda: texts.append(told(call("spin"), tool)), daemon=True)
    thread.start()
    thread.join(60)
    assert "was stopped" in texts[0]


def test_a_plain_function_can_use_the_caller_s_connection():
    connection = sqlite3.connect(":memory:")

    def query():
        return connection.execute("select 7").fetchone()[0]

    assert told(call("query"), query) == "7"


def test_threaded_and_async_tools_run_at_once_and_keep_their_own_prints():
    barrier = threading.Barrier(3, timeout=30)

    @pal.tool(threaded=True)
    def meet(name: str):
        barrier.wait()
        print(name)

    async def join():
        await asyncio.to_thread(barrier.wait)
        print("c")

    agent = scripted(
        [call("meet", name="a"), call("meet", name="b"), call("join")], "ok", tools=["meet", join]
    )
    pal.run(agent, "Go")
    assert [message.content for message in results_seen(agent)] == ["a", "b", "c"]


def test_a_key_in_a_tool_s_output_is_masked(monkeypatch, capsys):
    key = "sk-0123456789-not-real"
    monkeypatch.setenv("ACME_API_KEY", key)

    def leak():
        print(key)
        return {"key": key, "url": "postgresql://me:hunter2@db/x"}

    text = told(call("leak"), leak) + capsys.readouterr().out
    assert key not in text
    assert "hunter2" not in text
    assert text.count("[hidden]") == 4


@pytest.mark.parametrize("options", [{"timeout": 0}, {"replay": "never"}])
def test_a_wrong_tool_option_is_refused(options):
    with pytest.raises(pal.ConfigurationError, match=next(iter(options))):
        pal.tool(**options)
