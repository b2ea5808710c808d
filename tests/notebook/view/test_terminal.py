import subprocess
import sys

from paladin_nb.core.llm import Restart, TextDelta
from paladin_nb.notebook.view.terminal import TerminalView
from tests.notebook.view.traces import Run
from tests.support.kernel import private_environment


def test_text_is_printed_as_it_arrives_and_cannot_drive_the_terminal(capsys):
    view, run = TerminalView(), Run().ask()
    view.refresh(run.stream(TextDelta("One ")).trace)
    assert capsys.readouterr().out == "One "
    view.refresh(run.stream(Restart("Busy.")).trace)
    view.refresh(run.stream(TextDelta("Two\x1b[2J")).trace)
    view.close(run.reply("Two\x1b[2J.").end(output="Two.").trace)
    assert capsys.readouterr().out.splitlines() == [
        "",
        "Trying again · Busy.",
        "Two\ufffd[2J.",
        "small · 1 loop · 15 tokens · cost unknown",
    ]


def test_blank_lines_are_printed_between_paragraphs_but_not_after_the_last(capsys):
    view, run = TerminalView(), Run().ask()
    for text in ("One.\n\n", "Two.\n\n"):
        view.refresh(run.stream(TextDelta(text)).trace)
    view.close(run.reply("One.\n\nTwo.\n\n").end(output="Two.").trace)
    assert capsys.readouterr().out.splitlines()[:-1] == ["One.", "", "Two."]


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
