"""The embedded model's way through a run, on an engine whose replies are scripted."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

import paladin_nb as pal
from tests.support.agents import typing_in
from tests.support.chat_server import ChatServer
from tests.support.llm import adapter, limiter

LOCAL = pal.Paladin(system_prompt="Be brief.", model="local", tools=["python"])


@pytest.fixture
def engine(monkeypatch, namespace):
    with ChatServer() as server:
        scripted = SimpleNamespace(
            weights=SimpleNamespace(name="scripted"),
            context=4096,
            calls_tools=False,
            is_primed=True,
            examples_slot=limiter(1),
            hold=lambda tokens: nullcontext(),
            chat=lambda options: adapter("compatible:m", server.url, extra_body=options),
        )
        using = "paladin_nb.adapters.llm.engine.engine.engines.using"
        monkeypatch.setattr(using, lambda model: nullcontext(scripted))
        yield server


def test_a_refusal_with_a_reason_gets_new_code(engine):
    engine.add("```python\nprint('mean', 14)\n```", "```python\nprint('median', 12)\n```", "12.")
    pal.configure(approve="ask")
    with typing_in(iter(["n, use the median", "y"]).__next__):
        result = pal.run(LOCAL, "What is typical?")
    assert "use the median" in engine.requests[1]["messages"][-1]["content"]
    assert (result.steps[1].output, result.output, result.doubts) == ("median 12", "12.", [])


def test_a_cut_result_and_a_made_up_number_are_doubts(engine):
    engine.add("```python\nprint('7, ' * 5000)\n```", "It is 99.")
    pal.configure(approve="auto")
    cut, made_up = pal.run(LOCAL, "How many?").doubts
    assert cut.startswith("Shortened the result of python")
    assert made_up.endswith("check it: 99.")
