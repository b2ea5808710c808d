"""The providers, the address that a model's requests go to, and the key that goes with them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from paladin_nb.adapters.environment import (
    REFERENCE,
    FromFile,
    Lookup,
    expand,
    guard_header,
    read_dotenv,
    secret_for,
)
from paladin_nb.adapters.secrets import guard, secrets_of
from paladin_nb.core.context import clock_stopped
from paladin_nb.core.errors import ConfigurationError, ModelUnavailable
from paladin_nb.core.llm import ModelSpec, check_header, check_url
from paladin_nb.core.messages import Message, ProviderState

AskSecret = Callable[[str], Awaitable[str | None]]
Api = Literal["chat", "responses", "claude", "embedded"]

# The key for an address that is no provider's own.
OTHER_KEY = "PALADIN_API_KEY"
_OLLAMA_PORT = 11434
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_OPERATIONS: dict[str, Api] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "claude",
}
# Typed keys stay out of os.environ, where model-written code and child processes would find them.
_typed: dict[str, str] = {}
_asking: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Provider:
    """All that differs between providers.

    `price_list` is its name in genai-prices, and `stall` the seconds of silence after which a
    request is given up and sent again.
    """

    base_url: str | None = None
    key_variable: str | None = None
    price_list: str | None = None
    api: Api = "chat"
    is_hosted: bool = True
    is_free: bool = False
    sees_images: bool = True
    stall: float | None = 120.0


PROVIDERS = {
    # OpenAI's models can think in silence, so they get longer before a stream counts as stalled.
    "openai": Provider(
        "https://api.openai.com/v1", "OPENAI_API_KEY", "openai", "responses", stall=240.0
    ),
    "anthropic": Provider("https://api.anthropic.com", "ANTHROPIC_API_KEY", "anthropic", "claude"),
    "deepseek": Provider("https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek"),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "google"
    ),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter"),
    "compatible": Provider(None, OTHER_KEY, is_hosted=False),
    # A CPU can take minutes to read a prompt, so only the run's timeout limits these two.
    "ollama": Provider("http://127.0.0.1:11434/v1", is_hosted=False, is_free=True, stall=None),
    "local": Provider(api="embedded", is_hosted=False, is_free=True, sees_images=False, stall=None),
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One model at one address. `key_variable` is where the user puts the key for it.

    `query` and `headers` go with every request.
    """

    provider: str
    model: str
    base_url: str = field(repr=False)
    api_key: str | None = field(default=None, repr=False)
    key_variable: str | None = None
    api: Api = "chat"
    query: str = field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        check_key(self.api_key or "", self.key_variable or "api_key")

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def traits(self) -> Provider:
        return PROVIDERS[self.provider]

    @property
    def has_providers_key(self) -> bool:
        """Whether the address is trusted with the provider's key, and so with its account ids."""
        return self.traits.is_hosted and self.key_variable == self.traits.key_variable

    @property
    def is_azure(self) -> bool:
        """Whether it is Azure, or a gateway that has Azure's form of address."""
        parts = urlsplit(self.base_url)
        has_form = "api-version=" in self.query or "/openai/deployments/" in parts.path
        return has_form or (parts.hostname or "").endswith(_AZURE_HOSTS)

    def state(self, **data: object) -> ProviderState:
        """Wraps what this model needs back."""
        return ProviderState.model_validate(
            {"provider": self.provider, "data": {"model": self.model, **data}}
        )

    def own_state(self, message: Message) -> dict[str, Any]:
        """What `state` wrapped, if this model wrote the message. Signatures suit no other."""
        state = message.opaque
        if state and state.provider == self.provider and isinstance(state.data, dict):
            return dict(state.data) if state.data.get("model") == self.model else {}
        return {}


def check_key(key: str, name: str) -> str:
    """Returns the key, masked from now on. Raises `ConfigurationError` if it fits no header."""
    if not (guard(key).isascii() and key.isprintable()):
        raise ConfigurationError(
            f"{name} holds a line break or a character that is not ASCII. Copy the key again."
        )
    return key


