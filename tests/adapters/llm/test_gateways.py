"""Azure's addresses, and the certificates and proxies of a company's network, all on loopback."""

import socketserver
from urllib.parse import urlsplit

import pytest

import paladin_nb as pal
from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.llm import address_and_key, agent, as_a_model_sees, ask
from tests.support.network import PlainHttp, Socks, company_tls, only_proxy, serving
from tests.support.provider_servers import SERVERS
from tests.support.records import FOLDER, restart

__all__ = ["only_proxy"]
pytestmark = pytest.mark.usefixtures("waits")

VERSION = "?api-version=2025-01-01-preview"
DEPLOYMENT = "/openai/deployments/mini"
KEY = "a1b2c3d4e5f6a7b8c9d0"


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def at(server, path):
    return f"http://{urlsplit(server.url).netloc}{path}"


@pytest.mark.parametrize("provider", ["compatible", "openai"])
@pytest.mark.parametrize(
    ("speaks", "pasted", "route"),
    [
        ("compatible", f"{DEPLOYMENT}/chat/completions", f"{DEPLOYMENT}/chat/completions"),
        ("compatible", f"{DEPLOYMENT}/", f"{DEPLOYMENT}/chat/completions"),
        ("compatible", "/models/chat/completions", "/models/chat/completions"),
        ("openai", "/openai/responses", "/openai/responses"),
    ],
)
def test_an_address_from_azures_portal_works(provider, speaks, pasted, route, monkeypatch):
    monkeypatch.setenv("PALADIN_API_KEY", KEY)
    with SERVERS[speaks](Fail(500), Say(calls=[("add", {"a": 1, "b": 2})]), "3") as server:
        server.path = route + VERSION
        azure = agent(f"{provider}:mini", at(server, pasted + VERSION), tools=[add])
        assert pal.run(azure, "Add").output == "3"
    assert [each["api-key"] for each in server.headers] == [KEY] * 3


@pytest.mark.parametrize("provider", SERVERS)
def test_any_query_is_sent_as_it_was_written(provider):
    with SERVERS[provider]("Hi") as server:
        server.path += "?team=a%2Fb&tag=1&tag=2"
        url = f"{server.url}/?team=a%2Fb&tag=1&tag=2#part"
        assert pal.run(agent(f"{provider}:m", url), "Hi").output == "Hi"


def test_an_entra_token_goes_only_as_a_bearer_and_other_servers_get_no_api_key(monkeypatch):
    with ChatServer("One", "Two") as server:
        monkeypatch.setenv("PALADIN_API_KEY", KEY)
        ask(server)
        server.path += VERSION
        monkeypatch.setenv("PALADIN_API_KEY", "eyJhbGciOi.eyJzdWIi.c2lnbmVk")
        pal.run(agent("compatible:m", server.url + VERSION), "Hi")
    assert ["api-key" in each for each in server.headers] == [False, False]
    assert server.headers[1]["authorization"].startswith("Bearer eyJ")


async def test_a_bare_azure_resource_gets_its_apis_path():
    """The address is only worked out. Nothing connects."""
    host = "https://example.services.ai.azure.com"
    assert (await address_and_key("openai", f"{host}/"))[0] == f"{host}/openai/v1"
    assert (await address_and_key("anthropic", host))[0] == f"{host}/anthropic"
    pasted = f"{host}/anthropic/v1/messages"
    assert (await address_and_key("anthropic", pasted))[0] == f"{host}/anthropic"


@pytest.mark.parametrize("name", ["code", "subscription-key", "sig"])
def test_a_key_in_the_query_is_in_no_record_and_another_replays(name):
    restart()
    mine, yours = f"Zq8{name[:3]}Lm2+Xw91k==", f"Tn4{name[:3]}Vb7Hs30p"
    with ChatServer("Hi") as server:
        server.path += f"?{name}={mine}"
        pal.run(agent("compatible:m", f"{server.url}?{name}={mine}"), "Hi")
    assert "Zq8" not in "".join(path.read_text() for path in FOLDER.rglob("*.json"))
    restart("strict")
    assert pal.run(agent("compatible:m", f"{server.url}?{name}={yours}"), "Hi").output == "Hi"


