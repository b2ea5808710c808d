"""A server's sign-in and its questions, in a kernel and in JupyterLab."""

import os
import shlex

import pytest
from playwright.sync_api import expect

from tests.notebook.magics.test_mcp import SETUP, run
from tests.support.kernel import Kernel
from tests.support.lab import lab
from tests.support.mcp_oauth_server import Guarded, browse, land
from tests.support.mcp_servers import closing_servers, eventually, plain

__all__ = ["closing_servers", "lab", "plain"]

DEFINE, WHOAMI = "%%paladin define caller --tools far\nCall the tool.", "%%paladin caller\nwhoami"
HOSTILE = '<img src="/planted.png">'
FORM = {"type": "object", "properties": {"guests": {"type": "integer"}}, "required": ["guests"]}


def asking(plain, tool, **question):
    return (
        f"{SETUP}\n%paladin replay off\n"
        f"%paladin mcp add plain --trust -- {shlex.join(plain.command('curious'))}\n"
        "def step(request):\n"
        "    open(f'step {len(request.turn)}', 'w').close()\n"
        f"    return call({tool!r}, **{question}) if len(request.turn) == 1 else "
        "request.turn[-1].content\n"
        "caller = pal.Paladin(system_prompt='Go.', tools=['plain'], "
        "model=ScriptedLlm(otherwise=step))"
    )


def at_link(signs_in):
    return lambda cell: signs_in(cell.text)


@pytest.mark.parametrize("tools", ["far", "far__whoami"])
def test_adding_shows_the_link_and_a_replay_needs_no_sign_in(tmp_path, tools):
    define = DEFINE.replace("far", tools)
    with Guarded() as far:
        add = f"%paladin mcp add far {far.url} --trust"
        with Kernel(tmp_path) as kernel:
            run(kernel, SETUP)
            added = run(kernel, add, answers=[at_link(land)])
            live = run(kernel, define, WHOAMI, answers=[])
            assert "Got You are ada, with [hidden]." in live.text
            assert run(kernel, "%paladin mcp").stdout.split()[:2] == ["far", "connected"]
            assert run(kernel, "%paladin mcp logout far").text == "Signed out of far."
        assert added.text == "Added far. Give it to an agent with --tools far."
        sent = str([added.messages, live.messages])
        assert [secret for secret in far.issued if secret in sent] == []
        far.paths.clear()
        with Kernel(tmp_path) as kernel:
            assert run(kernel, SETUP, add, define, WHOAMI, answers=[]).html == live.html
            assert (far.paths, kernel.value("'mcp' in sys.modules")) == ([], False)
            fresh = run(kernel, "%%paladin caller --fresh\nwhoami", answers=[at_link(browse)])
        assert (len(fresh.prompts), "/authorize" in fresh.text) == (1, False)


def test_a_server_is_added_whatever_comes_of_the_sign_in(tmp_path):
    with Guarded() as far, Kernel(tmp_path) as kernel:
        add = f"%paladin mcp add far {far.url}"
        run(kernel, SETUP, add)
        assert far.paths == []
        assert "far (needs sign-in)" in run(kernel, "%paladin tools").text
        cancelled = kernel.run(f"print('Mine.')\n{add}", answers=["n"])
        assert cancelled.stderr == "The sign-in to MCP server far was cancelled.\n"
        assert cancelled.stdout.startswith("Mine.\nAdded far.")
        stopped = kernel.run("%paladin mcp login far", answers=[KeyboardInterrupt])
        assert stopped.error.startswith("KeyboardInterrupt")
        signed_in = run(kernel, "%paladin mcp login far", answers=[at_link(browse)])
        assert signed_in.text == "Signed in to far."


def test_a_server_that_has_gone_is_not_listed_as_connected(shell, capsys):
    with Guarded(is_open=True) as far:
        shell.run(f"%paladin mcp add far {far.url}")
        shell.run("%paladin mcp")
        assert capsys.readouterr().out.split()[-3:-1] == ["far", "connected"]
    shell.run("%paladin mcp")
    assert capsys.readouterr().out.split()[:2] == ["far", "failed"]


def test_a_question_is_asked_declined_headless_and_cancelled_by_an_interrupt(plain, tmp_path):
    with Kernel(tmp_path) as kernel:
        run(kernel, asking(plain, "ask", message="How many?", requestedSchema=FORM))
        headless = run(kernel, "%%paladin caller\nGo.")
        assert "asked “How many?” and got no answer" in headless.text
        kernel.run("%%paladin caller\nGo.", answers=["y", KeyboardInterrupt])
        eventually(lambda: "reply cancel" in plain.lines)
        answered = run(kernel, "%%paladin caller\nGo.", answers=["y", "3", "y"])
    assert '"content": {"guests": 3}' in answered.text
    assert "Doubt" not in answered.text


@pytest.mark.browser
def test_the_link_is_clicked_in_jupyterlab_and_leaves_nothing_behind(lab):
    home = f"%env XDG_STATE_HOME={os.environ['XDG_STATE_HOME']}"
    with Guarded(has_page=True) as far:
        cells = [f"{home}\n{SETUP}", f"%paladin mcp add far {far.url} --trust", DEFINE, WHOAMI]
        notebook = lab.open(lab.write("sign-in/a.ipynb", cells))
        notebook.run(0)
        notebook.start(1)
        with notebook.page.context.expect_page() as opened:
            notebook.output(1).get_by_role("link").click()
        opened.value.get_by_role("link", name="Allow").click()
        expect(opened.value.locator("body")).to_contain_text("press Enter")
        notebook.answer("")
        notebook.wait()
        notebook.run(2, 3)
    expect(notebook.output(3)).to_contain_text("You are ada")
    [output] = notebook.save().cells[1].outputs
    assert output.text.startswith("Added far.")


@pytest.mark.browser
def test_a_question_stays_text_and_a_late_answer_leaves_the_notebook_usable(lab, plain):
    visit = {"mode": "url", "elicitationId": "1", "url": f'javascript:alert(1)//">{HOSTILE}'}
    setup = asking(plain, "ask_and_go_on", message=HOSTILE, **visit)
    notebook = lab.open(lab.write("asking/a.ipynb", [setup, "%%paladin caller\nGo.", "input()"]))
    notebook.run(0)
    notebook.start(1)
    expect(notebook.output(1).locator("input.jp-Stdin-input")).to_be_visible()
    expect(notebook.output(1)).to_contain_text(visit["url"])
    assert notebook.output(1).locator("a, img").count() == 0
    plain.diary.with_name("give up").touch()
    eventually(notebook.path.with_name("step 3").exists)
    notebook.answer("y")
    notebook.wait()
    expect(notebook.output(1)).to_contain_text("and got no answer from you")
    notebook.start(2)
    notebook.answer("still here")
    expect(notebook.output(2)).to_contain_text("'still here'")
