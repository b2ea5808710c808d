import random
from itertools import pairwise

import pytest
from playwright.sync_api import expect

import paladin_nb as pal
from paladin_nb.notebook.view.team_card import DiagramLayout, Parallel, Series
from paladin_nb.testing import call
from tests.support.lab import lab as lab
from tests.support.teams import failing, late, member, never, plan


@pytest.fixture
def saved(shell):
    return lambda team: shell.ask(team, "go").outputs[0]["data"]


def test_a_saved_team_shows_each_nodes_state_and_what_failed(saved):
    members = [member("a"), failing("x"), member("y"), member("z")]
    team = pal.Campaign(members, 'a -> x, y if "<b>" -> z', on_error="retry")
    output = saved(team)
    for row in ("[done] a", "[failed] x <- a", '[skipped] y <- a if "<b>"', "[skipped] z <- x, y"):
        assert row in output["text/plain"]
    assert "without x, which failed: x is down." in output["text/plain"]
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
    assert "without x, which failed: x is down." in plain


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
    # The text for a front end with no widgets is in the page too, but hidden.
    texts = [output.get_by_text(f"From {n}.").filter(visible=True) for n in "bc"]
    for text in texts:
        expect(text).to_have_count(1)
    left, right = (text.bounding_box() for text in texts)
    assert left["x"] + left["width"] <= right["x"]
    (notebook.path.parent / "go").touch()
    notebook.wait()
    notebook.save()
    output = notebook.reopen(trusted=False).output(2)
    expect(output.get_by_text("✓ done")).to_have_count(4)
    a, b, c, d = output.evaluate(BOXES)
    assert a[0] < b[0] < d[0]
    assert b[1] < a[1] < c[1]


def test_a_skipped_member_says_why(saved):
    team = pal.Campaign([member("router", "other"), member("tech")], 'router -> tech if "tech"')
    why = """tech skipped: It runs if "tech", which router's answer does not meet."""
    assert why in saved(team)["text/plain"]


def test_the_losers_of_a_race_keep_their_work(saved):
    gates = iter([late(0), never])
    coder = member(
        "slow", call("python", code="ran = 1"), tools="python", gate=lambda: next(gates)()
    )
    team = pal.Phalanx([coder, failing("x"), member("a", gate=late(0.5))], merge="first")
    plain = saved(team)["text/plain"]
    for shown in ("[stopped] slow", "ran = 1", "a answered first", "[failed] x", "x is down."):
        assert shown in plain
    assert "Doubt" not in plain


def test_a_member_that_a_sibling_stopped_was_not_interrupted(saved):
    plain = saved(pal.Phalanx([member("slow", gate=never), failing("x", gate=late())]))[
        "text/plain"
    ]
    assert "slow stopped: x failed." in plain
    assert "interrupted" not in plain


def test_a_nested_team_with_a_failure_has_no_plain_tick(saved):
    inner = pal.Phalanx([member("a"), failing("x")], name="inner", on_error="continue")
    assert "[done, in doubt] inner" in saved(pal.Formation([inner, member("b")]))["text/plain"]


WAITING = """from paladin_nb.testing import call
coder = a.replace(name="coder", model=ScriptedLlm(call("python", code="1"), "Ran."), tools="python")
crew = pal.Phalanx([coder, b])"""


@pytest.mark.browser
def test_others_go_on_while_a_member_waits_for_approval(lab):
    notebook = lab.open(lab.write("waiting/crew.ipynb", [SETUP, WAITING, "%%paladin crew\nGo."]))
    notebook.run(0, 1)
    notebook.start(2)
    output = notebook.output(2)
    expect(output.get_by_text("● waiting for approval")).to_have_count(1)
    expect(output.get_by_text("● running")).to_have_count(1)
    (notebook.path.parent / "go").touch()
    expect(output.get_by_text("✓ done")).to_have_count(1)
    expect(output).not_to_contain_text("running", use_inner_text=True)
    notebook.answer("y")
    notebook.wait()
    expect(output).to_contain_text("Ran.")


WIDE = """steps = (f'step_{n} if "a long condition"' for n in range(12))
pal.Campaign(" -> ".join(["start", *steps]))"""
EDGES = """root => [...root.querySelectorAll("div")]
    .filter(each => each.style.borderRadius == "6px")
    .map(each => [each.getBoundingClientRect().left, each.getBoundingClientRect().right])"""


@pytest.mark.browser
def test_a_wide_diagram_scrolls_and_its_boxes_stay_apart(lab):
    notebook = lab.open(lab.write("wide/crew.ipynb", [SETUP, WIDE]))
    notebook.run(0, 1)
    expect(notebook.output(1)).to_contain_text("step_11")
    boxes = notebook.output(1).evaluate(EDGES)
    assert len(boxes) == 13
    assert all(left[1] < right[0] for left, right in pairwise(boxes))
    assert boxes[-1][1] > notebook.page.viewport_size["width"]
    last = notebook.output(1).get_by_text("step_11")
    last.scroll_into_view_if_needed()
    expect(last).to_be_in_viewport()


@pytest.mark.browser
def test_a_fold_opens_by_mouse_or_key_and_hides_no_work_where_it_cannot(lab):
    cells = [SETUP, "crew = pal.Phalanx([a, d], merge='majority')", "%%paladin crew\nGo."]
    notebook = lab.open(lab.write("folds/crew.ipynb", cells))
    notebook.run(0, 1, 2)
    handle = notebook.output(2).get_by_role("button", name="The work of 2 members")
    work = notebook.output(2).get_by_text("From d.")
    expect(handle).to_be_visible()
    expect(work).to_be_hidden()
    handle.click()
    expect(work).to_be_visible()
    handle.press("Enter")
    expect(work).to_be_hidden()
    notebook.save()
    output = notebook.reopen(trusted=False).output(2)
    expect(output.get_by_text("From d.")).to_be_visible()
    expect(output.get_by_text("What was sent").first).to_be_hidden()