async def find_endpoint(
    spec: ModelSpec,
    base_url: str | None,
    variable: Lookup,
    ask_secret: AskSecret,
    headers: Mapping[str, str],
) -> Endpoint:
    """A provider's key goes only to its own address. Any other gets PALADIN_API_KEY, or no key."""
    provider = PROVIDERS[spec.provider]
    home = _home(spec.provider, variable)
    if not (address := base_url or home):
        raise ConfigurationError(
            f"{spec.provider}:{spec.model} needs the server's address. "
            "Give it as --base-url URL, base_url= or PALADIN_BASE_URL."
        )
    # An address that the notebook gave was checked then, so a bad one is from a variable.
    setting = "PALADIN_BASE_URL" if base_url else _setting(spec.provider)
    check_url(address, setting)
    url, api, query = _api_root(spec.provider, address)
    sent = tuple(_header(*each, address, setting, variable) for each in headers.items())
    name, key = provider.key_variable, None
    if provider.is_hosted and name and _origin(url) in map(_origin, (home, provider.base_url)):
        key = _key(address, setting, name, variable) or await _ask(name, spec, ask_secret)
    elif name:
        name, key = OTHER_KEY, _key(address, setting, OTHER_KEY, variable)
    return Endpoint(spec.provider, spec.model, url, key, name, api, query, sent)


def is_public(spec: ModelSpec, base_url: str | None, variable: Lookup) -> bool:
    """Whether requests go to a provider's own service, and not to an address that the user set."""
    return PROVIDERS[spec.provider].is_hosted and not (
        base_url or variable(_setting(spec.provider))
    )


def holds_key(headers: Mapping[str, str]) -> bool:
    return any(REFERENCE.search(text) or secrets_of(name, text) for name, text in headers.items())


def forget_typed_key(endpoint: Endpoint) -> None:
    """Has the next run ask again, after the provider refused the key."""
    if endpoint.key_variable and _typed.get(endpoint.key_variable) == endpoint.api_key:
        _typed.pop(endpoint.key_variable, None)


def _read(variable: Lookup, name: str) -> str | None:
    return (variable(name) or "").strip() or None


def _key(address: str, setting: str, name: str, variable: Lookup) -> str | None:
    return (secret_for(address, setting, name, variable) or "").strip() or None


def _header(name: str, text: str, address: str, setting: str, variable: Lookup) -> tuple[str, str]:
    """A header with its variables read. An address from a file gets only that file's secrets."""
    if isinstance(address, FromFile) and not REFERENCE.search(text):
        own = "\n".join(read_dotenv(address.folder).values())
        if any(secret not in own for secret in secrets_of(name, text)):
            raise ConfigurationError(
                f"{setting} is set in .env and the key in the header {name} is not, so nothing "
                "was sent there. Put the key in that file, or give the agent a base URL."
            )
    try:
        text = expand(text, lambda n: guard_header(_key(address, setting, n, variable)), name=name)
    except ConfigurationError as error:
        raise ConfigurationError(f"The header {name} reads a variable. {error}") from None
    check_header(name, text)
    return name, text.strip()


def _setting(provider: str) -> str:
    return "OLLAMA_HOST" if provider == "ollama" else f"{provider.upper()}_BASE_URL"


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
    check_url(url, setting)
    return url


def _ollama_url(host: str) -> str:
    if "://" not in host:
        has_port = ":" in host.rpartition("]")[2]
        host = f"http://{host}" if has_port else f"http://{host}:{_OLLAMA_PORT}"
    # The same variable tells the server where to listen, and there this means every interface.
    return host.replace("//0.0.0.0", "//127.0.0.1").replace("//:", "//127.0.0.1:")


def _api_root(name: str, url: str) -> tuple[str, Api, str]:
    """The base, the format and the query of an address, which is often pasted with an operation."""
    provider, parts = PROVIDERS[name], urlsplit(url.strip())
    path, api = parts.path.rstrip("/"), provider.api
    operation = next(filter(path.endswith, _OPERATIONS), "")
    path = path.removesuffix(operation)
    # A gateway may serve only one of OpenAI's two formats, and then its address says which.
    if name in ("openai", "compatible") and _origin(url) != _origin(provider.base_url):
        if "/openai/deployments/" in path:
            api = "chat"
        elif _OPERATIONS.get(operation, "claude") != "claude":
            api = _OPERATIONS[operation]
    if not path and (parts.hostname or "").endswith(_AZURE_HOSTS):
        path = "/anthropic" if api == "claude" else "/openai/v1"
    elif api == "claude":
        path = path.removesuffix("/v1")
    elif name == "ollama":
        path = path or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}", api, parts.query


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
