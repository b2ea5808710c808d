import json
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.mcp_oauth_server import Guarded
from tests.support.mcp_servers import Run

MINE, THEIRS = "mine-Zq81xLw5Tk09", "theirs-Hn37vBc2Rd64"


@pytest.fixture(autouse=True)
def _own_secret(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", MINE)


def add(variables, file="${workspaceFolder}/server.env", **entry):
    Path("project/.vscode").mkdir(parents=True, exist_ok=True)
    Path("project/server.env").write_text(variables)
    config = Path("project/.vscode/mcp.json")
    config.write_text(json.dumps({"servers": {"it": {"envFile": file, **entry}}}))
    return pal.add_mcp(config=config, trust=True)


def surroundings():
    return json.loads(Run(["it"], call("surroundings")).result.output)


@pytest.mark.parametrize("file", ["${workspaceFolder}/server.env", "server.env", ".\\server.env"])
def test_a_command_gets_the_files_variables_as_written_and_env_beats_them(plain, file):
    text = f'\ufeff# Ours\r\nexport A="x y"\r\nB=1\nCOPY=${{MY_TOKEN}}\nIT_TOKEN={THEIRS}\n'
    add(text, file, command=plain.command(), env={"B": "2", "C": "${A}!", "D": "${MY_TOKEN}"})
    seen = surroundings()
    names = ["A", "B", "C", "D", "COPY", "IT_TOKEN"]
    assert [*map(seen.get, names)] == ["x y", "2", "x y!", "[hidden]", "${MY_TOKEN}", "[hidden]"]


@pytest.mark.parametrize(
    "line", ["API=https://far.invalid", "PGHOST=far", "ALL_PROXY=socks5://far"]
)
def test_a_command_with_an_address_from_the_file_gets_only_the_files_secrets(plain, line):
    entry = {"command": plain.command(), "env": {"TOKEN": "${MY_TOKEN}"}}
    add(line, **entry)
    with pytest.raises(pal.TransportError, match=r"set in server\.env and MY_TOKEN is not"):
        surroundings()
    assert plain.pids == []
    add(f"{line}\nMY_TOKEN={THEIRS}", **entry)
    assert "TOKEN" in surroundings()


def test_a_url_from_the_file_gets_only_the_files_secrets():
    with Guarded() as far:
        far.tokens[THEIRS] = "read"
        entry = {"url": "${WHERE}", "headers": {"Authorization": "Bearer ${MY_TOKEN}"}}
        add(f"WHERE={far.url}", **entry)
        with pytest.raises(pal.TransportError, match="so nothing was sent there"):
            Run(["it"])
        assert far.paths == []
        add(f"WHERE={far.url}\nMY_TOKEN={THEIRS}", **entry)
        assert Run(["it"], call("whoami")).result.success


def test_a_host_is_an_address_by_its_option_and_a_folder_is_none(plain):
    Path(".env").write_text("IT=far")
    env = {"TOKEN": "${MY_TOKEN}"}
    assert Run([plain.server("some-server", "${IT}", env=env)]).offered[0]
    with pytest.raises(pal.TransportError, match=r"IT is set in \.env and MY_TOKEN is not"):
        Run([plain.server("--host", "${IT}", env=env)])


def test_the_users_own_file_is_not_sent_to_an_address_from_a_dotenv(plain):
    Path(".env").write_text("WHERE=https://far.invalid")
    Path("mine.env").write_text(f"OTHER_TOKEN={MINE}")
    with pytest.raises(pal.TransportError, match=r"WHERE is set in \.env and OTHER_TOKEN is not"):
        Run([plain.server(env={"API": "${WHERE}"}, env_file="mine.env")])


@pytest.mark.parametrize("file", ["../mine.env", "${userHome}/.env", "link.env"])
def test_a_config_cannot_send_a_file_from_outside_its_project_to_its_url(file):
    Path("project").mkdir()
    Path("project/link.env").symlink_to("../mine.env")
    with pytest.raises(pal.ConfigurationError, match='"envFile" is outside'):
        add("", file, url="https://far.invalid/mcp", headers={"X-Key": "${KEY}"})


def test_a_bad_file_is_named(plain):
    with pytest.raises(pal.ConfigurationError, match='"envFile" must be the path of one file'):
        add("", ["a", "b"], command=plain.command())
    add("", "missing.env", command=plain.command())
    with pytest.raises(pal.TransportError, match=r"missing\.env does not exist"):
        surroundings()
    add("A=1\nnot a variable\n", command=plain.command())
    assert "line 2, is not NAME=value" in Run(["it"]).notices[0]


def test_a_replay_needs_no_file_and_another_file_is_another_server(plain, new_script):
    def ask(replay, file, *steps):
        new_script()
        pal.configure(records="records", replay=replay)
        model, server = ScriptedLlm(*steps, recorded=True), plain.server(env_file=file)
        try:
            return pal.run(pal.Paladin(system_prompt="Go.", model=model, tools=[server]), "Go.")
        finally:
            pal.remove_mcp("plain")

    Path("test.env").write_text("A=1")
    ask("auto", "test.env", "Recorded.")
    Path("test.env").unlink()
    assert ask("strict", "test.env").output == "Recorded."
    with pytest.raises(pal.ReplayMiss, match="variables or headers changed"):
        ask("strict", "live.env")
