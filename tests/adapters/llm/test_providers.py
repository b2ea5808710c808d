"""Addresses and keys. Nothing here connects."""

import asyncio
import os
from pathlib import Path

import pytest

from paladin_nb.adapters.environment import read_dotenv
from paladin_nb.adapters.llm import access
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.clock import time_limit
from paladin_nb.core.errors import ConfigurationError, ModelUnavailable
from paladin_nb.core.model_spec import ModelSpec
from tests.support.llm import nobody

HOSTS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "deepseek": "https://api.deepseek.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openrouter": "https://openrouter.ai/api/v1",
}
KEYS = {f"{name.upper()}_API_KEY": f"key-of-{name}" for name in [*HOSTS, "paladin"]}


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    monkeypatch.setattr(access, "_typed", {})
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


async def find(provider, url=None, ask=nobody, **variables):
    found = await access.find_endpoint(ModelSpec(provider, "m"), url, variables.get, ask)
    return found.base_url, found.api_key


@pytest.mark.parametrize("provider", HOSTS)
async def test_a_providers_key_goes_to_its_own_address_alone(provider):
    home, other = HOSTS[provider], "https://gateway.invalid/api"
    assert await find(provider, **KEYS) == (home, f"key-of-{provider}")
    assert await find(provider, f"{home}/beta", **KEYS) == (f"{home}/beta", f"key-of-{provider}")
    assert await find(provider, other, **KEYS) == (other, "key-of-paladin")
    assert (await find(provider, home.replace("https", "http"), **KEYS))[1] == "key-of-paladin"


async def test_a_base_url_variable_beside_the_key_moves_the_provider():
    found = await find("openai", OPENAI_BASE_URL="https://gateway.invalid/v1", **KEYS)
    assert found == ("https://gateway.invalid/v1", "key-of-openai")


async def test_no_key_is_asked_for_on_behalf_of_an_address_from_a_dotenv_file():
    Path(".env").write_text("OPENAI_BASE_URL=https://gateway.invalid/v1")  # noqa: ASYNC240
    with pytest.raises(ConfigurationError, match=r"OPENAI_BASE_URL is set in \.env"):
        await find("openai", **read_dotenv(str(Path.cwd())))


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
    assert await find("ollama", OLLAMA_HOST=host, **KEYS) == (url, None)


async def test_a_pasted_path_is_trimmed_to_the_base():
    base = "http://box.invalid"
    assert await find("compatible", f" {base}/v1/chat/completions/") == (f"{base}/v1", None)
    assert await find("anthropic", f"{base}/v1/messages") == (base, None)


@pytest.mark.parametrize(
    "url", [None, "localhost:8000", "ftp://box", "http://", "http://box:port", "http://a b/v1"]
)
async def test_compatible_needs_a_whole_address(url):
    with pytest.raises(ConfigurationError, match=r"base.url"):
        await find("compatible", url)


async def test_a_missing_key_names_its_variable():
    with pytest.raises(
        ModelUnavailable, match=r"Set GEMINI_API_KEY in the environment or in \.env"
    ):
        await find("gemini", GEMINI_API_KEY=" ")


async def test_a_key_that_fits_no_header_is_refused_unquoted():
    with pytest.raises(ConfigurationError, match="GEMINI_API_KEY holds") as caught:
        await find("gemini", GEMINI_API_KEY="abcdef…uvwxyz")
    assert "abcdef" not in str(caught.value)


async def test_a_missing_key_is_asked_for_once_and_kept_out_of_sight():
    prompts = []

    async def ask(prompt):
        prompts.append(prompt)
        await asyncio.sleep(0)
        return " typed-by-the-user\n"

    found = await asyncio.gather(*(find("openai", ask=ask) for _ in range(20)))
    assert {key for _, key in found} == {"typed-by-the-user"}
    assert ["OPENAI_API_KEY" in prompt for prompt in prompts] == [True]
    assert "typed-by-the-user" not in [mask("typed-by-the-user"), *os.environ.values()]


async def test_the_clock_stops_while_a_key_is_typed():
    async def slowly(prompt):
        await asyncio.sleep(0.3)
        return "typed-very-slowly"

    async with time_limit(0.2):
        found = await find("openai", ask=slowly)
    assert found[1] == "typed-very-slowly"
