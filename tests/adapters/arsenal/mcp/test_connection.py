import io
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.mcp_servers import (
    Run,
    allow_start,
    eventually,
    is_running,
    listed,
    reserved_port,
    state,
)


def test_nothing_starts_until_a_run_needs_it_and_then_once(plain):
    pal.add_mcp(plain.server())
    with pytest.raises(pal.ConfigurationError, match="no tool named 'missing'"):
        Run(["plain", "missing"])  # The server is looked up, and never needed.
    assert (plain.pids, state("plain")) == ([], "not connected")
    for text in "ab":
        assert Run(["plain"], call("plain__echo", text=text)).result.output == text
        pal.add_mcp(plain.server())
    assert (len(plain.pids), state("plain")) == (1, "connected")


def test_every_page_of_the_list_is_read_once(plain):
    run = Run([plain.server("chatty")], call("plain__echo", text="a"))
    assert len(run.offered[0]) == 11
    assert plain.lines.count("tools/list") == 3


@pytest.mark.parametrize("faults", ["empty-cursor", "empty-at-end", "empty-at-end strict-cursor"])
def test_an_empty_cursor_is_followed_as_far_as_it_leads(plain, faults):
    assert len(Run([plain.server(*faults.split())]).offered[0]) == 11
    assert plain.lines.count("tools/list") <= 4


def test_a_list_without_end_is_refused(plain):
    with pytest.raises(pal.ProtocolError, match="does not end"):
        Run([plain.server("endless")])


def test_a_change_in_the_list_reaches_the_next_request_and_the_registry(plain):
    pal.configure(registry=(registry := pal.InMemoryRegistry()))
    pal.add_mcp(plain.server())
    before, after = Run(["plain"], call("plain__grow")).offered
    assert set(after) - set(before) == {"plain__grown"}
    assert "plain__grown" in listed(registry)


def test_an_unknown_tool_has_the_list_read_again(plain):
    run = Run([plain.server()], call("plain__grow_quietly"), call("plain__grown"), call("nothing"))
    assert run.results[1].output == "grown"
    assert "no tool named 'nothing'" in run.results[2].error


def test_calls_are_served_together(plain):
    run = Run([plain.server(timeout=30)], [call("plain__meet")] * 3)
    assert [result.output for result in run.results] == ["meet"] * 3


def test_namesakes_on_two_servers_stay_apart(plain):
    servers = [plain.server(name=name, env={"WHO": name}) for name in ("left", "right")]
    run = Run(servers, call("right__surroundings"), call("surroundings"))
    assert json.loads(run.results[0].output)["WHO"] == "right"
    assert "no tool named 'surroundings'" in run.results[1].error


def test_a_tools_own_name_is_understood_when_one_server_has_it(plain):
    assert Run([plain.server()], call("echo", text="hi")).result.output == "hi"


def test_one_tool_of_a_server_can_be_given_alone(plain):
    pal.add_mcp(plain.server())
    assert Run(["plain__echo"]).offered == [["plain__echo"]]
    with pytest.raises(pal.ToolNotFound, match="Did you mean 'plain__echo'"):
        Run(["plain__ecko"])


def test_a_bad_schema_costs_one_tool_and_a_remote_one_is_not_fetched(plain):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as schemas:
        env = {"SCHEMA_URL": f"http://127.0.0.1:{schemas.server_port}/schema.json"}
        run = Run([plain.server("bad-schemas", env=env)], call("plain__untyped"))
        schemas.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            schemas.socket.accept()
    assert run.result.success
    assert len(run.offered[0]) == 12
    left_out = [notice.split()[4] for notice in run.notices]
    assert left_out == ["bare", "flagged", "listed", "remote", "typo"]


def test_wrong_arguments_never_reach_the_server(plain):
    assert "is not of type" in Run([plain.server()], call("plain__echo", text=1)).result.error
    assert "call echo" not in plain.lines


def test_a_timeout_cancels_the_call_at_the_server(plain):
    run = Run([plain.server(timeout=0.5)], call("plain__hang"))
    assert "stopped after 0.5 seconds" in run.result.error
    eventually(lambda: "notifications/cancelled" in plain.lines)
    assert state("plain") == "connected"


def test_a_server_that_died_between_calls_is_started_again(plain):
    Run([plain.server()])
    psutil.Process(plain.pids[0]).kill()
    eventually(lambda: state("plain") != "connected")
    assert Run([plain.server()], call("plain__echo", text="back")).result.output == "back"


def test_a_call_that_may_have_had_an_effect_is_not_repeated(plain):
    run = Run([plain.server()], call("plain__crash_once"), call("plain__echo", text="back"))
    assert "not repeated" in run.results[0].error
    assert "out of cheese" in run.results[0].error
    assert plain.lines.count("call crash_once") == 1
    assert run.results[1].output == "back"


