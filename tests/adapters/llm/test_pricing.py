import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_format import chunk
from tests.support.chat_server import ChatServer, Raw
from tests.support.llm import agent, ask, said


def dollars(model_id, **counts):
    reply = pal.Reply(said("Hi"), pal.Usage(100_000, 10_000, **counts))
    return pal.run(agent(ScriptedLlm(reply, model_id=model_id)), "Hi").usage.dollars


def test_the_price_counts_reading_writing_and_the_cache():
    haiku = "anthropic:claude-haiku-4-5"  # $1 a million in, $5 out; cache $0.10 and $1.25.
    assert dollars(haiku) == pytest.approx(0.15)
    assert dollars(haiku, cache_read_tokens=100_000) == pytest.approx(0.06)
    assert dollars(haiku, cache_write_tokens=100_000) == pytest.approx(0.175)


@pytest.mark.parametrize(
    "name",
    [
        "openai:gpt-5",
        "deepseek:deepseek-chat",
        "gemini:gemini-2.5-flash",
        "openrouter:openai/gpt-5",
    ],
)
def test_each_provider_has_prices(name):
    assert dollars(name) > 0


def test_another_spelling_of_a_model_has_its_price():
    assert dollars("gemini:models/gemini-2.5-flash") == dollars("gemini:gemini-2.5-flash") > 0
    plain = dollars("openrouter:openai/gpt-oss-20b")
    for hint in ("nitro", "floor"):
        assert dollars(f"openrouter:openai/gpt-oss-20b:{hint}") == plain > 0
    assert dollars("openrouter:openai/gpt-oss-20b:free:nitro") == 0
    assert dollars("openrouter:openai/gpt-oss-20b:online") is None  # A search costs extra.


@pytest.mark.parametrize("name", ["openai:made-up", "compatible:gpt-5", "ollama:big-cloud", "mine"])
def test_an_unknown_price_stays_unknown(name):
    assert dollars(name) is None


def test_counts_that_do_not_add_up_do_not_fail_the_reply():
    assert dollars("openai:gpt-5", cache_read_tokens=200_000) is None


@pytest.mark.parametrize("name", ["local", "local:a/b", "ollama:qwen3:4b"])
def test_a_model_on_this_machine_is_free(name):
    assert dollars(name) == 0


def test_the_cost_that_openrouter_reports_is_kept():
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}
    with ChatServer(Raw([chunk({"content": "Hi"}, "stop", usage=usage)])) as server:
        assert ask(server, "openrouter:openai/gpt-5").usage.dollars == 0.25
