"""Exports of stopped runs, and of cells that were run again, in a real kernel."""

import pytest

from tests.support.chat_server import Fail, Say

ENDLESS = """seen = []
while True:
    seen.append(1)
    os.makedirs(sign, exist_ok=True)
    time.sleep(0.05)
z = 1"""
STUBBORN = """seen = []
try:
    os.makedirs(sign)
    time.sleep(500)
except BaseException:
    pass"""
FIRST = "import os, time\nn = 6"


@pytest.fixture
def sign(ready, tmp_path):
    """A folder that the code makes once it is under way."""
    ready.run(f"sign = {str(tmp_path / 'sign')!r}")
    return tmp_path / "sign"


def code(text, said=""):
    return Say(said, calls=[("python", {"code": text})])


def exported(kernel, name=""):
    cell = kernel.run(f"%paladin export {name}")
    assert cell.error is None
    return cell.stdout


def run_alone(source, **users):
    exec(source, users)
    return users


@pytest.mark.parametrize(
    ("options", "step", "ending"),
    [
        ("", code(ENDLESS), "was interrupted"),
        ("", code(STUBBORN), "was interrupted"),
        ("--timeout 3", code(ENDLESS), "reached its time limit"),
        ("--max-loops 2", code("seen = []"), "reached its loop limit"),
        ("--stop HALT", code("z = 1", "HALT"), "ended on the stop word 'HALT'"),
        ("", Fail(400, "No such thing."), "failed before it had an answer"),
    ],
)
def test_a_stopped_run_exports_what_ran_and_how_it_ended(
    ready, server, sign, options, step, ending
):
    server.add(code(FIRST, "It must be 7."), step)
    ready.run(f"%%paladin define worker --tools python {options}\nWork.")
    is_interrupted = "interrupted" in ending
    ready.run(
        "%%paladin worker --into r\nGo.", interrupt_when=lambda _: is_interrupted and sign.exists()
    )
    source = exported(ready)
    assert source == exported(ready, "r")
    assert f"# The run {ending}" in source
    assert "Answer:" not in source
    is_cut = "sleep" in str(step)
    assert ("Variables that it was changing may differ" in " ".join(source.split("\n# "))) == is_cut
    left = run_alone(source)
    assert (left["n"], left.get("seen", []), "z" in left) == (6, [], False)


def test_code_after_a_tool_timeout_cannot_fail_the_export(ready, server, sign):
    ready.run(
        "from paladin_nb.adapters.arsenal.toolbox import Tool\n"
        "usual = Tool.__init__.__defaults__\nTool.__init__.__defaults__ = (1.0, *usual[1:])"
    )
    server.add(code(FIRST), code(ENDLESS), code("third = seen[2]\nm = n * 7"), "42")
    try:
        ready.run("%%paladin\nGo.")
    finally:
        ready.run("Tool.__init__.__defaults__ = usual")
    assert ready.value("third") == 1
    assert "# This uses `seen`, which code that was cut off" in (source := exported(ready))
    assert run_alone(source)["m"] == 42
    server.add(code("k = third + m"), "43")
    ready.run("%%paladin\nGo on.")
    assert "# This was cut off" in (source := exported(ready))
    assert "k" not in run_alone(source)


def test_a_replay_miss_half_way_exports_what_ran(ready, server, tmp_path):
    ready.run(
        f"import paladin_nb as pal\npal.configure(replay='auto', records={str(tmp_path)!r})\n"
        "agent, k = pal.Paladin(system_prompt='.', tools=['python'], memory=False), 1"
    )
    server.add(code("n = k * 6\nprint(n)"), code("z = 1"), "Six.")
    ready.run("%%paladin agent\nGo.")
    ready.run("k = 2\npal.configure(replay='strict')")
    assert ready.run("%%paladin agent --into r\nGo.").error.startswith("ReplayMiss")
    sources = [exported(ready), exported(ready, "r")]
    catching = "try: pal.run(agent, 'Go.')\nexcept pal.ReplayMiss as e: out = pal.export(e.result)"
    ready.run(catching)
    for source in [*sources, ready.value("out")]:
        assert "# The run failed before it had an answer" in source
        assert (run_alone(source, k=2)["n"], "z = 1" in source) == (12, False)


def test_a_cell_that_was_run_again_counts_once_and_the_export_says_so(ready, server):
    ready.run("total, table = 0, {}")
    for _ in range(3):
        server.add(code("total += 1\ntable['a'] = 1"), "Added.")
        ready.run("%%paladin\nAdd one.", cell_id="add")
    server.add(code("%time n = total * 10 + table['a']"), "Done.")
    ready.run("%%paladin\nTimes ten.", cell_id="times")
    [payload] = ready.run("%paladin export").reply["payload"]
    text = payload["text"]
    assert (text.count("total += 1"), text.count("table['a'] = 1")) == (1, 1)
    assert "# Warning: A cell that was run again had changed" in text
    assert "# This code changes `table`, `total`, as the cells that asked" in text
    ready.run("total, table = 0, {}")
    assert (ready.run(text).error, ready.value("n")) == (None, 11)


def test_an_edited_cell_keeps_what_its_earlier_execution_made(ready, server):
    ready.run("table = {}")
    for step in (
        "ks = []\nks.append(2)\ntable['a'] = 3",
        "ks.sort()\ntable['n'] = ks[0] * table['a']",
    ):
        server.add(code(step), "Done.")
        ready.run(f"%%paladin\nRun {step}", cell_id="edited")
    assert run_alone(exported(ready), table={})["table"] == {"a": 3, "n": 6}


def test_a_value_that_a_cell_has_shown_brings_no_warning(ready, server):
    ready.run("items = [1]\nitems")
    for step in ("items.append(2)", "n = sum(items)"):
        server.add(code(step), "Done.")
        ready.run("%%paladin\nGo.")
        ready.run("'another output'")
    assert "Warning" not in (source := exported(ready))
    assert run_alone(source, items=[1])["n"] == 3
