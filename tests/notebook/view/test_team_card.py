import random

import pytest
from playwright.sync_api import expect

import paladin_nb as pal
from paladin_nb.notebook.view.team_card import DiagramLayout, Parallel, Series
from tests.support.lab import lab as lab
from tests.support.teams import failing, member, plan


@pytest.fixture
def saved(shell):
    return lambda team: shell.ask(team, "go").outputs[0]["data"]


def test_a_saved_team_shows_each_nodes_state_and_what_failed(saved):
    members = [member("a"), failing("x"), member("y"), member("z")]
    team = pal.Campaign(members, 'a -> x, y if "<b>" -> z', on_error="retry")
    output = saved(team)
    for row in ("[done] a", "[failed] x <- a", '[skipped] y <- a if "<b>"', "[skipped] z <- x, y"):
        assert row in output["text/plain"]
    assert "x failed: x is down." in output["text/plain"]
    assert "x (try 3)" in output["text/plain"]
    assert "<b>" not in output["text/html"]


def test_a_saved_plan_is_a_checklist(saved):
    steps = plan([], [], [2]), "one", pal.LlmError("Down."), "Partly."
    rows = saved(member("p", *steps, max_loops="auto"))["text/plain"].splitlines()
    assert rows[1:4] == ["Plan · 1 of 3 done", "✓ 1. do 1", "one"]
    assert {"✗ 2. do 2 failed", "⊘ 3. do 3 skipped", "Partly."} <= set(rows)


def test_a_large_team_is_counted_and_its_failures_are_kept(saved):
    plain = saved(pal.Phalanx([*[member("a")] * 120, failing("x")], on_error="continue"))[
        "text/plain"
    ]
    assert "121 members · 120 done · 1 failed" in plain
    assert "21 more" in plain
    assert "x failed: x is down." in plain


def test_an_edge_that_no_line_shows_is_told_in_words(shell):
    def drawn(flow):
        return shell.run("display(team)", team=pal.Campaign(flow)).html

    assert "after" not in drawn("a -> (b -> c), d -> e")
    assert "after a" in drawn("a -> b -> c\na -> c")


def lines_of(shape):
    """The first nodes, the last nodes, and the pairs that lines join."""
    if isinstance(shape, Parallel):
        return tuple(set().union(*each) for each in zip(*map(lines_of, shape.parts), strict=True))
    if isinstance(shape, Series):
        (firsts, ends, before), (starts, lasts, after) = lines_of(shape.first), lines_of(shape.then)
        joined = {(a, b) for a in ends for b in starts if shape.exact}
        return firsts, lasts, before | after | joined
    return {shape}, {shape}, set()


def test_on_random_graphs_the_lines_are_real_edges_and_the_rest_are_known():
    chance = random.Random(3)
    for _ in range(300):
        names = "abcdefgh"[: chance.randint(2, 8)]
        edges = [(a, b) for a in names for b in names if a < b and chance.random() < 0.35]
        shaper = DiagramLayout(pal.Campaign(list(names), edges).chart())
        assert shaper.drawn == lines_of(shaper.shape)[2] <= set(edges)


SETUP = """%load_ext paladin_nb
import asyncio, pathlib, paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
class Held(ScriptedLlm):
    async def stream(self, request):
        async for event in super().stream(request):
            while isinstance(event, pal.Reply) and not pathlib.Path("go").exists():
                await asyncio.sleep(0.05)
            yield event
a, d = (pal.Paladin(name=n, system_prompt=n, model=ScriptedLlm(f"From {n}.")) for n in "ad")
b, c = (pal.Paladin(name=n, system_prompt=n, model=Held(f"From {n}.")) for n in "bc")"""
BOXES = """root => [...root.querySelectorAll("div")]
    .filter(each => each.textContent == "✓ done")
    .map(each => [each.getBoundingClientRect().x, each.getBoundingClientRect().y])"""


@pytest.mark.browser
def test_members_stream_side_by_side_and_the_diagram_outlives_trust(lab):
    cells = [SETUP, "%%paladin team crew\na -> b, c -> d", "%%paladin crew\nGo."]
    notebook = lab.open(lab.write("teams/crew.ipynb", cells))
    notebook.run(0, 1)
    notebook.start(2)
    output = notebook.output(2)
    expect(output.get_by_text("● running")).to_have_count(2)
    expect(output.get_by_text("○ waiting")).to_have_count(1)
    expect(output).to_contain_text("From c.")
    expect(output).to_contain_text("From b.")
    left, right = (output.get_by_text(f"From {n}.").bounding_box() for n in "bc")
    assert left["x"] + left["width"] <= right["x"]
    (notebook.path.parent / "go").touch()
    notebook.wait()
    notebook.save()
    output = notebook.reopen(trusted=False).output(2)
    expect(output.get_by_text("✓ done")).to_have_count(4)
    a, b, c, d = output.evaluate(BOXES)
    assert a[0] < b[0] < d[0]
    assert b[1] < a[1] < c[1]
