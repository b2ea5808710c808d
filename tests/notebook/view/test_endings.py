"""Doubts, refusals and failures, in each view."""

import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.notebook.shell import Parsed, analyst, reply
from tests.support.teams import failing, member, plan

DOUBT = "Half of the table was cut."
DOUBTFUL = reply("Gentoo.", doubts=(DOUBT,))
AGENTS = {
    "agent": lambda: analyst(DOUBTFUL),
    "team": lambda: pal.Formation([member("a", DOUBTFUL), member("b", "Gentoo.")]),
    "plan": lambda: member("p", plan([], []), DOUBTFUL, "Two.", "Gentoo.", max_loops="auto"),
}


@pytest.mark.parametrize("kind", AGENTS)
def test_a_doubt_follows_the_answer_once_and_outside_any_fold(shell, kind):
    cell = shell.run("%%paladin asked --into result\nWhich?", asked=AGENTS[kind]())
    before = cell.html[: cell.html.index(DOUBT)]
    assert before.count("<div") - before.count("</div") == len(["page", "card", "doubts", "doubt"])
    for shown in (cell, shell.run("display(result)")):
        assert f"Gentoo.\n\n⚠ Doubt: {DOUBT}\n" in shown.text
        assert Parsed(shown.html).text.count(DOUBT) == 1


@pytest.mark.parametrize("kind", AGENTS)
def test_a_terminal_prints_a_doubt_after_the_answer(shell, capsys, kind):
    shell.as_terminal()
    shell.ask(AGENTS[kind]())
    assert f"Gentoo.\n⚠ Doubt: {DOUBT}\n" in capsys.readouterr().out


def test_each_python_call_in_a_cell_says_its_own_doubts(shell, capsys):
    agent = analyst(DOUBTFUL, "Sound.", DOUBTFUL)
    shell.run("for _ in range(3): run(agent, 'Go')", run=pal.run, agent=agent)
    assert capsys.readouterr().err == f"analyst: Doubt: {DOUBT}\n" * 2


def test_a_script_says_a_doubt_and_an_export_keeps_it(capsys):
    result = pal.run(analyst(DOUBTFUL), "Which?")
    assert capsys.readouterr() == ("", f"analyst: Doubt: {DOUBT}\n")
    assert pal.export(result).endswith(f"# Answer: Gentoo.\n# Doubt: {DOUBT}\n")


@pytest.mark.parametrize("terminal", [False, True])
def test_a_refusal_is_not_a_failure(shell, capsys, terminal):
    if terminal:
        shell.as_terminal()
    pal.configure(approve="deny")
    cell = shell.ask(analyst(call("python", code="1"), "No.", tools=["python"]))
    shown = cell.text + Parsed(cell.html).text + capsys.readouterr().out
    assert "python · ⊘ refused" in shown
    assert "failed" not in shown
    assert terminal or "1 tool call, 1 refused" in shown


def hand_off(request):
    [tool] = request.tools
    return call(tool.name, **dict.fromkeys(tool.required_params, "x"))


FAILING = {
    "agent": lambda: failing("x"),
    "team": lambda: pal.Formation([member("a"), failing("x")]),
    "teams": lambda: pal.Formation([pal.Phalanx([failing("x"), member("a")])]),
    "continued": lambda: pal.Phalanx([member("a"), failing("x")], on_error="continue"),
    "retried": lambda: pal.Phalanx([member("a"), failing("x")], on_error="retry"),
    "handoff": lambda: analyst(hand_off, "No.", handoffs=[failing("x")]),
}


@pytest.mark.parametrize("kind", FAILING)
def test_a_failure_is_told_once(shell, kind):
    cell = shell.ask(FAILING[kind]())
    for shown in (cell.text, Parsed(cell.html).text.partition("What was sent")[0]):
        assert f"{shown} {cell.error}".count("x is down.") <= 1
    assert "x is down." in f"{cell.text} {cell.error}"


@pytest.mark.parametrize("kind", FAILING)
def test_a_terminal_tells_a_failure_once(shell, capsys, kind):
    shell.as_terminal()
    shell.ask(FAILING[kind]())
    as_it_happened = capsys.readouterr().out.partition("Doubt:")[0]
    assert as_it_happened.count("x is down.") == 1


def test_the_advice_for_a_limit_is_left_to_the_error(shell):
    cell = shell.ask(analyst(call("python", code="1"), tools=["python"], max_loops=1))
    assert "--max-loops" in cell.error
    assert "\nLoop limit reached.\n" in cell.text


def test_a_stream_says_its_doubts_and_keeps_them_out_of_its_text(capsys):
    *chunks, last = pal.stream(analyst(DOUBTFUL), "Which?")
    assert ("".join(chunk.text for chunk in chunks), last.result.doubts) == ("Gentoo.", [DOUBT])
    assert capsys.readouterr().err == f"analyst: Doubt: {DOUBT}\n"