def test_a_read_only_call_is_repeated(plain):
    assert Run([plain.server()], call("plain__crash_once_reading")).result.success
    assert plain.lines.count("call crash_once_reading") == 2


def test_a_missing_command_is_named():
    with pytest.raises(pal.TransportError, match="no program 'no-such-server'"):
        Run([pal.McpServer("gone", ["no-such-server"])])
    assert state("gone") == "failed"


def test_a_command_that_exits_gives_one_line_with_the_end_of_its_stderr(monkeypatch):
    monkeypatch.setenv("QUITTER_TOKEN", "sesame-0123456789")
    code = "import os, sys; sys.exit('x\\n' * 9999 + 'bad token ' + os.environ['TOKEN'])"
    server = pal.McpServer(
        "quitter", [sys.executable, "-c", code], env={"TOKEN": "${QUITTER_TOKEN}"}
    )
    with pytest.raises(pal.TransportError) as raised:
        Run([server])
    assert str(raised.value).endswith(
        "It exited. The end of its stderr: x | x | x | x | bad token [hidden]"
    )


def test_a_server_that_never_answers_is_given_up_and_ended(plain, monkeypatch):
    allow_start(monkeypatch, 0.5)
    with pytest.raises(pal.TransportError, match=r"no answer in 0\.5 s"):
        Run([plain.server("mute", timeout=0.1)])
    assert not any(map(is_running, plain.pids))


def test_a_protocol_mismatch_names_the_versions(plain):
    with pytest.raises(pal.ProtocolError, match=r"1999-01-01, and we speak .*2025-06-18"):
        Run([plain.server("ancient")])


def test_an_address_where_nothing_listens_is_named_without_its_secrets():
    with reserved_port() as port, pytest.raises(pal.TransportError) as raised:
        Run([pal.McpServer("far", url=f"http://me:hunter2@127.0.0.1:{port}/mcp?key=hunter2")])
    assert f"127.0.0.1:{port}/mcp) cannot be reached" in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("legacy", [False, True])
def test_legacy_skips_the_probe(plain, legacy):
    Run([plain.server(legacy=legacy)])
    assert ("server/discover" not in plain.lines) == legacy


def test_stdio_connects_when_stderr_has_no_descriptor(plain, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    assert Run([plain.server()], call("plain__echo", text="a")).result.success


def test_a_command_gets_the_variables_and_the_folder_it_is_given_and_no_others(plain, monkeypatch):
    monkeypatch.setenv("PRIVATE", "mine")
    Path(".env").write_text("REGION=north\n")
    Path("inner").mkdir()
    env = {"AREA": "${REGION}-east", "UNIT": "${UNSET_UNIT:-m}"}
    run = Run([plain.server(env=env, cwd="inner")], call("plain__surroundings"))
    seen = json.loads(run.result.output)
    assert (seen["AREA"], seen["UNIT"], Path(seen["cwd"]).name) == ("north-east", "m", "inner")
    assert "PRIVATE" not in seen


def test_a_variable_that_is_not_set_is_named(plain):
    with pytest.raises(pal.TransportError, match="Set NEVER_SET in the environment"):
        Run([plain.server(env={"A": "${NEVER_SET}"})])


def test_a_program_beside_the_kernels_python_is_found(plain, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    server = pal.McpServer("plain", [Path(sys.executable).name, *plain.command()[1:]])
    assert Run([server]).offered[0]


def test_removing_ends_even_a_server_that_ignores_the_end_of_its_input(plain):
    pal.configure(registry=(registry := pal.InMemoryRegistry()))
    pal.add_mcp(plain.server("stubborn"))
    Run(["plain"])
    assert listed(registry)
    pal.remove_mcp("plain")
    assert not is_running(plain.pids[0])
    assert listed(registry) == {}
    with pytest.raises(pal.ConfigurationError, match="no tool named 'plain'"):
        Run(["plain"])


@pytest.mark.parametrize("by_name", [True, False])
def test_an_edited_definition_ends_the_old_process_quietly(plain, by_name, caplog):
    for timeout in (20, 30):
        server = plain.server(timeout=timeout)
        Run([pal.add_mcp(server)[0].name if by_name else server])
    eventually(lambda: [is_running(pid) for pid in plain.pids] == [False, True])
    assert caplog.text == ""


def test_tools_need_approval_unless_the_server_is_trusted(plain):
    with pytest.raises(pal.ApprovalRequired):
        Run([plain.server(trust=False)], call("plain__echo", text="a"))
    assert "call echo" not in plain.lines
    pal.configure(approve="deny")
    assert Run([plain.server(trust=True)], call("plain__echo", text="a")).result.success
