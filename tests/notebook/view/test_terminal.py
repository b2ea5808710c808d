import subprocess
import sys
import time

import pandas

import paladin_nb as pal
from tests.notebook.shell import analyst, reply
from tests.notebook.view.puppet import Puppet
from tests.support.kernel import private_environment


def printing(capsys, printed, text):
    """A step that waits for the text to be printed, and keeps what was in `printed`."""

    def wait():
        give_up = time.monotonic() + 30
        while text not in "".join(printed):
            assert time.monotonic() < give_up
            time.sleep(0.01)
            printed.append(capsys.readouterr().out)

    return wait


def test_text_is_printed_as_it_arrives_and_cannot_drive_the_terminal(shell, capsys):
    printed = []
    model = Puppet(
        pal.TextDelta("One "),
        printing(capsys, printed, "One "),
        pal.LlmError("Busy.", is_retryable=True, retry_after=0.3),
        pal.TextDelta("Two\x1b[2J"),
        printing(capsys, printed, "Two"),
        reply("Two\x1b[2J."),
    )
    shell.as_terminal()
    shell.ask(analyst(model=model))
    assert "".join([*printed, capsys.readouterr().out]).splitlines() == [
        "One ",
        "Trying again · Busy.",
        "Two\ufffd[2J.",
        "small · 1 loop · 15 tokens · cost unknown",
    ]


def test_blank_lines_are_printed_between_paragraphs_but_not_after_the_last(shell, capsys):
    printed = []
    model = Puppet(
        pal.TextDelta("One.\n\n"),
        printing(capsys, printed, "One."),
        pal.TextDelta("Two.\n\n"),
        printing(capsys, printed, "Two."),
        reply("One.\n\nTwo.\n\n"),
    )
    shell.as_terminal()
    shell.ask(analyst(model=model))
    assert "".join([*printed, capsys.readouterr().out]).splitlines()[:-1] == ["One.", "", "Two."]


def test_a_map_prints_its_summary(shell, capsys):
    shell.as_terminal()
    rows = pandas.DataFrame({"text": ["a", "b", "c"]})
    agent = analyst("A", pal.LlmError("Down."))
    shell.run("%%paladin map a rows --limit 2 --concurrency 1\n{text}", a=agent, rows=rows)
    printed = capsys.readouterr()
    assert printed.out.startswith("analyst · first 2 of 3 rows · 1 answered · 1 failed\n  0  a → A")
    assert printed.err == ""


def test_a_python_call_prints_no_answer(shell, capsys):
    shell.as_terminal()
    assert shell.run("_ = run(agent, 'Go')", run=pal.run, agent=analyst("Yes.")).error is None
    assert capsys.readouterr().out == ""


def test_terminal_ipython_gets_plain_text_and_loads_no_widgets(tmp_path):
    (tmp_path / "session.ipy").write_text("""
%load_ext paladin_nb
import sys, paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
model = ScriptedLlm(call("python", code="6 * 7"), "It is 42.")
ada = pal.Paladin(system_prompt="Help.", model=model, tools=["python"])
get_ipython().run_cell_magic("paladin", "ada", "Which?")
print({"ipywidgets", "markdown_it"} & set(sys.modules))
""")
    env = {"PALADIN_APPROVE": "auto", "PALADIN_REPLAY": "off", "PYTHONUTF8": "1"}
    printed = subprocess.check_output(
        [sys.executable, "-m", "IPython", "--no-term-title", "session.ipy"],
        cwd=tmp_path,
        env=private_environment(tmp_path, env),
        encoding="utf-8",
    ).splitlines()
    assert printed[:5] == ["→ python", "    6 * 7", "python · ✓ done", "42", "It is 42."]
    assert printed[-1] == "set()"
