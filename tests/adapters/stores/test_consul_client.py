"""Reaching Consul: tokens, TLS, the environment, and servers that are down or are not Consul."""

import asyncio
import subprocess
import threading
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_registry
from tests.support import programs
from tests.support.kernel import Kernel
from tests.support.mcp_servers import SDK_SERVER
from tests.support.stored_samples import TOOLS
from tests.support.stores import MASTER_TOKEN, PATIENT, Consul, Relay, free_port, server

TOKEN = "CONSUL_HTTP_TOKEN"
ACL = {"enabled": True, "default_policy": "deny", "tokens": {"master": MASTER_TOKEN}}


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in (TOKEN, "CONSUL_CACERT", "CONSUL_CLIENT_CERT", "CONSUL_CLIENT_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """The files of one certificate, which serves as authority, server and client."""
    cert, key = (str(tmp_path_factory.mktemp("tls") / name) for name in ("cert.pem", "key.pem"))
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [programs.require("openssl"), *options.split(), "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return {"CONSUL_CACERT": cert, "CONSUL_CLIENT_CERT": cert, "CONSUL_CLIENT_KEY": key}


@pytest.fixture(scope="module")
def locked(certificate):
    """A Consul that denies all by default, and whose TLS port asks for a certificate."""
    files = dict(zip(("ca_file", "cert_file", "key_file"), certificate.values(), strict=True))
    consul = Consul(acl=ACL, primary_datacenter="dc1", verify_incoming_https=True, **files)
    yield consul
    consul.close()


@pytest.fixture
def url(locked):
    """A registry there that holds the first of `TOOLS`."""
    url = locked.new_url() + PATIENT
    asyncio.run(open_registry(url, variable={TOKEN: MASTER_TOKEN}.get).register(TOOLS[0]))
    return url


@pytest.fixture
def tls_url(locked, url):
    return url.replace("consul:", "consuls:").replace(f":{locked.port}/", f":{locked.tls_port}/")


def token_for(consul, url, right, under="/"):
    prefix = url.split("/")[-1].removesuffix(PATIENT) + under
    rules = f'key_prefix "{prefix}" {{ policy = "{right}" }}'
    policy = {"Name": f"policy{next(consul.numbers)}", "Rules": rules}
    policy = consul.ask("PUT", "acl/policy", json=policy).json()
    token = consul.ask("PUT", "acl/token", json={"Policies": [{"ID": policy["ID"]}]})
    return token.json()["SecretID"]


def assert_all_fail(url, said, hidden=MASTER_TOKEN):
    registry = open_registry(url)
    for call in (
        registry.list_armaments,
        lambda: registry.get(TOOLS[0].name),
        lambda: registry.register(TOOLS[1]),
        lambda: registry.unregister(TOOLS[0].name),
    ):
        with pytest.raises(pal.TransportError, match=said) as raised:
            asyncio.run(call())
        assert "\n" not in str(raised.value)
        assert hidden not in "".join(traceback.format_exception(raised.value))


def listed(url):
    return asyncio.run(open_registry(url).list_armaments())


@contextmanager
def web_server(status, body="", **headers):
    """Something else that speaks HTTP. Yields its port, and the headers of its requests."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield http.server_port, seen
        finally:
            http.shutdown()


@pytest.mark.parametrize(
    ("token", "said"),
    [
        ("", f"permission to read was denied. Set {TOKEN}"),
        ("0b7e4f2a-91c3-4e58-a6d0-3f8c52b19e77", f"does not know the token. Check {TOKEN}"),
        ("first\nline", "character that no token has"),
        ("“pasted”", "character that no token has"),
    ],
)
def test_a_missing_or_wrong_token_is_not_an_empty_registry(url, token, said, monkeypatch):
    monkeypatch.setenv(TOKEN, token)
    assert_all_fail(url, said, hidden=token or MASTER_TOKEN)


@pytest.mark.parametrize("under", ["-other/", "/paladin-registry/version"])
def test_a_token_for_other_keys_is_not_an_empty_registry(locked, url, under, monkeypatch):
    monkeypatch.setenv(TOKEN, token_for(locked, url, "write", under))
    assert_all_fail(url, "has no permission to")


async def test_a_token_that_may_only_read_can_list_until_it_is_replaced(locked, url, monkeypatch):
    monkeypatch.setenv(TOKEN, token_for(locked, url, "read"))
    registry = open_registry(url)
    for call in (lambda: registry.register(TOOLS[1]), lambda: registry.unregister(TOOLS[0].name)):
        with pytest.raises(pal.TransportError, match="has no permission to write"):
            await call()
    assert await registry.list_armaments() == TOOLS[:1]
    monkeypatch.setenv(TOKEN, token_for(locked, url, "write"))
    await registry.register(TOOLS[1])
    assert await registry.unregister(TOOLS[0].name) == TOOLS[0]


def test_the_token_comes_from_the_environment_or_else_from_dotenv(url, monkeypatch):
    Path(".env").write_text(f"{TOKEN}={MASTER_TOKEN}")
    assert listed(url) == TOOLS[:1]
    pal.configure(registry=url)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    pal.configure(registry=url)
    monkeypatch.setenv(TOKEN, "wrong")
    with pytest.raises(pal.TransportError, match="does not know the token"):
        pal.configure(registry=url)


def test_tls_checks_the_server_and_shows_the_clients_certificate(tls_url, certificate, monkeypatch):
    monkeypatch.setenv(TOKEN, MASTER_TOKEN)
    monkeypatch.setenv("CONSUL_HTTP_SSL_VERIFY", "false")
    assert_all_fail(tls_url, "certificate verify failed.*CONSUL_CACERT")
    monkeypatch.setenv("CONSUL_CACERT", "missing.pem")
    assert_all_fail(tls_url, "missing.pem")
    monkeypatch.setenv("CONSUL_CACERT", certificate["CONSUL_CACERT"])
    assert_all_fail(tls_url, "CONSUL_CLIENT_CERT")
    for name, file in certificate.items():
        monkeypatch.setenv(name, file)
    assert asyncio.run(open_registry(tls_url).unregister(TOOLS[0].name)) == TOOLS[0]


def test_an_authority_from_dotenv_gets_only_that_files_token(tls_url, certificate, monkeypatch):
    lines = "".join(f"{name}={file}\n" for name, file in certificate.items())
    Path(".env").write_text(lines)
    monkeypatch.setenv(TOKEN, "the-environments-own")
    with pytest.raises(pal.ConfigurationError, match=f"CACERT is set in .env and {TOKEN} is not"):
        listed(tls_url)
    Path(".env").write_text(f"{lines}{TOKEN}={MASTER_TOKEN}")
    assert listed(tls_url) == TOOLS[:1]


def test_the_wrong_scheme_for_a_port_says_so(url, tls_url):
    assert_all_fail(tls_url.replace("consuls:", "consul:"), "Write consuls://")
    assert_all_fail(url.replace("consul:", "consuls:"), "that the port speaks TLS")


def test_the_url_alone_says_where_a_request_goes(url, monkeypatch):
    monkeypatch.setenv(TOKEN, MASTER_TOKEN)
    monkeypatch.setenv("CONSUL_HTTP_SSL", "true")
    with web_server(502) as (port, seen):
        for name in ("CONSUL_HTTP_ADDR", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert listed(url) == TOOLS[:1]
    assert seen == []


def test_a_redirect_is_not_followed(monkeypatch):
    monkeypatch.setenv(TOKEN, MASTER_TOKEN)
    with (
        web_server(200) as (elsewhere, seen),
        web_server(307, Location=f"http://127.0.0.1:{elsewhere}/") as (port, _),
    ):
        assert_all_fail(f"consul://127.0.0.1:{port}/tools{PATIENT}", "redirect")
    assert seen == []


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (404, "", r"\(HTTP 404\) is not Consul"),
        (200, "[]", r"\(HTTP 200\) is not Consul"),
        (200, "<html>\nWelcome", "is not Consul"),
        (500, "No cluster\nleader for sesame", r"HTTP 500, No cluster leader for \[hidden\]"),
    ],
)
def test_another_server_is_not_an_empty_registry(status, body, said, monkeypatch):
    monkeypatch.setenv(TOKEN, "sesame")
    with web_server(status, body) as (port, _):
        assert_all_fail(f"consul://127.0.0.1:{port}/tools{PATIENT}", said, hidden="sesame")