def test_a_key_in_the_query_is_hidden_from_the_moment_that_it_is_set(monkeypatch):
    monkeypatch.setenv("PALADIN_BASE_URL", "http://box.invalid/v1?code=Ab3dEf6hIj9lMn2p")
    pal.configure(base_url="http://box.invalid/v1?a=1&code=Qr5tUv8xYz1bCd4f")
    assert as_a_model_sees("Ab3dEf6hIj9lMn2p, Qr5tUv8xYz1bCd4f") == "[hidden], [hidden]"


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://box", "http://", "http://box:port", "http://a b/v1", KEY]
)
def test_a_base_url_that_is_no_url_is_refused_when_it_is_set(url):
    for set_it in (lambda: agent("compatible:m", url), lambda: pal.configure(base_url=url)):
        with pytest.raises(pal.ConfigurationError, match="base_url is not an http") as caught:
            set_it()
        assert KEY not in str(caught.value)


@pytest.mark.parametrize("variable", ["PALADIN_BASE_URL", "OPENAI_BASE_URL", "OLLAMA_HOST"])
def test_a_variable_that_holds_no_url_is_named(variable, monkeypatch):
    monkeypatch.setenv(variable, "ftp://box")
    provider = variable.partition("_")[0].lower().replace("paladin", "compatible")
    with pytest.raises(pal.ConfigurationError, match=f"{variable} is not an http"):
        pal.run(agent(f"{provider}:m"), "Hi")


@pytest.fixture
def secure():
    """A server whose certificate is for 127.0.0.1, from a company's authority in `ca.pem`."""
    tls, server = company_tls(), ChatServer("Hi")
    server._http.socket = tls.wrap_socket(server._http.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    with server:
        yield server


def test_a_companys_authority_is_trusted_once_the_setting_that_is_named_is_set(
    secure, monkeypatch, tmp_path
):
    with pytest.raises(pal.ModelUnavailable, match=r"issuer.*SSL_CERT_FILE") as caught:
        ask(secure)
    assert "Start" not in str(caught.value)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(pal.ModelUnavailable, match=r"SSL_CERT_FILE cannot be read \(No such"):
        ask(secure)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert ask(secure).output == "Hi"
    secure.url = secure.url.replace("127.0.0.1", "localhost")
    with pytest.raises(pal.ModelUnavailable, match=r"mismatch.*host name"):
        ask(secure)


def test_https_to_a_plain_server_says_so():
    server = socketserver.TCPServer(("127.0.0.1", 0), PlainHttp)
    with server, serving(server) as address, pytest.raises(pal.LlmError, match="speak plain http"):
        pal.run(agent("compatible:m", f"https://{address}/v1"), "Hi")


@pytest.mark.parametrize("provider", ["compatible", "anthropic"])
def test_a_socks_proxy_is_used(provider, only_proxy):
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks)
    with proxy, serving(proxy) as address, SERVERS[provider]("Hi") as server:
        proxy.names, proxy.target = [], ("127.0.0.1", urlsplit(server.url).port)
        only_proxy(f"socks5://{address}")
        url = server.url.replace("127.0.0.1", "gateway.invalid")
        assert pal.run(agent(f"{provider}:m", url), "Hi").output == "Hi"
    assert proxy.names == ["gateway.invalid"]


@pytest.mark.parametrize(
    ("scheme", "words"), [("socks5", "any proxy"), ("socks4", "ALL_PROXY.*socks5://")]
)
def test_a_proxy_that_cannot_be_used_is_pointed_at(scheme, words, only_proxy):
    with socketserver.TCPServer(("127.0.0.1", 0), PlainHttp) as other, serving(other) as address:
        only_proxy(f"{scheme}://user:{KEY}@{address}")
        with pytest.raises(pal.ModelUnavailable, match=words) as caught:
            pal.run(agent("compatible:m", f"http://{scheme}.invalid/v1"), "Hi")
    assert KEY not in str(caught.value)
