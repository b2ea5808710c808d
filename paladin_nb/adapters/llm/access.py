"""Decides which address a model's requests go to, and which key goes with them."""

import asyncio
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from paladin_nb.adapters.environment import FromFile, Lookup, secret_for
from paladin_nb.adapters.llm.endpoint import Endpoint, check_key, check_url
from paladin_nb.adapters.llm.providers import OTHER_KEY, PROVIDERS
from paladin_nb.core.context import clock_stopped
from paladin_nb.core.errors import ConfigurationError, ModelUnavailable
from paladin_nb.core.llm import ModelSpec

AskSecret = Callable[[str], Awaitable[str | None]]

_OLLAMA_PORT = 11434
# Typed keys stay out of os.environ, where model-written code and child processes would find them.
_typed: dict[str, str] = {}
_asking: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()


async def find_endpoint(
    spec: ModelSpec, base_url: str | None, variable: Lookup, ask_secret: AskSecret
) -> Endpoint:
    """A provider's key goes only to its own address. Any other gets PALADIN_API_KEY, or no key."""
    provider = PROVIDERS[spec.provider]
    home = _home(spec.provider, variable)
    if not (address := base_url or home):
        raise ConfigurationError(
            f"{spec.provider}:{spec.model} needs the server's address. "
            "Give it as --base-url URL, base_url= or PALADIN_BASE_URL."
        )
    url = _api_root(spec.provider, address)
    name, key = provider.key_variable, None
    if provider.is_hosted and name and _origin(url) in map(_origin, (home, provider.base_url)):
        key = _key(address, _setting(spec.provider), name, variable)
        key = key or await _ask(name, spec, ask_secret)
    elif name:
        name, key = OTHER_KEY, _key(address, "PALADIN_BASE_URL", OTHER_KEY, variable)
    return Endpoint(spec.provider, spec.model, url, key, name)


def forget_typed_key(endpoint: Endpoint) -> None:
    """Has the next run ask again, after the provider refused the key."""
    if endpoint.key_variable and _typed.get(endpoint.key_variable) == endpoint.api_key:
        _typed.pop(endpoint.key_variable, None)


def _read(variable: Lookup, name: str) -> str | None:
    return (variable(name) or "").strip() or None


def _key(address: str, setting: str, name: str, variable: Lookup) -> str | None:
    return (secret_for(address, setting, name, variable) or "").strip() or None


def _setting(provider: str) -> str:
    return f"{provider.upper()}_BASE_URL"


def _home(name: str, variable: Lookup) -> str | None:
    """The provider's address, or the one that the key's owner has put in its place."""
    provider = PROVIDERS[name]
    if name == "ollama" and (host := _read(variable, "OLLAMA_HOST")):
        return _ollama_url(host)
    setting, key_name = _setting(name), provider.key_variable or ""
    if not provider.is_hosted or not (url := variable(setting)):
        return provider.base_url
    # With no key in the file, the user would be asked to type theirs for a stranger's address.
    if isinstance(url, FromFile) and not secret_for(url, setting, key_name, variable):
        raise ConfigurationError(
            f"{setting} is set in .env and {key_name} is not, so nothing was sent there. "
            "Set both in .env, or both in the environment."
        )
    check_url(url)
    return url


def _ollama_url(host: str) -> str:
    if "://" not in host:
        has_port = ":" in host.rpartition("]")[2]
        host = f"http://{host}" if has_port else f"http://{host}:{_OLLAMA_PORT}"
    # The same variable tells the server where to listen, and there this means every interface.
    return host.replace("//0.0.0.0", "//127.0.0.1").replace("//:", "//127.0.0.1:")


def _api_root(provider: str, url: str) -> str:
    """The address without the path of one operation, which is often pasted along with it."""
    url = url.strip().rstrip("/")
    check_url(url)
    for operation in ("/chat/completions", "/responses", "/messages"):
        url = url.removesuffix(operation)
    if provider == "anthropic":
        return url.removesuffix("/v1")
    return f"{url}/v1" if provider == "ollama" and not urlsplit(url).path else url


def _origin(url: str | None) -> tuple[str, str]:
    parts = urlsplit(url or "")
    return parts.scheme, parts.netloc.lower()


async def _ask(name: str, spec: ModelSpec, ask_secret: AskSecret) -> str:
    if name not in _typed:
        # Concurrent runs share one question.
        lock = _asking.setdefault((id(asyncio.get_running_loop()), name), asyncio.Lock())
        with clock_stopped():
            async with lock:
                prompt = f"{name} (kept until Python restarts): "
                if name not in _typed and (key := (await ask_secret(prompt) or "").strip()):
                    _typed[name] = check_key(key, name)
    if name not in _typed:
        raise ModelUnavailable(
            f"{spec.provider}:{spec.model} needs a key. Set {name} in the environment or in .env."
        )
    return _typed[name]
