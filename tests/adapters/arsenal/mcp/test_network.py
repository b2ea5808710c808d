"""Proxies and certificates, for a server and for its sign-in. All of it is on loopback."""

import socketserver

import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.mcp_oauth_server import CLIENT_ID, CLIENT_SECRET, Guarded
from tests.support.mcp_servers import Run, reserved_port
from tests.support.network import PlainHttp, Socks, company_tls, only_proxy, serving

__all__ = ["only_proxy"]


def whoami(url, issuer=None):
    robot = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "grant": "client_credentials"}
    oauth = {**robot, "issuer": issuer} if issuer else {}
    return Run([pal.McpServer("far", url=url, trust=True, oauth=oauth)], call("whoami")).result


@pytest.mark.parametrize("scheme", ["http", "socks5", "nonsense"])
def test_a_server_on_loopback_and_its_issuer_are_reached_directly(only_proxy, scheme):
    with reserved_port() as port, Guarded() as far:
        only_proxy(f"{scheme}://127.0.0.1:{port}")
        assert whoami(far.url, far.issuer).success
        far.is_open = True
        assert whoami(far.url.replace("127.0.0.1", "localhost")).success


def test_any_other_is_reached_through_a_socks_proxy(only_proxy):
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks)
    with proxy, serving(proxy) as address, Guarded(is_open=True) as far:
        proxy.names, proxy.target = [], far.server_address
        only_proxy(f"socks5://{address}")
        assert whoami("http://far.invalid/mcp").success
    assert set(proxy.names) == {"far.invalid"}


@pytest.mark.parametrize(
    ("scheme", "fix"), [("socks5", "any proxy"), ("socks4", "ALL_PROXY.*socks5://")]
)
def test_a_proxy_that_cannot_be_used_is_pointed_at(only_proxy, scheme, fix):
    with socketserver.TCPServer(("127.0.0.1", 0), PlainHttp) as other, serving(other) as address:
        only_proxy(f"{scheme}://me:hunter2@{address}")
        with pytest.raises(pal.TransportError, match=fix) as raised:
            whoami("http://far.invalid/mcp")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("signs_in", [False, True])
def test_a_companys_authority_is_trusted_once_the_setting_is_set(monkeypatch, signs_in):
    with Guarded(company_tls(), is_open=not signs_in) as far:
        issuer = far.issuer if signs_in else None
        with pytest.raises(pal.TransportError, match=r"not trusted.*SSL_CERT_FILE"):
            whoami(f"{far.url}?1", issuer)
        monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
        with pytest.raises(pal.TransportError, match="SSL_CERT_FILE cannot be read"):
            whoami(f"{far.url}?2", issuer)
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
        assert whoami(far.url, issuer).success
        with pytest.raises(pal.TransportError, match=r"mismatch.*host name"):
            whoami(far.url.replace("127.0.0.1", "localhost"), issuer)
