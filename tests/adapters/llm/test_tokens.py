import random
import re

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_server import ChatServer, Say
from tests.support.llm import (
    ADD,
    agent,
    ask,
    fitted,
    model,
    reply_of,
    request,
    results,
    said,
    user_message,
)


def round_with(text, call_id="a"):
    asking = said(calls=(pal.ToolCall(id=call_id, name="add"),))
    return (asking, *results(asking, text))


def turn(words):
    return (user_message("Task"), *round_with("word " * words), said("Answer"))


async def tokens_in(asked):
    """The estimate that stands in when a server reports no usage."""
    with ChatServer(Say("Hi", usage=None)) as server:
        return (await reply_of(model("compatible:m", server.url), asked)).usage.prompt_tokens


async def after_an_overflow(asked):
    """The request as it is sent again, and the reply to it."""
    scripted = ScriptedLlm(pal.ContextOverflow("Too long."), "Hi")
    reply = await reply_of(model(scripted), asked)
    return scripted.requests[1], reply


async def test_the_oldest_turns_go_whole():
    history = (turn(1), turn(300), turn(301), turn(302), turn(100))
    again, reply = await after_an_overflow(request(history=history))
    assert again.history == history[3:]
    assert reply.notes == ("Left out 3 earlier turns to fit the model's context.",)
    assert reply.doubts == ()


async def test_long_results_lose_their_middles_after_the_history_has_gone():
    text = f"start {'middle ' * 5000}end"
    asked = request("Task", *round_with("short"), *round_with(text, "b"), history=(turn(5),))
    again, reply = await after_an_overflow(asked)
    head, count, tail = re.split(r"\n\[… ([\d,]+) characters cut.*\n", again.turn[-1].content)
    assert text.startswith(head)
    assert text.endswith(tail)
    assert len(head) + int(count.replace(",", "")) + len(tail) == len(text)
    assert again.turn[:-1] == asked.turn[:-1]
    assert 0.4 < await tokens_in(again) / await tokens_in(asked) <= 0.5
    assert [note.split()[0] for note in reply.notes] == ["Left"]
    assert [doubt.split()[0] for doubt in reply.doubts] == ["Shortened"]


def test_the_task_is_never_cut():
    scripted = ScriptedLlm(pal.ContextOverflow("Too long."))
    with pytest.raises(pal.ContextOverflow):
        pal.run(agent(scripted), "word " * 5000)
    assert [each.turn[0].content for each in scripted.requests] == ["word " * 5000]


def test_digits_cost_more_than_prose():
    with ChatServer(lambda body: Say("Hi", usage=None)) as server:
        tasks = ("Go", "Go 39.1,18.7,181.0,3750", "Go the bird is heavy to")
        bare, digits, prose = (ask(server, task=task).usage.prompt_tokens for task in tasks)
    assert digits - bare > 3 * (prose - bare) > 0


def test_a_request_that_fits_a_known_context_is_untouched():
    asked = request(history=(turn(10),))
    assert fitted(asked, 4096) == asked


async def test_a_quarter_of_a_known_context_is_left_for_the_reply():
    history = (turn(1), turn(300), turn(301), turn(302))
    assert fitted(request(history=history), 1000).history == history[2:]
    sent = fitted(request("Task", *round_with("middle " * 5000)), 1000)
    assert 600 < await tokens_in(sent) <= 750


async def test_any_mix_of_results_is_brought_within_a_known_context():
    rng = random.Random(1)
    for _ in range(60):
        texts = [rng.choice(["word ", "3.14,", "東", " "]) * rng.randrange(3000) for _ in range(4)]
        rounds = [message for text in texts for message in round_with(text)]
        context = rng.randrange(800, 8000)
        sent = fitted(request("Task", *rounds, history=(turn(200),), tools=(ADD,)), context)
        assert await tokens_in(sent) <= context - context // 4
