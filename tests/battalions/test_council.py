import pytest

import paladin_nb as pal
from tests.support.teams import failing, member, tasks_of


def revising(*verdicts, **options):
    writer, critic = member("writer", "one", "two", "three"), member("critic", *verdicts)
    return pal.Council([writer, critic], **{"until": "ACCEPT", "rounds": 3, **options})


def test_the_answer_is_the_accepted_draft_and_each_member_sees_what_was_said():
    team = revising("Too long.", "ACCEPT")
    result = pal.run(team, "Write.")
    assert (result.output, result.stop_reason, result.doubts) == ("two", "Completed", [])
    assert [[r.output for r in each.values()] for each in result.rounds] == [
        ["one", "Too long."],
        ["two", "ACCEPT"],
    ]
    assert (result.members["writer"].output, result.loop_count) == ("two", 4)
    first, second = tasks_of(team.members["writer"])
    assert first == "Write."
    assert all(text in second for text in ("Write.", "one", "Too long."))
    assert all(text in tasks_of(team.members["critic"])[1] for text in ("Write.", "one", "two"))


@pytest.mark.parametrize(
    "verdict",
    [
        "accept",
        "**ACCEPT**",
        "## Accept: it is fine",
        "> `ACCEPT`.",
        "\n- _Accept_",
        "✅ ACCEPT",
        '"ACCEPT"',
        "ACCEPT: No changes needed.",
    ],
)
def test_the_word_ends_it_whatever_its_case_or_markdown(verdict):
    assert pal.run(revising(verdict), "Write.").output == "one"


@pytest.mark.parametrize(
    "verdict",
    [
        *("NOT ACCEPTABLE", "Acceptable, but no", "I cannot ACCEPT", "ACCEPT? No.", "ACCEPT ?", ""),
        *("~~ACCEPT~~ No", "- [ ] ACCEPT\n- [x] REJECT", "**ACCEPT:** No", "❌ ACCEPT"),
        *("ACCEPT/REJECT: REJECT", '"ACCEPT" is not warranted', '{"accept": false}'),
    ],
)
def test_no_other_use_of_the_word_ends_it(verdict):
    assert pal.run(revising(verdict, "ACCEPT"), "Write.").output == "two"


def test_when_the_rounds_run_out_the_last_draft_has_a_doubt():
    result = pal.run(revising("No.", "No.", rounds=2), "Write.")
    assert (result.output, result.stop_reason) == ("two", "MaxLoops")
    assert result.doubts == ["critic did not accept writer's draft in 2 rounds."]


def test_in_a_larger_team_that_is_a_failed_member():
    published = []
    team = pal.Formation([revising("No.", rounds=1), published.append])
    with pytest.raises(pal.ExecutionError, match=r"council failed: .*1 round.*raise its rounds"):
        pal.run(team, "Write.")
    assert published == []


def test_with_no_word_every_round_is_held_and_the_last_reply_is_the_answer():
    result = pal.run(revising("ACCEPT", "b", "c", until=None), "Write.")
    assert (result.output, result.stop_reason, len(result.rounds)) == ("c", "Completed", 3)


def test_a_draft_that_no_one_judged_is_not_accepted():
    team = pal.Council([member("writer"), failing("critic")], until="OK", on_error="continue")
    result = pal.run(team, "Write.")
    assert result.stop_reason == "MaxLoops"
    assert "critic, round 1, which failed" in result.doubts[0]


def test_a_function_judges_the_bare_draft():
    def short(draft):
        return "OK" if len(draft) < 4 else "Shorter."

    team = pal.Council([member("writer", "long one", "two"), short], until="OK")
    assert pal.run(team, "Write.").output == "two"


@pytest.mark.parametrize(
    ("options", "said"),
    [({"rounds": 0}, "rounds"), ({"rounds": 101}, "rounds"), ({"until": " "}, "blank")],
)
def test_a_bad_option_is_named(options, said):
    with pytest.raises(pal.ConfigurationError, match=said):
        revising(**options)


def test_one_member_cannot_judge_itself():
    with pytest.raises(pal.ConfigurationError, match="one to judge"):
        pal.Council([member("a")], until="OK")


def test_a_verdict_may_be_a_bool_but_no_structure():
    def run(judge):
        return pal.run(pal.Council([member("w", "one", "two"), judge], until="ACCEPT"), "Write.")

    assert run(lambda draft: draft == "two").output == "two"
    assert run(member("c", '{"value": false}', '{"value": true}', output=bool)).output == "two"
    with pytest.raises(pal.ConfigurationError, match="Have it give a bool"):
        run(lambda draft: {"accept": False})


def test_a_function_does_not_take_a_complaint_for_the_draft_of_a_writer_who_failed():
    writer = member("writer", "one", pal.LlmError("Down."), "three")
    members = [writer, str.strip, member("critic", "Too long.", "OK")]
    assert pal.run(pal.Council(members, until="OK", on_error="continue"), "go").output == "three"
