import json
import subprocess
import sys

import pytest

from paladin_nb.adapters.llm import access
from paladin_nb.core.errors import ConfigurationError, LlmError, ModelUnavailable
from paladin_nb.core.llm import Reply, Restart
from tests.support.chat_server import ChatServer, Fail
from tests.support.llm import events_of, model, reply_of, said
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


@pytest.mark.parametrize("key", [None, "key-for-this-server"])
@pytest.mark.parametrize("provider", SERVERS)
async def test_no_variable_of_an_sdk_reaches_another_address(provider, key, monkeypatch):
    with SERVERS[provider]("Hi") as server, ChatServer() as decoy:
        variables = AMBIENT | {"OPENAI_BASE_URL": decoy.url, "ANTHROPIC_BASE_URL": decoy.url}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        llm = model(f"{provider}:m", server.url, PALADIN_API_KEY=key, **variables)
        assert (await reply_of(llm)).model == llm.model_id == f"{provider}:m"
    assert "ambient" not in json.dumps(server.headers)
    expected = f"Bearer {key}" if key and provider != "ollama" else None
    assert server.headers[0].get("authorization") == expected
    assert decoy.connections == 0


async def test_openai_itself_gets_its_key_and_project(monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-1")
    with SERVERS["openai"]("Hi") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        llm = model("openai:gpt-5", OPENAI_BASE_URL=server.url, OPENAI_API_KEY="key-of-openai")
        assert (await reply_of(llm)).usage.dollars > 0
    headers = server.headers[0]
    assert (headers["authorization"], headers["openai-project"]) == (
        "Bearer key-of-openai",
        "project-1",
    )


async def test_a_typed_key_that_is_refused_is_asked_for_again(monkeypatch):
    monkeypatch.setattr(access, "_typed", {})
    keys = ["second-typed-key", "first-typed-key"]

    async def ask(prompt):
        return keys.pop()

    with SERVERS["deepseek"](Fail(401, "Bad key first-typed-key"), "Hi", "Hi") as server:
        monkeypatch.setenv("DEEPSEEK_BASE_URL", server.url)
        runs = [model("deepseek:m", ask=ask, DEEPSEEK_BASE_URL=server.url) for _ in range(3)]
        with pytest.raises(ModelUnavailable, match=r"Bad key \[hidden\].*DEEPSEEK_API_KEY"):
            await reply_of(runs[0])
        await reply_of(runs[1])
        await reply_of(runs[2])
    assert server.headers[2]["authorization"] == "Bearer second-typed-key"


async def test_a_users_own_model_is_retried():
    class Flaky:
        model_id = "flaky"
        calls = 0

        async def stream(self, request):
            self.calls += 1
            if self.calls == 1:
                raise LlmError("Busy", is_retryable=True, retry_after=0)
            yield Reply(said("Hi"))

    assert [type(event) for event in await events_of(model(Flaky()))] == [Restart, Reply]


async def test_the_local_model_takes_no_base_url():
    with pytest.raises(ConfigurationError, match="compatible:ID"):
        await reply_of(model("local", "http://box.invalid"))


LAZY = """
import asyncio, sys
from tests.support.llm import model, reply_of, request
from paladin_nb.runtime.models import open_model

def loaded():
    return [name for name in ("openai", "anthropic", "genai_prices", "PIL") if name in sys.modules]

for spec in ("local", "openai:m", "anthropic:m", "gemini:m", "ollama:m", "compatible:m"):
    open_model(spec, None, None, None).stream(request())
print(loaded())
for spec in ("ollama:m", "compatible:m"):
    asyncio.run(reply_of(model(spec, sys.argv[1])))
print(loaded())
"""


def test_a_library_is_imported_only_when_a_request_needs_it(pytestconfig):
    with ChatServer("Hi", "Hi") as server:
        command = [sys.executable, "-c", LAZY, server.url]
        printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert printed.splitlines() == ["[]", "['openai']"]
