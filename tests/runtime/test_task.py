import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.agents import scripted
from tests.support.descriptions import sent
from tests.support.pumping import find

fill, _ = find("fill", "marks")
mentioned = find("mentioned")
VARIABLES = {"x": 5, "braces": "{x}", "größe": 2, "df": pd.DataFrame({"a": [1]}), "pd": pd}


@pytest.mark.parametrize(
    ("body", "filled"),
    [
        ("{x} and {größe}", "5 and 2"),
        ("{braces}", "{x}"),
        ("{{x}}", "{x}"),
        ("`{x}` {x} ``a ` {x}``", "`{x}` 5 ``a ` {x}``"),
        ("```py\n{x}\n```\n{x}", "```py\n{x}\n```\n5"),
        ("it`s {x}", "it`s 5"),
    ],
)
def test_a_variable_in_braces_is_replaced_once(body, filled):
    assert fill(body, VARIABLES).content == filled


@pytest.mark.parametrize(
    "body",
    ["{k: v for k, v in d.items()}", "{nothing} {{nothing}} {x.real} {} {", "$x", "~~~\n{x}"],
)
def test_everything_else_is_sent_as_typed(body):
    assert fill(body, VARIABLES).content == body


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("{}`~y \n"))
def test_text_that_names_no_variable_is_never_changed(body):
    assert fill(body, VARIABLES).content == body


def test_backticks_name_any_data_and_a_bare_word_names_only_a_frame():
    assert [*mentioned("x in df, with `pd` and `größe.real`", VARIABLES)] == ["größe", "df"]


@pytest.mark.parametrize(
    ("task", "names"),
    [
        ("请分析sales的趋势", ["sales"]),
        ("salesの平均を教えて", ["sales"]),
        ("データsalesとsales2を", ["sales", "sales2"]),
        ("sales의 평균은?", ["sales"]),
        ("วิเคราะห์salesให้หน่อย", ["sales"]),
        ("请分析销售数据的趋势", ["销售数据"]),
        ("请分析wholesales的sales_old和sales3", []),
        ("wholesales, résales, salesé", []),
        ("这表示什么", []),
    ],
)
def test_a_frame_is_named_in_a_script_with_no_spaces(task, names):
    frames = dict.fromkeys(["sales", "sales2", "销售", "销售数据", "表"], VARIABLES["df"])
    assert [each.name for each in sent(task, variables=frames).attachments] == names


def test_an_analyst_who_is_told_of_no_variable_gets_the_frames_shapes_once(namespace):
    namespace["sales"] = pd.DataFrame({"eur": [987654] * 27_000})
    agent = pal.ANALYST.replace(model=ScriptedLlm("a", "b"), memory=True)
    pal.run(agent, "what is the mean?")
    pal.run(agent, "and the median?")
    first, second = (request.turn[0].content for request in agent.model.requests)
    assert "`sales` is a pandas DataFrame with 27000 rows" in first
    assert "987654" not in first
    assert second == "and the median?"


def test_a_script_s_variables_are_not_described_to_an_agent_that_cannot_run_code(monkeypatch):
    monkeypatch.setattr("__main__.salary", 123456, raising=False)
    agent = scripted("no")
    pal.run(agent, "What is `salary`?")
    assert agent.model.requests[0].turn[0].content == "What is `salary`?"


@pytest.mark.parametrize(
    ("task", "reason"),
    [(" ", "blank"), (3, "must be text"), ("x" * 2_000_001, "limit")],
    ids=range(3),
)
def test_an_unusable_task_is_refused(task, reason):
    with pytest.raises(pal.ConfigurationError, match=reason):
        pal.run(scripted(), task)
