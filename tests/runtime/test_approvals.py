import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import scripted


@pytest.fixture
def answering(monkeypatch, namespace):
    """Types the answers. Returns the prompts, and what the model was told."""

    def run(*answers):
        prompts, left = [], list(answers)
        monkeypatch.setattr("builtins.input", lambda text: prompts.append(text) or left.pop(0))
        pal.configure(approve="ask")
        agent = scripted(call("python", code="ran = True"), "Done.", tools=["python"])
        pal.run(agent, "Go")
        return prompts, agent.model.requests[-1].turn[-1].content

    return run


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ("n, use the median", "use the median"),
        ("no: use the Median", "use the Median"),
        ("N - use the median", "use the median"),
        (" no use the median ", "use the median"),
        ("No. Use the median.", "Use the median."),
        ("n\uff0c用中位数", "用中位数"),
        ("\uff4e\u3001中央値で", "中央値で"),
        ("n,-1 means missing", "-1 means missing"),
        ("n, .5 is the cut", ".5 is the cut"),
        ("n, {x} 100%", "{x} 100%"),
        ("no!", ""),
        ("n,", ""),
    ],
)
def test_a_no_tells_the_model_its_reason(answering, namespace, typed, reason):
    [prompt], told = answering(typed)
    assert "n, your reason" in prompt
    assert told.partition("They said: ")[2] == reason
    assert "refused" in told
    assert "ran" not in namespace


@pytest.mark.parametrize(
    "typed",
    ["nope", "not sure", "", "?", "no-one", "y, but use the median", "a bit less", "y?", "y/n"],
)
def test_any_other_answer_runs_nothing_and_says_what_to_type(answering, namespace, typed):
    (_, again), told = answering(typed, "n")
    assert "Type y" in again
    assert "They said" not in told
    assert "ran" not in namespace


@pytest.mark.parametrize("typed", ["y", " YES ", "yes.", "a", "\uff59"])
def test_a_plain_yes_runs_the_code(answering, namespace, typed):
    answering(typed)
    assert namespace["ran"]
