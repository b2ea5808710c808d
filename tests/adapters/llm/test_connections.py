import asyncio
import threading

from paladin_nb.adapters.llm import connections
from tests.support.chat_server import ChatServer, Say
from tests.support.llm import model, reply_of, until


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
