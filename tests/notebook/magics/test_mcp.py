import shlex

import pytest

import paladin_nb as pal
from paladin_nb.runtime.api import session
from tests.support.kernel import Kernel
from tests.support.mcp_servers import closing_servers, eventually, is_running, plain

__all__ = ["closing_servers", "plain"]

SETUP = """%load_ext paladin_nb
import sys
import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call

def step(request):
    last = request.turn[-1]
    return f"Got {last.content}" if last.role == "tool" else call(last.own_text, text="hello")

pal.configure(model=ScriptedLlm(otherwise=step, recorded=True))"""
DEFINE = "%%paladin define caller --tools plain\nCall the tool."
ECHO = "%%paladin caller\nplain__echo"


def run(kernel, *cells, **options):
    for code in cells:
        cell = kernel.run(code, **options)
        assert (cell.error, cell.stderr) == (None, "")
    return cell


def test_a_server_lasts_across_cells_and_interrupts_and_ends_with_the_kernel(plain, tmp_path):
    add = f"%paladin mcp add plain --trust --replay run -- {shlex.join(plain.command('stubborn'))}"
    with Kernel(tmp_path) as kernel:
        run(kernel, SETUP, add, DEFINE)
        assert not kernel.value("'mcp' in sys.modules")
        assert "Got hello" in run(kernel, ECHO).text
        hang = "%%paladin caller\nplain__hang"
        stopped = kernel.run(hang, interrupt_when=lambda cell: "call hang" in plain.lines)
        assert stopped.error.startswith("KeyboardInterrupt")
        eventually(lambda: "notifications/cancelled" in plain.lines)
        assert "Got hello" in run(kernel, add, ECHO).text
        assert run(kernel, "%paladin mcp").stdout.split()[:2] == ["plain", "connected"]
        assert len(plain.pids) == 1

        run(kernel, "%paladin mcp remove plain")
        assert not is_running(plain.pids[0])
        run(kernel, add, ECHO)
        kernel.client.shutdown()
        eventually(lambda: not is_running(plain.pids[1]))


def test_a_recorded_notebook_replays_with_no_server_and_no_approval(plain, tmp_path):
    program = tmp_path / "server"
    program.write_text(f"#!/bin/sh\nexec {shlex.join(plain.command())}")
    program.chmod(0o700)
    with Kernel(tmp_path) as kernel:
        run(kernel, SETUP, "%paladin mcp add plain -- ./server", DEFINE)
        live = run(kernel, ECHO, answers=["y"])
    assert len(live.prompts) == 1
    program.unlink()
    with Kernel(tmp_path, env={"PALADIN_REPLAY": "strict"}) as kernel:
        replayed = run(kernel, SETUP, "%paladin mcp add plain -- ./server", DEFINE, ECHO)
        assert not kernel.value("'mcp' in sys.modules")
    assert "Got hello" in replayed.text
    assert replayed.html == live.html
    assert plain.lines.count("call echo") == 1


def test_a_server_that_asks_to_start_shows_its_whole_command(plain, tmp_path):
    server = f"plain = pal.McpServer('plain', {plain.command()}, trust=True, confirm_start=True)"
    with Kernel(tmp_path) as kernel:
        run(kernel, SETUP, server, DEFINE)
        refused = kernel.run(ECHO, answers=["n"])
        assert ("not allowed to start" in refused.error, plain.pids) == (True, [])
        assert str(plain.diary) in str(refused.shown_at_prompts[0])
        assert "Got hello" in run(kernel, ECHO, answers=["y"]).text


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("a -- run --help -- x", {"command": ["run", "--help", "--", "x"]}),
        (
            "a --env KEY --env TZ=UTC --cwd here --timeout 5 --legacy -- run",
            {
                "command": "run",
                "env": {"KEY": "${KEY}", "TZ": "UTC"},
                "cwd": "here",
                "timeout": 5,
                "legacy": True,
            },
        ),
        (
            "a --header X-Key=KEY https://example.org --header 'Authorization: Bearer ${T}'",
            {
                "url": "https://example.org",
                "headers": {"X-Key": "${KEY}", "Authorization": "Bearer ${T}"},
            },
        ),
        ("--config mcp.json --trust", {"command": "run", "trust": True}),
    ],
)
def test_the_magic_defines_what_python_does(line, options, shell, tmp_path):
    (tmp_path / "mcp.json").write_text('{"mcpServers": {"a": {"command": "run"}}}')
    assert shell.run(f"%paladin mcp add {line}").error is None
    assert session.catalogue.servers.added == {"a": pal.McpServer("a", **options)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("add a", "NAME -- COMMAND"),
        ("add a mcp-server-time", "A command goes after --"),
        ("add a --trsut -- run", "Did you mean '--trust'"),
        ("add a https://example.org --header 'Authorization: Bearer abc'", "names a variable"),
        ("add a --env API_KEY=abc -- run", "write --env API_KEY"),
        ("add a --timeout 0 -- run", "more than 0"),
        ("remove a", "no MCP server 'a'"),
    ],
)
def test_a_mistake_is_one_line_that_repeats_no_secret(shell, line, message):
    with pytest.raises(pal.ConfigurationError, match=message) as raised:
        shell.ipython.run_line_magic("paladin", f"mcp {line}")
    assert "abc" not in str(raised.value)
