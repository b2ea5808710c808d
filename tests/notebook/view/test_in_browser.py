import subprocess
import sys
import threading

import nbformat
import psutil
import pytest
from playwright.sync_api import expect

from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import REPOSITORY, private_environment
from tests.support.lab import lab as lab

pytestmark = pytest.mark.browser

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nprint(6 * 7)"
# A fold works only in a trusted notebook, so its handle and the asides differ.
LOOKS = """root => [...root.querySelectorAll(".paladin [style]")].filter(
    element => !element.closest('[style*="display:none"]') && element.textContent != "1 tool call"
).map(element => {
    const style = getComputedStyle(element);
    return [...element.style].map(name => name + ":" + style.getPropertyValue(name));
}).flat()"""


def setup(server):
    return f"""%load_ext paladin_nb
import paladin_nb as pal
pal.configure(base_url={server.url!r}, model="compatible:demo")"""


def nbval(path):
    env = {"PALADIN_APPROVE": "auto", "PALADIN_REPLAY": "strict"}
    return subprocess.run(
        [sys.executable, "-m", "pytest", "--nbval", "-q", path.name],
        cwd=path.parent,
        env=private_environment(path.parent / "home", env),
        capture_output=True,
        text=True,
    ).stdout


def test_a_run_streams_is_approved_by_hand_reopens_and_passes_nbval(lab):
    writing, answering = threading.Event(), threading.Event()
    with ChatServer(
        Say(calls=[("python", {"code": PLOT})], hold=writing),
        Say("The answer is **42**.", hold=answering),
        Say("Slow but sure.", delay=0.2),
    ) as server:
        python = "print('mine')\npal.run(pal.Paladin(system_prompt='Help.'), 'Again?')"
        path = lab.write("approved/a.ipynb", [setup(server), "%%paladin\nWhat is it?", python])
        notebook = lab.open(path)
        notebook.run(0)
        notebook.start(1)
        output = notebook.output(1)
        expect(output.locator(".jupyter-widgets pre")).to_have_text(PLOT)
        expect(output).to_contain_text("writing…")
        writing.set()
        expect(output).to_contain_text("wants to run this code")
        notebook.answer("y")
        expect(output.locator(".jupyter-widgets strong", has_text="42")).to_be_visible()
        expect(output.locator(".jupyter-widgets img")).to_be_visible()
        expect(output.locator(".paladin-text")).to_contain_text("42")
        expect(output.locator(".paladin-text")).to_be_hidden()
        answering.set()
        notebook.wait()
        notebook.run(2)
    expect(notebook.output(2)).to_contain_text("Slow but sure.")
    expect(notebook.page.locator(".jupyter-widgets, .paladin-stop")).to_have_count(0)
    saved, text, looks = notebook.save(), output.inner_text(), output.evaluate(LOOKS)
    assert "Allow?" not in text
    assert len(saved.cells[1].outputs[0].metadata.paladin.records) == 2
    assert len(saved.cells[2].outputs[-1].metadata.paladin.records) == 1

    reopened = notebook.reopen(trusted=False).output(1)
    expect(reopened.locator("img")).to_be_visible()
    expect(reopened.locator(".jp-RenderedHTML.jp-mod-trusted")).to_have_count(0)
    assert reopened.inner_text() == text.replace("What was sent\n", "")
    assert reopened.evaluate(LOOKS) == looks
    lab.close_notebooks()

    # One more cell, whose saved answer is not the one that its record holds.
    changed = nbformat.from_dict({**saved.cells[2], "id": "changed"})
    shown = next(each for each in changed.outputs if each.output_type == "execute_result")
    shown.data["text/html"] = shown.data["text/html"].replace("Slow", "Fast")
    saved.cells.append(changed)
    nbformat.write(saved, path)
    report = nbval(path)
    assert "1 failed, 3 passed" in report, report
    assert "Cell 3: Cell outputs differ" in report


