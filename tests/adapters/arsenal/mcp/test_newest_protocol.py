import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.mcp_servers import SDK_SERVER, Listening, Person, Run, eventually, listed, state

TOKEN = "open-sesame-0123"
HEADERS = {"Authorization": "Bearer ${MODERN_PASS}"}


@pytest.fixture(scope="module")
def http():
    with Listening([*SDK_SERVER, "http", "{port}"], "/mcp", TOKEN=TOKEN) as server:
        yield server


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("MODERN_PASS", TOKEN)


@pytest.mark.parametrize("kind", ["stdio", "http"])
def test_changes_and_cancellation_get_through(kind, http):
    pal.configure(registry=(registry := pal.InMemoryRegistry()))
    target = {"url": http.url, "headers": HEADERS} if kind == "http" else {"command": SDK_SERVER}
    pal.add_mcp("new", trust=True, timeout=3, **target)
    run = Run(["new"], call("protocol"), call("add", a=1, b=2), call("grow"), call("hang"))
    assert [result.output for result in run.results[:2]] == ["2026-07-28", 3]
    eventually(lambda: "new__grown" in listed(registry))
    eventually(lambda: Run(["new"], call("history")).result.output == ["started", "cancelled"])


def test_a_picture_of_several_megabytes_arrives(http):
    server = pal.McpServer("new", url=http.url, headers=HEADERS, trust=True)
    assert len(Run([server], call("large_picture")).result.images[0].data) == 4_000_000


def test_a_missing_or_wrong_token_says_what_to_do(http, monkeypatch):
    with pytest.raises(pal.TransportError, match=r"HTTP 401.*valid token \(--header\)"):
        Run([pal.McpServer("new", url=http.url, headers={"Authorization": "Bearer wrong"})])
    Person(monkeypatch)
    with pytest.raises(pal.TransportError, match=r"Give it a token \(--header\)"):
        Run([pal.McpServer("new", url=http.url)])


def test_a_wrong_path_says_what_to_try(http):
    with pytest.raises(pal.TransportError, match=r"HTTP 404\. Check the path"):
        Run([pal.McpServer("new", url=f"{http.url}s", headers=HEADERS)])


def test_sse_is_found_at_any_path_and_survives_a_restart():
    with Listening([*SDK_SERVER, "sse", "{port}"], "/events", TOKEN=TOKEN) as server:
        pal.add_mcp("old", url=server.url, headers=HEADERS, trust=True)
        assert len(Run(["old"], call("large_picture")).result.images) == 1
        server.stop()
        eventually(lambda: state("old") != "connected")
        assert "cannot be reached" in Run(["old"], call("add", a=1, b=2)).result.error
        server.start()
        assert Run(["old"], call("add", a=1, b=2)).result.output == 3
