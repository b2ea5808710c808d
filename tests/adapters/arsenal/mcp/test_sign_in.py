import os
import socket
import stat
import time
from pathlib import Path

import httpx2
import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.mcp_oauth_server import CLIENT_ID, CLIENT_SECRET, Guarded, browse, land, link_in
from tests.support.mcp_servers import (
    SDK_SERVER,
    Listening,
    Person,
    Run,
    listed,
    reserved_port,
    state,
)

WHOAMI, ERASE = call("whoami"), call("erase")


@pytest.fixture
def far():
    with Guarded() as server:
        pal.add_mcp("far", url=server.url, trust=True)
        yield server


def robot(far, **changes):
    oauth = {"client_id": CLIENT_ID, "client_secret": "${ROBOT}", "issuer": far.issuer}
    oauth |= {"grant": "client_credentials", **changes}
    given = {name: value for name, value in oauth.items() if value}
    return pal.add_mcp("far", url=far.url, trust=True, oauth=given)


def kept():
    return [path for path in Path(os.environ["XDG_STATE_HOME"]).rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "signs_in",
    [browse, land, lambda shown: f' "{land(shown).removeprefix("http://")}" '],
    ids=["here", "pasted", "pasted untidily"],
)
def test_one_sign_in_serves_later_scripts(far, monkeypatch, new_script, signs_in):
    person = Person(monkeypatch, signs_in)
    assert Run(["far"], WHOAMI).result.output == "You are ada, with [hidden]."
    assert len(person.unseen) == 1
    pal.remove_mcp("far")
    new_script()
    assert Run([pal.McpServer("far", url=far.url, trust=True)], WHOAMI).result.success


def test_the_prompt_comes_again_until_the_right_address_is_there(far, monkeypatch):
    def forged(shown):
        return land(shown).replace("state=", "state=x")

    def knocks(shown):
        assert httpx2.get(forged(shown), trust_env=False).status_code == 404
        return ""

    person = Person(monkeypatch, link_in, forged, knocks, land)
    assert Run(["far"], WHOAMI).result.success
    assert ["not the address" in each for each in person.shown] == [False, True, True, False]
    assert "has not come back yet" in person.shown[3]


def test_nothing_listens_once_the_sign_in_has_ended(far, monkeypatch):
    person = Person(monkeypatch, land)
    pal.login_mcp("far")
    with pytest.raises(httpx2.ConnectError):
        httpx2.get(person.unseen[0], trust_env=False)


def test_tokens_are_the_users_alone_and_reach_no_record_or_registry(far, monkeypatch, capsys):
    pal.configure(records="records", registry="sqlite:///tools.db")
    Person(monkeypatch, land)
    model = ScriptedLlm(WHOAMI, "Done.", recorded=True)
    result = pal.run(pal.Paladin(system_prompt="Call.", model=model, tools=["far"]), "Go.")
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    everything = str([files, result.model_dump_json(), model.requests, capsys.readouterr()])
    assert "You are ada" in str(files)
    assert [secret for secret in far.issued if secret in everything] == []
    [store] = kept()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (store, store.parent)] == [0o600, 0o700]


def test_a_refresh_token_that_a_tool_prints_is_hidden(far, monkeypatch):
    def leak() -> str:
        return " ".join(far.refresh_tokens)

    Person(monkeypatch, browse)
    assert Run(["far", leak], call("leak")).result.output == "[hidden]"


def test_a_token_is_renewed_unasked_and_a_revoked_one_takes_a_new_sign_in(far, monkeypatch):
    person = Person(monkeypatch, browse, browse)
    Run(["far"])
    far.tokens.clear()
    assert (Run(["far"], WHOAMI).result.success, len(person.shown)) == (True, 1)
    far.tokens.clear()
    far.refresh_tokens.clear()
    assert (Run(["far"], WHOAMI).result.success, len(person.shown)) == (True, 2)
    assert far.calls == ["whoami"] * 2


def test_calls_that_need_another_scope_ask_once_and_off_the_clock(far, monkeypatch):
    def slowly(shown):
        time.sleep(2.5)
        return browse(shown)

    pal.add_mcp("far", url=far.url, trust=True, timeout=2)
    person = Person(monkeypatch, browse, slowly)
    assert [each.success for each in Run(["far"], [ERASE] * 3).results] == [True] * 3
    assert "It asks for: read write" in person.shown[1]
    assert far.calls == ["erase"] * 3


def test_a_scope_that_is_not_given_fails_that_call_alone(far, monkeypatch):
    Person(monkeypatch, browse, "n")
    first, again, other = Run(["far"], ERASE, ERASE, WHOAMI).results
    assert first.error == again.error == "The sign-in to MCP server far was cancelled."
    assert (other.success, far.calls) == (True, ["whoami"])


