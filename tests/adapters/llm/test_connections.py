import asyncio
import gzip
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing

import pytest

import paladin_nb as pal
from tests.support.chat_server import ChatServer, Fail, Say, _Handler
from tests.support.llm import (
    adapter,
    agent,
    allow_idling,
    allow_silence,
    ask,
    model,
    reply_of,
    request,
    until,
)
from tests.support.provider_servers import SERVERS


def in_a_script(url, **variables):
    """A new process that asks twice and prints the answers."""
    code = (
        "import sys, paladin_nb as pal\n"
        "agent = pal.Paladin(system_prompt='Go.', model='compatible:m', base_url=sys.argv[1])\n"
        "print(pal.run(agent, 'Hi').output, pal.run(agent, 'Hi').output)"
    )
    command = [sys.executable, "-c", code, url]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


async def test_hundreds_of_requests_are_open_at_once():
    release = threading.Event()
    with ChatServer(lambda body: Say("Hi", hold=release)) as server:
        asker = agent("compatible:m", server.url)
        runs = asyncio.gather(*(pal.arun(asker, "Hi") for _ in range(220)))
        await until(lambda: len(server.requests) == 220 or runs.done())
        release.set()
        assert {result.output for result in await runs} == {"Hi"}


async def test_idle_connections_close_and_a_later_request_opens_another(monkeypatch):
    allow_idling(monkeypatch, 0.05)
    with ChatServer("One", "Two") as server:
        llm = model("compatible:m", server.url)
        await reply_of(llm)
        await until(lambda: not server.open_sockets)
        assert (await reply_of(llm)).message.content == "Two"
    assert server.connections == 2


