"""The openai SDK. Importing this is slow: go through `load_sdk`."""

from functools import partial
from typing import Any

import httpx2
import openai

from paladin_nb.adapters.llm import transport
from paladin_nb.adapters.llm.providers import Endpoint

STATUS_ERROR = openai.APIStatusError
NETWORK_ERRORS = (openai.APIConnectionError, httpx2.RequestError, OSError)


class _OtherProvider(openai.AsyncOpenAI):
    """Leaves out the headers that the SDK fills from OPENAI_* variables."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {**transport.PLAIN_HEADERS}


def connect(endpoint: Endpoint) -> openai.AsyncOpenAI:
    is_openai = endpoint.provider == "openai" and endpoint.has_providers_key
    kind = openai.AsyncOpenAI if is_openai else _OtherProvider
    return kind(
        api_key=endpoint.api_key or "unused",  # Given none, the SDK would read OPENAI_API_KEY.
        admin_api_key="",
        base_url=endpoint.base_url,
        max_retries=0,
        timeout=transport.timeout(endpoint),
        http_client=transport.http_client(endpoint),
    )


async def send(client: Any, endpoint: Endpoint, path: str, body: bytes | None) -> httpx2.Response:
    """The unread response to a POST, or with no `body` a GET.

    It is raw, because the SDK's own stream hides whether a reply reached its end.
    """
    key = endpoint.api_key
    options = {"headers": {"Authorization": f"Bearer {key}" if key else openai.omit}}
    request = client.get if body is None else partial(client.post, content=body)
    response: httpx2.Response = await request(
        path, cast_to=httpx2.Response, options=options, stream=True
    )
    return response
