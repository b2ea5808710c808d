"""Short ways to ask a model and read its stream.

Whatever the model tests need of the package's private modules is reached from here alone.
"""

import asyncio
import base64
import io
from dataclasses import replace

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm

ADD = pal.Armament(
    name="add",
    description="Adds two numbers.",
    parameters={
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
        "required": ["a", "b"],
    },
)


def agent(spec, url=None, **options):
    """Give `url` or set PROVIDER_BASE_URL: a provider's default address is a real service."""
    return pal.Paladin(system_prompt="Be brief.", model=spec, base_url=url, **options)


def ask(server, spec="compatible:m", task="Hi", **options):
    return pal.run(agent(spec, server.url, **options), task)


def as_a_model_sees(text):
    """The text once secrets are masked."""
    pal.run(agent(llm := ScriptedLlm("ok")), text)
    return llm.requests[0].turn[0].content


def user_message(content):
    return pal.Message(role="user", content=content)


def request(*turn, **options):
    messages = [user_message(each) if isinstance(each, str) else each for each in turn or ["Hi"]]
    return pal.LlmRequest(options.pop("system", "Be brief."), tuple(messages), **options)


def said(text="", **fields):
    return pal.Message(role="assistant", content=text, **fields)


def results(message, text="done", **fields):
    return [
        pal.Message(role="tool", content=text, call_id=call.id, **fields) for call in message.calls
    ]


def image(data, media_type="image/png"):
    return pal.Message(role="user", images=[{"media_type": media_type, "data": data}]).images[0]


def picture(size=(8, 8), kind="png", **options):
    from PIL import Image as Pillow

    Pillow.new("RGB", size, "teal").save(saved := io.BytesIO(), format=kind, **options)
    return image(base64.b64encode(saved.getvalue()).decode(), f"image/{kind}")


async def events_of(llm, asked=None):
    return [event async for event in llm.stream(asked or request())]


async def reply_of(llm, asked=None):
    return (await events_of(llm, asked))[-1]


def text_of(events, kind=pal.TextDelta):
    return "".join(event.text for event in events if isinstance(event, kind))


def restarts(events):
    """The events that announce another attempt, each with a `reason` and a `delay`."""
    return [event for event in events if hasattr(event, "delay")]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110  (the condition changes in a server's thread)
            await asyncio.sleep(0.005)


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait between attempts. None is really waited out."""
    asked, sleep, longest = [], asyncio.sleep, 0.005

    async def briefly(delay, result=None):
        if delay > longest:
            asked.append(delay)
        return await sleep(min(delay, longest), result)

    monkeypatch.setattr(asyncio, "sleep", briefly)
    return asked


# From here on, each function is the tests' one way to something private.


async def nobody(prompt):
    return None


def model(spec, url=None, ask=nobody, **variables):
    """The `LlmPort` that a run gives an agent, for requests and events that `pal.run` hides.

    Give `url` or a PROVIDER_BASE_URL: a provider's default address is a real service.
    """
    from paladin_nb.runtime.usage import Ledger
    from paladin_nb.runtime.wiring import NamedLlm, live_model

    bare = NamedLlm(spec, url, variables.get, ask) if isinstance(spec, str) else spec
    return live_model(bare, Ledger())


def adapter(spec, url, key=None):
    """A wire format's own `LlmPort`, which makes one attempt."""
    from paladin_nb.adapters.llm.providers import Endpoint
    from paladin_nb.runtime.wiring import ADAPTERS

    provider, _, name = spec.partition(":")
    endpoint = Endpoint(provider, name, url, key, key and "THE_KEY")
    return ADAPTERS[endpoint.traits.api](endpoint)


async def address_and_key(provider, url=None, **variables):
    """Where a request would go, and with which key. Nothing connects."""
    from paladin_nb.adapters.llm.providers import find_endpoint
    from paladin_nb.core.llm import ModelSpec

    found = await find_endpoint(ModelSpec(provider, "m"), url, variables.get, nobody, {})
    return found.base_url, found.api_key


def headers_for(agent, spec, url=None):
    """The headers that a run on this model would send. Nothing connects."""
    from paladin_nb.runtime.api import session
    from paladin_nb.runtime.wiring import Wiring

    return Wiring(session)._headers(agent, spec, url)


@pytest.fixture
def no_typed_keys(monkeypatch):
    """A typed key is otherwise kept until Python restarts."""
    monkeypatch.setattr("paladin_nb.adapters.llm.providers._typed", {})


def allow_silence(monkeypatch, seconds):
    """Providers are otherwise given minutes."""
    from paladin_nb.adapters.llm.providers import PROVIDERS

    for name, provider in PROVIDERS.items():
        monkeypatch.setitem(PROVIDERS, name, replace(provider, stall=seconds))


def allow_idling(monkeypatch, seconds):
    """A connection is otherwise kept for half a minute."""
    monkeypatch.setattr("paladin_nb.adapters.llm.client.IDLE_SECONDS", seconds)


def limit_claude_replies(monkeypatch, tokens):
    monkeypatch.setattr("paladin_nb.adapters.llm.claude._MAX_TOKENS", tokens)


def fitted(asked, context):
    """The request as an engine with so many tokens of context gets it."""
    from paladin_nb.adapters.llm.tokens import fit

    return fit(asked, context).request


def limiter(places):
    """What admits requests to an engine or a map's server: `async with limiter.hold(places)`."""
    from paladin_nb.adapters.llm.limiter import Limiter

    return Limiter(places)


def python_tool():
    """The `python` tool as a model is offered it."""
    from paladin_nb.adapters.arsenal.python_tool import ARMAMENT

    return ARMAMENT


def described(variables, *, samples):
    """The attachments of a task that names these variables."""
    from paladin_nb.adapters.descriptions import describe

    return describe(variables, samples=samples)


def result_message(call, result):
    """A `pal.ArmamentResult` as the model is told of it."""
    from paladin_nb.core.tools import tool_message

    return tool_message(call, result)
