"""The anthropic SDK, which is an extra. Importing this is slow: go through `load_sdk`."""

from typing import Any

import anthropic
import httpx2
from anthropic import transform_schema as transform_schema

from paladin_nb.adapters.llm import transport
from paladin_nb.adapters.llm.providers import Endpoint

STATUS_ERROR = anthropic.APIStatusError
NETWORK_ERRORS = (anthropic.APIConnectionError, httpx2.RequestError, OSError)


def connect(endpoint: Endpoint) -> anthropic.AsyncAnthropic:
    return anthropic.AsyncAnthropic(
        api_key=endpoint.api_key or "unused",  # Given none, the SDK would look for credentials.
        base_url=endpoint.base_url,
        max_retries=0,
        open_telemetry=False,
        timeout=transport.timeout(endpoint),
        http_client=transport.http_client(endpoint),
    )


async def send(client: Any, endpoint: Endpoint, path: str, body: bytes) -> httpx2.Response:
    """The unread response to a POST."""
    options = {"headers": {} if endpoint.has_providers_key else _plain_headers(client, endpoint)}
    response: httpx2.Response = await client.post(
        path, cast_to=httpx2.Response, content=body, options=options, stream=True
    )
    return response


def _plain_headers(
    client: anthropic.AsyncAnthropic, endpoint: Endpoint
) -> dict[str, str | anthropic.Omit]:
    """For another address: cancels the headers that the SDK fills from ANTHROPIC_* variables."""
    defaults = client.default_headers
    return {
        **dict.fromkeys(defaults, anthropic.omit),
        **transport.PLAIN_HEADERS,
        "anthropic-version": defaults["anthropic-version"],
        "Authorization": f"Bearer {endpoint.api_key}" if endpoint.api_key else anthropic.omit,
    }