def test_outside_text_runs_and_loads_nothing_and_stop_keeps_it(lab):
    never = threading.Event()
    image = f"{lab.url}planted.png"
    markup = f'<img src="{image}" onerror="window.planted=1"><script>window.planted=1</script>'
    reply = (
        f"{markup}\n\n[link](javascript:window.planted=1) ![image]({image}) "
        rf"$\style{{background:url({image})}}{{x}}$ \begin{{matrix}}a\end{{matrix}}"
        "\n\nfrom $5 to $10, where $x^2$\n\nPrice ($) and cost ($)"
    )
    calls = [("python", {"code": f"print({markup!r}, '$a$')"})]
    with ChatServer(Say(calls=calls), Say(reply, hold=never)) as server:
        cells = [setup(server), "%%paladin --approve auto\nShow it."]
        notebook = lab.open(lab.write("outside/a.ipynb", cells))
        notebook.run(0)
        notebook.start(1)
        output = notebook.output(1)

        def check():
            expect(output).to_contain_text("from $5 to $10, where")
            expect(output).to_contain_text("Price ($) and cost ($)")
            expect(output).to_contain_text(markup)
            expect(output.locator("mjx-container")).to_have_count(1)
            expect(output.locator("img, script, a[href^=javascript]")).to_have_count(0)

        check()
        output.get_by_role("button", name="Stop").click()
        notebook.wait()
        assert server.hung_up.wait(60)
    expect(output).to_contain_text("■ interrupted")
    expect(output.locator(".jupyter-widgets, .paladin-stop")).to_have_count(0)
    check()
    assert notebook.page.evaluate("window.planted") is None
    assert image not in notebook.requests


@pytest.mark.parametrize("magic", ["%%paladin\nWhich?", "%%paladin map a rows\n{text}"])
def test_a_run_that_is_saved_or_reloaded_midway_leaves_a_plain_note(lab, magic):
    with ChatServer(Say("Half an", hold=threading.Event())) as server:
        names = "a = pal.Paladin(system_prompt='Tag.'); rows = pandas.DataFrame({'text': ['x']})"
        cells = [f"{setup(server)}\nimport pandas\n{names}", magic]
        notebook = lab.open(lab.write(f"midway{len(magic)}/a.ipynb", cells))
        notebook.run(0)
        notebook.start(1)
        expect(notebook.output(1).get_by_role("button", name="Stop")).to_be_visible()
        assert "under way" not in notebook.output(1).inner_text()
        notebook.save()

        def check(output):
            expect(output).to_contain_text("This run is under way", use_inner_text=True)
            shown = output.inner_text()
            assert shown.count("under way") == 1
            assert not any(word in shown for word in ("Stop", "widget"))

        notebook.page.reload()
        check(notebook.output(1))
        for trusted in (True, False):
            check((notebook := notebook.reopen(trusted)).output(1))


def test_with_no_widgets_the_text_streams_and_gives_way_to_the_same_output(lab):
    answering = threading.Event()
    steps = Say(calls=[("python", {"code": PLOT})]), Say("It is <b>42</b>.", hold=answering)
    with ChatServer(*steps) as server:
        path = lab.write("plain/a.ipynb", [setup(server), "%%paladin\nWhat is it?"])
        notebook = lab.open(path, widgets=False)
        notebook.run(0)
        notebook.start(1)
        output = notebook.output(1)
        notebook.answer("y")
        expect(output.get_by_text("It is <b>42</b>.")).to_be_visible()
        expect(output.locator(".jupyter-widgets, button:visible")).to_have_count(0)
        answering.set()
        notebook.wait()
    expect(output.locator("img")).to_be_visible()
    notebook.save()
    lab.close_notebooks()
    assert "2 passed" in (report := nbval(path)), report


def test_a_kernel_that_dies_in_mid_run_leaves_the_note_and_no_stop_button(lab):
    with ChatServer(Say("Half an", hold=threading.Event())) as server:
        cells = [f"{setup(server)}\nimport os; os.getpid()", "%%paladin\nWhich?"]
        notebook = lab.open(lab.write("killed/a.ipynb", cells))
        notebook.run(0)
        notebook.start(1)
        expect(stop := notebook.output(1).locator(".paladin-stop")).to_be_visible()
        psutil.Process(int(notebook.output(0).locator("pre").inner_text())).kill()
        expect(notebook.output(1).get_by_text("This run is under way")).to_be_visible()
        expect(stop).to_be_hidden()


def test_stop_needs_no_dialog_in_a_notebook_that_is_not_trusted(lab):
    lesson = nbformat.read(REPOSITORY / "notebooks/01_quickstart.ipynb", as_version=4)
    with ChatServer(Say("Half an", hold=threading.Event())) as server:
        lesson.cells[:0] = map(nbformat.v4.new_code_cell, [setup(server), "%%paladin\nWhich?"])
        nbformat.write(lesson, path := lab.root / "unsigned.ipynb")
        notebook = lab.open(path)
        notebook.run(0)
        notebook.start(1)
        notebook.output(1).get_by_role("button", name="Stop").click()
        expect(notebook.output(1)).to_contain_text("■ interrupted")
