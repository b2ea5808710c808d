import json
import re
import subprocess
import sys

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_server import ChatServer, Fail
from tests.support.kernel import Kernel
from tests.support.llm import agent
from tests.support.provider_servers import SERVERS

AMBIENT = {
    "OPENAI_API_KEY": "ambient-openai-key",
    "OPENAI_ADMIN_KEY": "ambient-admin-key",
    "OPENAI_ORG_ID": "ambient-org",
    "OPENAI_PROJECT_ID": "ambient-project",
    "OPENAI_CUSTOM_HEADERS": "X-Team: ambient-team\nAuthorization: Bearer ambient-header",
    "ANTHROPIC_API_KEY": "ambient-anthropic-key",
    "ANTHROPIC_AUTH_TOKEN": "ambient-token",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Team: ambient-team",
}


def ask(model, url=None):
    return pal.run(agent(model, url), "Hi")


@pytest.mark.parametrize("key", [None, "key-for-this-server"])
@pytest.mark.parametrize("provider", SERVERS)
def test_no_variable_of_an_sdk_reaches_another_address(provider, key, monkeypatch):
    with SERVERS[provider]("Hi") as server, ChatServer() as decoy:
        variables = AMBIENT | {"OPENAI_BASE_URL": decoy.url, "ANTHROPIC_BASE_URL": decoy.url}
        for name, value in (variables | ({"PALADIN_API_KEY": key} if key else {})).items():
            monkeypatch.setenv(name, value)
        assert ask(f"{provider}:m", server.url).output == "Hi"
    assert [row.model for row in pal.usage().rows] == [f"{provider}:m"]
    assert "ambient" not in json.dumps(server.headers)
    expected = f"Bearer {key}" if key and provider != "ollama" else None
    assert server.headers[0].get("authorization") == expected
    assert decoy.connections == 0


def test_openai_itself_gets_its_key_and_project(monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-1")
    with SERVERS["openai"]("Hi") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "key-of-openai")
        assert ask("openai:gpt-5").usage.dollars > 0
    headers = server.headers[0]
    assert (headers["authorization"], headers["openai-project"]) == (
        "Bearer key-of-openai",
        "project-1",
    )


def test_a_typed_key_that_is_refused_is_asked_for_again(tmp_path):
    with (
        SERVERS["deepseek"](Fail(401, "Bad key first-typed-key"), "Hi", "Hi") as server,
        Kernel(tmp_path, {"DEEPSEEK_BASE_URL": server.url, "PALADIN_REPLAY": "off"}) as kernel,
    ):
        kernel.run("%load_ext paladin_nb\n%paladin model deepseek:m")
        refused = kernel.run("%%paladin\nHi", answers=["first-typed-key"])
        kernel.run("import sys, paladin_nb as pal")
        assert kernel.value("isinstance(sys.last_value, pal.ModelUnavailable)")
        answered = [
            kernel.run("%%paladin\nHi", answers=keys) for keys in (["second-typed-key"], [])
        ]
    assert re.search(r"Bad key \[hidden\].*DEEPSEEK_API_KEY", refused.error)
    assert [(cell.error, len(cell.prompts)) for cell in answered] == [(None, 1), (None, 0)]
    assert server.headers[2]["authorization"] == "Bearer second-typed-key"


def test_a_users_own_model_is_retried():
    with ScriptedLlm(pal.LlmError("Busy", is_retryable=True, retry_after=0), "Hi") as flaky:
        result = ask(flaky)
    assert (result.output, result.loop_count) == ("Hi", 1)


def test_the_local_model_takes_no_base_url():
    with pytest.raises(pal.ConfigurationError, match="compatible:ID"):
        ask("local", "http://box.invalid")


LAZY = """
import sys
import paladin_nb as pal

def ask(model, url=None):
    pal.run(pal.Paladin(system_prompt="Be brief.", model=model, base_url=url), "Hi")

def loaded():
    return [name for name in ("openai", "anthropic", "genai_prices", "PIL") if name in sys.modules]

pal.configure(replay="strict")
for spec in ("local", "openai:m", "anthropic:m", "gemini:m", "ollama:m", "compatible:m"):
    try:
        ask(spec, None if spec == "local" else sys.argv[1])
    except pal.ReplayMiss:
        pass
print(loaded())
pal.configure(replay="off")
for spec in ("ollama:m", "compatible:m"):
    ask(spec, sys.argv[1])
print(loaded())
"""


def test_a_library_is_imported_only_when_a_request_needs_it():
    with ChatServer("Hi", "Hi") as server:
        printed = subprocess.check_output([sys.executable, "-c", LAZY, server.url], text=True)
    assert printed.splitlines() == ["[]", "['openai']"]