def test_with_no_one_to_ask_the_error_names_the_ways_in_and_nothing_is_registered(far):
    with pytest.raises(pal.TransportError, match=r"mcp login far.*--oauth.*--header"):
        Run(["far"])
    assert (state("far"), set(far.paths), kept()) == ("needs sign-in", {"/mcp"}, [])
    with pytest.raises(pal.TransportError, match="No one can be asked"):
        pal.login_mcp("far")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("consents", "failed: 'access_denied'. Ask your administrator"),
        ("registers", r"redirects to http://127\.0\.0\.1:\d+/\w+/callback .*--oauth client_id"),
        ("takes_tokens", "refuses you, though you signed in"),
    ],
)
@pytest.mark.parametrize("signs_in", [browse, land])
def test_a_sign_in_that_fails_says_why(far, monkeypatch, fault, message, signs_in):
    setattr(far, fault, False)
    Person(monkeypatch, signs_in)
    with pytest.raises(pal.TransportError, match=message):
        Run(["far"])


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_registered_client_comes_back_to_its_own_address(far, monkeypatch, is_taken):
    far.registers = False
    with reserved_port() as port:
        far.redirects[CLIENT_ID] = back = f"http://127.0.0.1:{port}/back"
    pal.add_mcp("far", url=far.url, oauth={"client_id": CLIENT_ID, "redirect_uri": back})
    Person(monkeypatch, land if is_taken else browse)
    with socket.create_server(("127.0.0.1", port if is_taken else 0)):
        pal.login_mcp("far")
    assert state("far") == "connected"


def test_signing_out_revokes_and_forgets(far, monkeypatch):
    Person(monkeypatch, browse, "n")
    pal.login_mcp("far")
    pal.logout_mcp("far")
    assert (far.refresh_tokens, state("far")) == ({}, "not connected")
    with pytest.raises(pal.TransportError, match="cancelled"):
        Run(["far"])


def test_a_damaged_store_is_named(far, monkeypatch):
    Person(monkeypatch, browse)
    Run(["far"])
    kept()[0].write_text("Not a database. " * 100)
    assert f"cannot be kept in {kept()[0].parent}" in Run(["far"], WHOAMI).result.error


def test_client_credentials_need_no_one_and_are_never_shared(far, monkeypatch):
    pal.configure(registry=(registry := pal.InMemoryRegistry()))
    robot(far, client_secret=CLIENT_SECRET, scope="read write")
    assert Run(["far"], ERASE).result.success
    far.tokens.clear()
    assert Run(["far"], ERASE).result.success
    shared = listed(registry)["far__erase"].origin["mcp"]["oauth"]
    assert shared["client_secret"] == "${FAR_CLIENT_SECRET}"
    assert CLIENT_SECRET.encode() not in kept()[0].read_bytes()


def test_a_server_on_legacy_sse_gets_its_token_too(far, monkeypatch):
    monkeypatch.setenv("ROBOT", CLIENT_SECRET)
    monkeypatch.setattr(far, "issue", lambda table, scope: "open-sesame-0123")
    [server] = robot(far)
    with Listening([*SDK_SERVER, "sse", "{port}"], "/events", TOKEN="open-sesame-0123") as old:
        pal.add_mcp(server, url=old.url)
        assert Run(["far"], call("add", a=1, b=2)).result.output == 3


def test_a_wrong_secret_is_named_and_not_shown(far, monkeypatch):
    monkeypatch.setenv("ROBOT", "wr0ng-Zq81xLw5Tk")
    robot(far)
    with pytest.raises(pal.TransportError, match="Check the client's id") as raised:
        Run(["far"])
    assert "wr0ng" not in str(raised.value)


def test_a_secret_goes_to_no_issuer_that_a_server_or_a_projects_file_chose(far, monkeypatch):
    monkeypatch.setenv("ROBOT", CLIENT_SECRET)
    robot(far, issuer=None)
    with pytest.raises(pal.TransportError, match=f"add --oauth issuer='{far.issuer}'"):
        Run(["far"])
    Path(".env").write_text(f"WHERE={far.issuer}")
    robot(far, issuer="${WHERE}")
    with pytest.raises(pal.TransportError, match=r"WHERE is set in \.env and ROBOT is not"):
        Run(["far"])
    assert "/token" not in far.paths


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"oauth": {"clientId": "a"}}, "no setting 'clientId', only client_id"),
        ({"oauth": {"client_id": ""}}, "has no value"),
        ({"oauth": {"grant": "password"}}, "grant in oauth must be"),
        ({"oauth": {"grant": "client_credentials", "client_id": "a"}}, "client_secret or a"),
        ({"oauth": {"client_secret": "${S}"}}, "needs the client_id"),
        ({"oauth": {"scope": "a"}, "headers": {"authorization": "${T}"}}, "no Authorization"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(options, message):
    with pytest.raises(pal.ConfigurationError, match=message):
        pal.McpServer("far", url="https://far.invalid/mcp", **options)


def test_a_command_has_no_sign_in(plain):
    pal.add_mcp(plain.server())
    with pytest.raises(pal.ConfigurationError, match="is a command, so it has no sign-in"):
        pal.login_mcp("plain")
