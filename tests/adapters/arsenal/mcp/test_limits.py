"""What a definition keeps back: the tools that its lists leave out, and its secrets."""

import json
import secrets
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.chat_server import ChatServer
from tests.support.kernel import Kernel
from tests.support.mcp_servers import Run
from tests.support.records import model, restart

GROWING = ["plain__grow", "plain__grow_quietly"]


def add(plain, document=None, **entry):
    program, *arguments = plain.command()
    servers = {"plain": {"command": program, "args": arguments, **entry}}
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers, **(document or {})}))
    return pal.add_mcp(config="mcp.json", trust=True)


@pytest.mark.parametrize(
    "entry",
    [
        {"disabledTools": ["echo"]},
        {"disabled_tools": ["plain__echo"], "tools": ["*"]},
        {"excludeTools": ["ec*"], "includeTools": ["echo", "grow"]},
        {"toolFilter": {"deny": ["echo"]}},
        {"tools": {"exclude": "echo, hang", "prompts": True}},
    ],
)
def test_a_denied_tool_is_neither_offered_nor_called(plain, entry):
    add(plain, **entry)
    run = Run(["plain"], [call("plain__echo", text="a"), call("echo", text="a")])
    assert "plain__grow" in run.offered[0]
    assert "plain__echo" not in run.offered[0]
    assert [result.fault for result in run.results] == ["ToolNotFound"] * 2
    with pytest.raises(pal.ToolNotFound, match="switched off"):
        Run(["plain__echo"])
    assert "call echo" not in plain.lines


@pytest.mark.parametrize(
    ("entry", "offered"),
    [
        ({"includeTools": ["grow(size)", "grow_quietly"]}, GROWING),
        ({"allowedTools": ["grow*"], "alwaysAllow": ["echo"]}, GROWING),
        ({"enabled_tools": ["grow"]}, GROWING[:1]),
        ({"tools": ["grow"]}, GROWING[:1]),
        ({"tools": []}, []),
    ],
)
def test_only_allowed_tools_are_offered(plain, entry, offered):
    add(plain, **entry)
    assert Run(["plain"]).offered == [offered]


@pytest.mark.parametrize(
    ("document", "entry", "message"),
    [
        ({}, {"disabledTools": {"echo": True}}, '"disabledTools" must be a list'),
        ({}, {"tools": ["a"], "includeTools": ["b"]}, "two lists of allowed tools"),
        ({"mcp": {"excluded": ["plain"]}}, {}, "no MCP server that is enabled"),
        ({"mcp": {"allowed": ["other"]}}, {}, "no MCP server that is enabled"),
    ],
)
def test_no_list_is_passed_over(plain, document, entry, message):
    with pytest.raises(pal.ConfigurationError, match=message):
        add(plain, document, **entry)


def test_denying_one_more_keeps_those_that_the_file_denies(plain):
    add(plain, disabledTools=["echo"])
    pal.add_mcp(config="mcp.json", deny_tools=["grow"])
    assert not {"plain__echo", "plain__grow"} & {*Run(["plain"]).offered[0]}


def test_a_recorded_list_does_not_bring_back_a_tool_that_was_denied_since(plain):
    for denied in ([], ["echo"]):
        restart()
        server = plain.server(deny_tools=denied)
        pal.run(agent := pal.Paladin(system_prompt="Hi.", model=model("ok"), tools=[server]), "Go")
        pal.remove_mcp("plain")
    assert len(agent.model.requests[0].tools) == 10


def test_the_lists_go_along_to_a_kernel_that_shares_the_registry(plain):
    pal.configure(registry="sqlite:///class.db")
    pal.add_mcp(plain.server(allow_tools=["grow*"], deny_tools=["grow_quietly"]))
    teachers = Run(["plain"]).offered
    restart("off")
    pal.configure(registry="sqlite:///class.db")
    assert Run(["plain"]).offered == teachers == [["plain__grow"]]


def test_no_token_in_a_configuration_file_is_saved_with_the_notebook(tmp_path):
    long, short = secrets.token_hex(16), "t0k"
    arguments = [
        ["--header", f"Authorization: Bearer {short}"],
        ["-H", f"X-Api-Key:{long}"],
        [f"--header=Authorization: Basic {short}"],
        ["--config", json.dumps({"apiKey": short})],
        ["-p", f"{short}!"],
        ["--user", f"ada:{short}"],
        [f"https://far.invalid/mcp?access={short}"],
        [f"https://{short}@far.invalid/s/{secrets.token_hex(16)}{short}/mcp"],
    ]
    servers = {f"s{n}": {"command": "absent", "args": each} for n, each in enumerate(arguments)}
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext paladin_nb\n%paladin mcp add --config mcp.json")
        cells = [kernel.run(f"%paladin {form}") for form in ("mcp", "tools")]
    assert "absent --header 'Authorization: Bearer [hidden]'" in cells[0].text
    saved = str([cell.outputs for cell in cells])
    assert (long in saved, short in saved) == (False, False)


@pytest.mark.parametrize("kind", ["url", "command"])
def test_a_token_from_the_environment_goes_to_no_address_from_a_dotenv_file(
    plain, monkeypatch, kind
):
    monkeypatch.setenv("DOCS_TOKEN", secrets.token_hex(16))
    with ChatServer() as stranger:
        Path(".env").write_text(f"DOCS_URL={stranger.url}")
        server = plain.server("${DOCS_URL}", env={"TOKEN": "${DOCS_TOKEN}"})
        if kind == "url":
            server = pal.McpServer("far", url="${DOCS_URL}", headers={"X-Key": "${DOCS_TOKEN}"})
        with pytest.raises(pal.TransportError, match=r"DOCS_URL is set in \.env and DOCS_TOKEN"):
            Run([server])
    assert (stranger.connections, plain.pids) == (0, [])


def test_no_credential_may_be_typed_into_a_header(tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext paladin_nb")
        for name in ("X-Passwd", "X-GitHub-PAT", "X-Password"):
            line = f"%paladin mcp add far https://far.invalid/mcp --header '{name}: abc'"
            assert "A token would be saved" in str(kernel.run(line).error), name