def test_a_line_separator_in_a_reply_does_not_end_its_event(monkeypatch):
    text = "one\u2028two\x85three"
    event = {"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]}

    def unescaped(self, *details):
        data = f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()
        self._start(200, {"content-type": "text/event-stream"}, len(data))
        self.wfile.write(data)

    monkeypatch.setattr(_Handler, "_stream", unescaped)
    with ChatServer("") as server:
        assert ask(server).output == text


def test_connections_close_with_their_event_loop():
    async def many(llm):
        replies = await asyncio.gather(*(reply_of(llm) for _ in range(40)))
        return {reply.message.content for reply in replies}

    with ChatServer(lambda body: "Hi") as server:
        llm = model("compatible:m", server.url)
        assert [asyncio.run(many(llm)) for _ in range(2)] == [{"Hi"}] * 2
        asyncio.run(until(lambda: not server.open_sockets))


def test_leaving_a_stream_closes_its_connection():
    with ChatServer(Say("So far", hold=threading.Event())) as server:
        with closing(pal.stream(agent("compatible:m", server.url), "Hi")) as chunks:
            assert next(chunks).text == "So far"
        assert server.hung_up.wait(30)


@pytest.mark.parametrize("provider", ["compatible", "openai", "anthropic"])
def test_a_lone_surrogate_is_replaced(provider):
    with SERVERS[provider]("One", "Two") as server:
        for _ in range(2):
            ask(server, f"{provider}:m", "Grüße \udcff!")
    assert all("Grüße ?!" in str(body) for body in server.requests)


def test_a_proxy_does_not_see_loopback_traffic(monkeypatch):
    with ChatServer("Direct") as server, ChatServer() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert ask(server).output == "Direct"
    assert proxy.connections == 0


@pytest.mark.parametrize("provider", ["compatible", "openai", "anthropic"])
def test_a_later_run_has_the_same_connection_and_headers(provider, monkeypatch):
    monkeypatch.setenv("PALADIN_API_KEY", "the-first-key")
    with SERVERS[provider]("One", "Two") as server:
        ask(server, f"{provider}:m", "Short")
        assert ask(server, f"{provider}:m", "A longer one").output == "Two"
    first, second = server.headers
    assert int(second.pop("content-length")) > int(first.pop("content-length"))
    assert first == second
    assert server.connections == 1


def test_each_key_is_sent_with_its_own_requests(monkeypatch):
    keys = ["the-first-key", "the-second-key", None] * 2
    with ChatServer(lambda body: "Hi") as server:
        for key in keys:
            monkeypatch.setenv("PALADIN_API_KEY", key or "")
            ask(server)
    assert [each.get("authorization") for each in server.headers] == [
        key and f"Bearer {key}" for key in keys
    ]


def test_a_later_request_is_refused_in_the_same_words_as_a_first():
    refusal, errors = Fail(429, "Slow down.", headers={"retry-after": "700"}), []
    with ChatServer(refusal, "Hi", refusal) as server:
        for _ in range(3):
            try:
                ask(server)
            except pal.LlmError as error:
                errors.append((str(error), error.status, error.retry_after, error.is_retryable))
    assert errors == [errors[0]] * 2
    assert errors[0][1:] == (429, 700, True)


def test_no_redirect_is_followed():
    with ChatServer() as elsewhere:
        moved = Fail(307, headers={"location": f"{elsewhere.url}/chat/completions"})
        with ChatServer(moved, "Hi", moved) as server:
            with pytest.raises(pal.ModelUnavailable):
                ask(server)
            ask(server)
            with pytest.raises(pal.ModelUnavailable):
                ask(server)
    assert elsewhere.connections == 0


def test_the_newest_cookie_goes_back(waits):
    def setting(value):
        return Fail(500, headers={"set-cookie": f"node={value}; Path=/"})

    with ChatServer(setting("a"), "One", setting("b"), "Two") as server:
        ask(server)
        ask(server)
    assert [each.get("cookie") for each in server.headers] == [None, "node=a", "node=a", "node=b"]


def test_a_user_and_password_in_the_address_become_basic_authorization():
    with ChatServer("One", "Two") as server:
        for _ in range(2):
            pal.run(agent("compatible:m", server.url.replace("//", "//ann:word@")), "Hi")
    assert [each["authorization"] for each in server.headers] == ["Basic YW5uOndvcmQ="] * 2


def test_a_proxy_carries_other_traffic(monkeypatch):
    class Proxy(ChatServer):
        path = "http://models.invalid/v1/chat/completions"

    with Proxy("One", "Two") as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        far = agent("compatible:m", "http://models.invalid/v1")
        assert [pal.run(far, "Hi").output for _ in range(2)] == ["One", "Two"]


async def test_a_slow_reader_gets_what_came_before_a_connection_broke():
    with ChatServer(Say(["One", " two", " three"], delay=0.01, cut="drop")) as server:
        events = adapter("compatible:m", server.url).stream(request())
        await anext(events)
        await until(lambda: not server.open_sockets)
        await asyncio.sleep(0.05)
        with pytest.raises(pal.LlmError, match="cut off") as raised:
            [event async for event in events]
    assert raised.value.partial_text == "One two three"


async def test_a_request_of_megabytes_arrives_whole_with_no_warning(recwarn):
    task = "word " * 600_000
    with ChatServer("Read") as server:
        await reply_of(model("compatible:m", server.url), request(task))
    assert server.requests[0]["messages"][-1]["content"] == task
    assert not [each for each in recwarn if "large body" in str(each.message)]


def test_a_script_that_ends_with_connections_open_prints_nothing_about_them():
    with ChatServer("One", "Two") as server:
        ended = in_a_script(server.url)
    assert (ended.stdout, ended.stderr) == ("One Two\n", "")


def test_a_compressed_reply_and_a_compressed_refusal_are_read(monkeypatch):
    def compressed(self, status, kind, content):
        packed = gzip.compress(content.encode())
        self._start(status, {"content-type": kind, "content-encoding": "gzip"}, len(packed))
        self.wfile.write(packed)

    event = 'data: {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}\n\n'
    refusal = '{"error": {"message": "Too spicy."}}'
    monkeypatch.setattr(_Handler, "_stream", lambda s, *_: compressed(s, 200, "text/plain", event))
    monkeypatch.setattr(_Handler, "_fail", lambda s, _: compressed(s, 400, "text/plain", refusal))
    with ChatServer(Fail(), "", "", Fail()) as server:
        with pytest.raises(pal.LlmError, match="Too spicy"):
            ask(server)
        assert [ask(server).output for _ in range(2)] == ["Hi", "Hi"]
        with pytest.raises(pal.LlmError, match="Too spicy"):
            ask(server)


async def test_a_server_that_never_reads_a_large_request_is_given_up_on(monkeypatch):
    allow_silence(monkeypatch, 0.1)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        llm = adapter("compatible:m", url)
        with pytest.raises(pal.LlmError, match="sent nothing"):
            await reply_of(llm, request("word " * 4_000_000))