def test_a_server_that_is_not_there_is_named():
    url = f"consul://127.0.0.1:{free_port()}/tools"
    assert_all_fail(url + PATIENT, rf"at {url} failed: \[\w+ \d+\] [\w ]+refused")


def test_a_restarted_server_is_used_again():
    consul = server("consul")
    registry = open_registry(url := consul.new_url() + PATIENT)
    asyncio.run(registry.register(TOOLS[0]))
    consul.stop()
    try:
        assert_all_fail(url, "the server is running")
    finally:
        consul.start()
    assert asyncio.run(registry.list_armaments()) == TOOLS[:1]


def test_a_silent_server_is_given_up_on_and_holds_no_thread():
    with Relay(server("consul").new_url() + PATIENT, timeout=0.3) as relay:
        relay.mode, before = "hung", set(threading.enumerate())
        assert_all_fail(relay.url, r"no answer in 0\.3 s")
        for thread in set(threading.enumerate()) - before:
            if thread.name == "paladin-store":
                thread.join(20)
                assert not thread.is_alive()


def test_a_second_kernel_sees_the_tools_of_one_that_has_stopped(locked, url, tmp_path):
    opening = f"%load_ext paladin_nb\nimport os, paladin_nb as pal\n%paladin registry {url}"
    with Kernel(tmp_path, env={TOKEN: MASTER_TOKEN}) as teacher:
        assert teacher.run(opening).text.endswith(url.removesuffix(PATIENT))
        teacher.run(f"@pal.tool\ndef tide(key=os.environ['{TOKEN}']): ...")
        teacher.run(f"pal.add_mcp('sdk', command={SDK_SERVER!r})\n%paladin tools")
    assert MASTER_TOKEN not in str(locked.contents(url))
    with Kernel(tmp_path, env={TOKEN: token_for(locked, url, "read")}) as pupil:
        pupil.run(opening)
        table = pupil.run("%paladin tools").text
    assert "tide" in table
    assert "sdk__" in table
