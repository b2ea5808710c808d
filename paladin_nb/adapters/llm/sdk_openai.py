"""The openai SDK. Importing this is slow: go through `load_sdk`."""

import httpx2
import openai

from paladin_nb.adapters.llm import transport
from paladin_nb.adapters.llm.client import Client, StatusError
from paladin_nb.adapters.llm.endpoint import Endpoint

STATUS_ERRORS = (openai.APIStatusError, StatusError)
NETWORK_ERRORS = (openai.APIConnectionError, httpx2.RequestError, OSError)


class _OtherProvider(openai.AsyncOpenAI):
    """Leaves out the headers that the SDK fills from OPENAI_* variables."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {**transport.PLAIN_HEADERS}


def connect(endpoint: Endpoint) -> Client:
    return Client(endpoint, _sdk_client, _post)


def _sdk_client(endpoint: Endpoint, http: httpx2.AsyncClient) -> openai.AsyncOpenAI:
    is_openai = endpoint.provider == "openai" and endpoint.has_providers_key
    kind = openai.AsyncOpenAI if is_openai else _OtherProvider
    return kind(
        api_key=endpoint.api_key or "unused",  # Given none, the SDK would read OPENAI_API_KEY.
        admin_api_key="",
        base_url=endpoint.base_url,
        max_retries=0,
        http_client=http,
    )


async def _post(
    client: openai.AsyncOpenAI, endpoint: Endpoint, path: str, body: bytes
) -> httpx2.Response:
    """The unread response. Raw bytes both ways spare the SDK's transform and chunk models."""
    key = endpoint.api_key
    response: httpx2.Response = await client.post(
        path,
        cast_to=httpx2.Response,
        content=body,
        options={
            "headers": {"Authorization": f"Bearer {key}" if key else openai.omit},
            "timeout": transport.timeout(endpoint),
        },
        stream=True,
        stream_cls=openai.AsyncStream[object],
    )  # type: ignore[assignment]
    return response
