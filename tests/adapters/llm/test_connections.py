import asyncio
import gzip
import shutil
import socket
import ssl
import subprocess
import sys
import threading

import pytest

from paladin_nb.adapters.llm import connections
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.retry import Backoff, RetryingLlm
from paladin_nb.core.errors import ConfigurationError, LlmError, ModelUnavailable
from paladin_nb.runtime.models import adapter_for
from tests.support.chat_server import ChatServer, Fail, Say, _Handler
from tests.support.llm import model, reply_of, request, until
from tests.support.provider_servers import SERVERS


async def test_hundreds_of_requests_are_open_at_once():
    release = threading.Event()
    with ChatServer(lambda body: Say("Hi", hold=release)) as server:
        replies = asyncio.gather(*(reply_of(model("compatible:m", server.url)) for _ in range(220)))
        await until(lambda: len(server.requests) == 220 or replies.done())
        release.set()
        assert {reply.message.content for reply in await replies} == {"Hi"}
        await (await connections.current_pool()).close_idle()
        await until(lambda: not server.open_sockets)


def test_connections_close_with_their_event_loop():
    with ChatServer("One", "Two") as server:
        llm = model("compatible:m", server.url)
        assert [asyncio.run(reply_of(llm)).message.content for _ in range(2)] == ["One", "Two"]
        asyncio.run(until(lambda: not server.open_sockets))


def test_idle_connections_close(monkeypatch):
    async def ask_and_wait():
        await connections.load_sdk("openai")
        monkeypatch.setattr(connections, "IDLE_SECONDS", 0.05)
        await reply_of(model("compatible:m", server.url))
        await until(lambda: not server.open_sockets)

    with ChatServer("One") as server:
        asyncio.run(ask_and_wait())
    assert server.connections == 1


async def test_a_proxy_does_not_see_loopback_traffic(monkeypatch):
    with ChatServer("Direct") as server, ChatServer() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert (await reply_of(model("compatible:m", server.url))).message.content == "Direct"
    assert proxy.connections == 0


@pytest.mark.parametrize("provider", ["compatible", "openai", "anthropic"])
async def test_a_later_request_has_the_headers_that_the_sdk_gave_the_first(provider):
    with SERVERS[provider]("One", "Two") as server:
        llm = adapter_for(Endpoint(provider, "m", server.url, "the-first-key", "THE_KEY"))
        await reply_of(llm, request("Short"))
        assert (await reply_of(llm, request("A longer one"))).message.content == "Two"
    first, second = server.headers
    assert int(second.pop("content-length")) > int(first.pop("content-length"))
    assert first == second
    assert server.connections == 1


async def test_each_key_is_sent_with_its_own_requests():
    keys = ["the-first-key", "the-second-key", None] * 2
    with ChatServer(lambda body: "Hi") as server:
        for key in keys:
            await reply_of(adapter_for(Endpoint("compatible", "m", server.url, key)))
    assert [each.get("authorization") for each in server.headers] == [
        key and f"Bearer {key}" for key in keys
    ]


async def test_a_later_request_is_refused_in_the_same_words_as_a_first():
    refusal, errors = Fail(429, "Slow down.", headers={"retry-after": "7"}), []
    with ChatServer(refusal, "Hi", refusal) as server:
        llm = adapter_for(Endpoint("compatible", "m", server.url))
        for _ in range(3):
            try:
                await reply_of(llm)
            except LlmError as error:
                errors.append((str(error), error.status, error.retry_after, error.is_retryable))
    assert errors == [errors[0]] * 2
    assert errors[0][1:] == (429, 7, True)


async def test_a_later_request_follows_no_redirect():
    with ChatServer() as elsewhere:
        moved = Fail(307, headers={"location": f"{elsewhere.url}/chat/completions"})
        with ChatServer("Hi", moved) as server:
            llm = adapter_for(Endpoint("compatible", "m", server.url))
            await reply_of(llm)
            with pytest.raises((LlmError, ConfigurationError)):
                await reply_of(llm)
    assert elsewhere.connections == 0


async def test_the_newest_cookie_goes_back():
    def setting(value):
        return Fail(500, headers={"set-cookie": f"node={value}; Path=/"})

    with ChatServer(setting("a"), "One", setting("b"), "Two") as server:
        llm = RetryingLlm(adapter_for(Endpoint("compatible", "m", server.url)), Backoff(first=0))
        await reply_of(llm)
        await reply_of(llm)
    assert [each.get("cookie") for each in server.headers] == [None, "node=a", "node=a", "node=b"]


