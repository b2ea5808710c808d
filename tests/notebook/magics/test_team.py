import pytest

SETUP = """
import asyncio, paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
def agent(name, *steps, tools=(), **script):
    model = ScriptedLlm(*steps, otherwise=f"From {name}.", **script)
    return pal.Paladin(name=name, system_prompt=name, model=model, tools=tools)
ant, bee, cat = agent("ant"), agent("bee"), agent("cat")
"""


@pytest.fixture
def kernel(ready):
    assert ready.run(SETUP).error is None
    return ready


def test_a_team_is_drawn_bound_and_run(kernel):
    cell = kernel.run('%%paladin team crew\nant -> bee if "ant", cat if "zebra"')
    assert 'cat <- ant if "zebra"' in cell.text
    assert "Campaign" in cell.html
    assert kernel.run("%%paladin crew --into result\nGo.").error is None
    assert kernel.value("[result.output, *result.members]") == ["From bee.", "ant", "bee"]


@pytest.mark.parametrize(
    ("options", "expression", "value"),
    [
        ("--merge majority", "crew.merge", "majority"),
        ("--on-error retry --timeout 9", "[crew.on_error, crew.timeout]", ["retry", 9]),
        ("--lead cat", "[type(crew).__name__, crew.lead]", ["ChainOfCommand", "cat"]),
        ("--pattern auto", "type(crew).__name__", "Commander"),
        ("--description Checks", "crew.description", "Checks"),
    ],
)
def test_each_option_shapes_the_team(kernel, options, expression, value):
    assert kernel.run(f"%%paladin team crew {options}\nant, bee").error is None
    assert kernel.value(expression) == value


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("crew\nant -> bea", "Did you mean 'bee'?\n  ant -> bea\n         ^"),
        ("crew\nant -> crew", "member of itself"),
        ("crew --lead cat\nant -> bee", "commas and no arrows"),
        ("crew --lead cat --pattern auto\nant, bee", "do not go together"),
        ("crew --merge all\nant -> bee", "ends in several"),
        ("crew --merge first\nant -> bee, cat", "no arrows"),
        ("agent\nant", "already a function"),
    ],
)
def test_a_wrong_team_is_refused(kernel, cell, message):
    assert message in kernel.run(f"%%paladin team {cell}").error


def test_approvals_from_parallel_members_come_one_at_a_time_and_name_the_agent(kernel):
    kernel.run(
        "%paladin approve ask\nran = []\n"
        "ant, bee = (agent(n, call('python', code=f'ran.append({n!r})'), tools='python')"
        " for n in ('ant', 'bee'))"
    )
    kernel.run("%%paladin team crew\nant, bee")
    assert kernel.run("%%paladin crew\nGo.", answers=["n", "y"]).error is None
    assert kernel.value("ran") == ["bee"]
    assert (
        "bee needs approval"
        in kernel.run(
            "bee = agent('bee', call('python', code='1'), tools='python')\n"
            "pal.run(pal.Phalanx([cat, bee]), 'Go.')"
        ).error
    )


def test_an_interrupt_stops_every_member_and_keeps_what_finished(kernel, tmp_path):
    began = tmp_path / "began"
    kernel.run(
        f"async def hang():\n    open({str(began)!r}, 'w').close()\n"
        "    try: await asyncio.sleep(99)\n    finally: ended.append(1)\n"
        "ended, bee = [], agent('bee', call('hang'), tools=hang)"
    )
    kernel.run("%%paladin team crew --on-error retry\nant -> bee -> cat")
    cell = kernel.run("%%paladin crew --into result\nGo.", interrupt_when=lambda _: began.exists())
    assert "[stopped] bee" in cell.text
    assert kernel.value("[ended, *result.members]") == [[1], "ant", "bee"]
