"""The embedded model with documents: code searches and cites, and the model only answers."""

import pytest

import paladin_nb as pal
from tests.support.documents import pdf, reports, write
from tests.support.local import LOCAL


def reader(**options):
    return pal.Paladin(system_prompt="Be brief.", model="local", tools=[reports()], **options)


def test_the_question_is_the_query_and_the_answer_quotes_the_passage_that_has_it(engine):
    write("reports/a_b.md", "Refunds, refunds: how soon? Ask us.")
    engine.says("No", "Yes", "Within 30 days.", "Yes")
    result = pal.run(reader(), "How soon are refunds made?")
    assert result.steps[0].arguments["query"] == "How soon are refunds made?"
    assert result.output == (
        "Within 30 days. [terms.pdf, page 2]\n\n> Refunds are given within 30 days."
    )
    assert result.doubts == []
    assert "Ask us" in engine.told(0)
    assert "Ask us" not in engine.told(2)


@pytest.mark.parametrize(
    ("question", "replies", "doubt"),
    [
        ("Refunds?", ["Yes", "Within 60 days."], "Not in the cited passage, so check it: 60."),
        ("Refunds in 2019?", ["Yes", "Within 30 days."], "so check it: 2019."),
        ("Refunds?", ["Yes", "Whenever your manager approves."], "Much of this answer is not in"),
        ("Refunds?", ["Yes", "Within 30 days.", "No"], "did not find this in the passage"),
        ("Refunds?", ["No"], "The question was not answered."),
    ],
)
def test_an_answer_that_its_passage_does_not_bear_out_has_a_doubt(engine, question, replies, doubt):
    engine.says(*replies)
    [said] = pal.run(reader(), question).doubts
    assert doubt in said


def test_with_no_passage_the_model_is_not_asked(engine):
    assert pal.run(reader(), "Zeppelins?").output.startswith("I could not answer this.")


def test_a_follow_up_searches_with_the_question_before_it(engine):
    engine.says(*["Yes", "At three.", "Yes"] * 2)
    agent = reader(memory=True)
    pal.run(agent, "When does the canteen close?")
    assert "[staff notes.md]" in pal.run(agent, "And when exactly?").output


def test_the_analyst_reads_a_named_document_and_runs_no_code(engine):
    pdf("terms.pdf", "Refunds take 30 days."), write("long.md", "Filler here. " * 3000)
    engine.says("30 days.", "Chat", "Nothing.")
    assert pal.run(LOCAL, "How long, by `terms.pdf`?").doubts == []
    assert "Refunds take 30 days." in engine.told()
    [doubt] = pal.run(LOCAL, "What does `long.md` say?").doubts
    assert doubt.startswith("Shortened `long.md`")