async def test_a_user_and_password_in_the_address_become_basic_authorization():
    with ChatServer("One", "Two") as server:
        llm = adapter_for(Endpoint("compatible", "m", server.url.replace("//", "//ann:word@")))
        await reply_of(llm)
        await reply_of(llm)
    assert [each["authorization"] for each in server.headers] == ["Basic YW5uOndvcmQ="] * 2


async def test_a_proxy_carries_other_traffic(monkeypatch):
    class Proxy(ChatServer):
        path = "http://models.invalid/v1/chat/completions"

    with Proxy("One", "Two") as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        llm = adapter_for(Endpoint("compatible", "m", "http://models.invalid/v1"))
        assert [(await reply_of(llm)).message.content for _ in range(2)] == ["One", "Two"]


async def test_a_slow_reader_gets_what_came_before_a_connection_broke():
    with ChatServer(Say(["One", " two", " three"], delay=0.01, cut="drop")) as server:
        events = adapter_for(Endpoint("compatible", "m", server.url)).stream(request())
        await anext(events)
        await until(lambda: not server.open_sockets)
        await asyncio.sleep(0.05)
        with pytest.raises(LlmError, match="cut off") as raised:
            [event async for event in events]
    assert raised.value.partial_text == "One two three"


async def test_a_request_of_megabytes_arrives_whole_with_no_warning(recwarn):
    task = "word " * 600_000
    with ChatServer("Read") as server:
        await reply_of(adapter_for(Endpoint("compatible", "m", server.url)), request(task))
    assert server.requests[0]["messages"][-1]["content"] == task
    assert not [each for each in recwarn if "large body" in str(each.message)]


def test_a_script_that_ends_with_connections_open_prints_nothing_about_them():
    with ChatServer("Hi") as server:
        agent = f"pal.Paladin(system_prompt='Go.', model='compatible:m', base_url={server.url!r})"
        code = f"import paladin_nb as pal; print(pal.run({agent}, 'Hi').output)"
        ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("Hi\n", "")


async def test_a_compressed_reply_and_a_compressed_refusal_are_read(monkeypatch):
    def compressed(self, status, kind, content):
        packed = gzip.compress(content.encode())
        self._start(status, {"content-type": kind, "content-encoding": "gzip"}, len(packed))
        self.wfile.write(packed)

    event = 'data: {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}\n\n'
    refusal = '{"error": {"message": "Too spicy."}}'
    monkeypatch.setattr(_Handler, "_stream", lambda s, *_: compressed(s, 200, "text/plain", event))
    monkeypatch.setattr(_Handler, "_fail", lambda s, _: compressed(s, 400, "text/plain", refusal))
    with ChatServer(Fail(), "", "", Fail()) as server:
        llm = adapter_for(Endpoint("compatible", "m", server.url))
        for _ in range(2):  # The SDK makes the requests until one has succeeded.
            if len(server.requests):
                assert (await reply_of(llm)).message.content == "Hi"
                assert (await reply_of(llm)).message.content == "Hi"
            with pytest.raises(LlmError, match="Too spicy"):
                await reply_of(llm)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_certificate_is_checked(monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    tls, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ChatServer("One", "Two")
    tls.load_cert_chain("cert.pem", "key.pem")
    server._http.socket = tls.wrap_socket(server._http.socket, server_side=True)
    llm = adapter_for(Endpoint("compatible", "m", server.url.replace("http:", "https:")))

    async def twice():
        return [(await reply_of(llm)).message.content for _ in range(2)]

    with server:
        with pytest.raises(ModelUnavailable, match=r"\(.*certificate verify failed"):
            asyncio.run(twice())
        trusting = ssl.create_default_context(cafile="cert.pem")
        monkeypatch.setattr("paladin_nb.adapters.llm.transport._TLS", trusting)
        assert asyncio.run(twice()) == ["One", "Two"]


async def test_a_server_that_never_reads_a_large_request_is_given_up_on(monkeypatch):
    monkeypatch.setattr("paladin_nb.adapters.llm.transport.CONNECT_SECONDS", 1.0)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        llm = adapter_for(Endpoint("compatible", "m", url, stall=0.1))
        with pytest.raises(LlmError, match="sent nothing"):
            await reply_of(llm, request("word " * 4_000_000))
