"""Addresses and keys. Only scripted servers are connected to."""

import asyncio
import os
import time
from pathlib import Path

import pytest

import paladin_nb as pal
from tests.support.chat_server import ChatServer
from tests.support.llm import address_and_key, agent, as_a_model_sees, ask

pytestmark = pytest.mark.usefixtures("no_typed_keys")

HOSTS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "deepseek": "https://api.deepseek.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openrouter": "https://openrouter.ai/api/v1",
}
KEYS = {f"{name.upper()}_API_KEY": f"key-of-{name}" for name in [*HOSTS, "paladin"]}
GEMINI = agent("gemini:m")


@pytest.fixture
def server(monkeypatch):
    """It stands in for Gemini, whose key is not set."""
    with ChatServer(lambda body: "Hi") as server:
        monkeypatch.setenv("GEMINI_BASE_URL", server.url)
        yield server


def typing(monkeypatch, answer):
    """As in a kernel, which replaces both functions with ones that ask its front end."""
    monkeypatch.setattr("builtins.input", answer)
    monkeypatch.setattr("getpass.getpass", answer)


@pytest.mark.parametrize("provider", HOSTS)
async def test_a_providers_key_goes_to_its_own_address_alone(provider):
    home, other = HOSTS[provider], "https://gateway.invalid/api"
    assert await address_and_key(provider, **KEYS) == (home, f"key-of-{provider}")
    assert await address_and_key(provider, f"{home}/beta", **KEYS) == (
        f"{home}/beta",
        f"key-of-{provider}",
    )
    assert await address_and_key(provider, other, **KEYS) == (other, "key-of-paladin")
    assert (await address_and_key(provider, home.replace("https", "http"), **KEYS))[
        1
    ] == "key-of-paladin"


async def test_a_base_url_variable_beside_the_key_moves_the_provider():
    found = await address_and_key("openai", OPENAI_BASE_URL="https://gateway.invalid/v1", **KEYS)
    assert found == ("https://gateway.invalid/v1", "key-of-openai")


def test_no_key_is_asked_for_on_behalf_of_an_address_from_a_dotenv_file(server, monkeypatch):
    prompts = []
    typing(monkeypatch, prompts.append)
    monkeypatch.delenv("GEMINI_BASE_URL")
    Path(".env").write_text(f"GEMINI_BASE_URL={server.url}")
    with pytest.raises(pal.ConfigurationError, match=r"GEMINI_BASE_URL is set in \.env"):
        pal.run(GEMINI, "Hi")
    assert (prompts, server.connections) == ([], 0)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        (None, "http://127.0.0.1:11434/v1"),
        ("box.invalid", "http://box.invalid:11434/v1"),
        ("0.0.0.0:9000", "http://127.0.0.1:9000/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://box.invalid/", "https://box.invalid/v1"),
    ],
)
async def test_ollama_is_found_and_gets_no_key(host, url):
    assert await address_and_key("ollama", OLLAMA_HOST=host, **KEYS) == (url, None)


async def test_a_pasted_path_is_trimmed_to_the_base():
    base = "http://box.invalid"
    assert await address_and_key("compatible", f" {base}/v1/chat/completions/") == (
        f"{base}/v1",
        None,
    )
    assert await address_and_key("anthropic", f"{base}/v1/messages") == (base, None)


async def test_compatible_needs_an_address():
    with pytest.raises(pal.ConfigurationError, match=r"base.url"):
        await address_and_key("compatible")


def test_a_missing_key_names_its_variable(server, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", " ")
    with pytest.raises(
        pal.ModelUnavailable, match=r"Set GEMINI_API_KEY in the environment or in \.env"
    ):
        pal.run(GEMINI, "Hi")


def test_a_key_that_fits_no_header_is_refused_unquoted(server, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "abcdef…uvwxyz")
    with pytest.raises(pal.ConfigurationError, match="GEMINI_API_KEY holds") as caught:
        pal.run(GEMINI, "Hi")
    assert "abcdef" not in str(caught.value)


async def test_a_missing_key_is_asked_for_once_and_kept_out_of_sight(server, monkeypatch):
    prompts = []
    typing(monkeypatch, lambda prompt: prompts.append(prompt) or " typed-by-the-user\n")
    await asyncio.gather(*(pal.arun(GEMINI, "Hi") for _ in range(20)))
    assert [each["authorization"] for each in server.headers] == ["Bearer typed-by-the-user"] * 20
    assert ["GEMINI_API_KEY" in prompt for prompt in prompts] == [True]
    assert "typed-by-the-user" not in [as_a_model_sees("typed-by-the-user"), *os.environ.values()]


def test_the_clock_stops_while_a_key_is_typed(server, monkeypatch):
    with ChatServer("Hi") as elsewhere:  # Loading the SDK and the prices does count.
        ask(elsewhere, "gemini:m")
    typing(monkeypatch, lambda prompt: time.sleep(2.2) or "typed-very-slowly")
    assert pal.run(GEMINI.replace(timeout=2), "Hi").stop_reason == pal.StopReason.COMPLETED
    assert server.headers[0]["authorization"] == "Bearer typed-very-slowly"
