"""An agent that searches a library: what it is given, what it may cite, and what replays."""

import json
import shutil
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.agents import results_seen, scripted
from tests.support.documents import SCAN, pdf, reader, reports, write
from tests.support.maps import texts
from tests.support.records import restart

ALL = "refunds canteen mileage"


def test_the_model_gets_passages_with_their_places_and_hears_of_unread_files(namespace):
    namespace["library"] = reports()
    pdf("reports/old.pdf", SCAN)
    pal.run(agent := reader("library", "refund", "In 30 days."), "When?")
    passages, remark = results_seen(agent)[0].content.split("\n")
    assert json.loads(passages) == [
        {"source": "terms.pdf", "page": 2, "text": "Refunds are given within 30 days."}
    ]
    assert remark == "Not read, or not all: old.pdf (it is a scan with no text)."


@pytest.mark.parametrize(
    "answer",
    [
        "30 days [terms.pdf, page 2].",
        "See **Terms.pdf** (p. 2), `staff notes.md` and travel.txt.",
        "On page 2 of terms.pdf, and in [2024/travel.txt].",
        "根据terms.pdf。",
        "[reports/terms.pdf, page 2] and [./terms.pdf, page 2]",
        "[Source: terms.pdf, page 2; see staff notes.md]",
        "According to terms.pdf, page 2, 30 days is the limit. Page 4 is mine.",
        "The note says to see rates.pdf.",
        "Save it as a .pdf file.",
        '{"source": "terms.pdf", "page": 2}',
    ],
)
def test_an_answer_that_cites_what_it_was_given_has_no_doubt(answer):
    assert pal.run(reader(reports(), ALL, answer), "When?").doubts == []


@pytest.mark.parametrize(
    ("query", "answer", "cited"),
    [
        (ALL, "30 days [policy.pdf].", "policy.pdf"),
        (ALL, "As old\\_terms.pdf says.", "old_terms.pdf"),
        (ALL, "[2023/travel.txt]", "2023/travel.txt"),
        (ALL, "45 pence [rates.pdf, page 1].", "rates.pdf"),
        (ALL, "30 days [terms.pdf, page 7].", "terms.pdf, page 7"),
        (ALL, "See pages 1 and 2 of terms.pdf.", "terms.pdf, page 1"),
        (ALL, "[report (1).pdf, page 4]", "report (1).pdf"),
        (ALL, "[old terms.pdf, page 2]", "old terms.pdf"),
        (ALL, '{"page": 9, "sure": true, "source": "terms.pdf"}', "terms.pdf, page 9"),
        *(
            (ALL, answer, "terms.pdf, page 9")
            for answer in (
                *("[terms.pdf, page 2, page 9]", "terms.pdf, pages 2 to 9", "| terms.pdf | p. 9 |"),
                *("**Source:** terms.pdf, **Page:** 9", "terms.pdf, Seite 9", "terms.pdf 第9页"),
            )
        ),
        ("canteen", "30 days [terms.pdf].", "terms.pdf"),
        ("zeppelin", "见 退款.pdf", "退款.pdf"),
    ],
)
def test_a_citation_that_no_search_returned_is_a_doubt(query, answer, cited):
    doubts = pal.run(reader(reports(), query, answer), "What does terms.pdf say?").doubts
    assert doubts == [f"The answer cites {cited}, which no search returned."]


def test_a_citation_with_no_search_is_a_doubt_but_only_for_an_agent_with_a_library():
    assert pal.run(scripted("See terms.pdf.", tools=[reports()]), "When?").doubts
    assert not pal.run(scripted("See terms.pdf."), "When?").doubts


def test_a_follow_up_may_cite_an_earlier_search_and_a_task_s_own_file(namespace):
    agent = reader(reports(), "refunds", "30 days.", memory=True)
    pal.run(agent, "When?")
    pdf("memo.pdf", "Hello.")
    follow_up = agent.replace(model=ScriptedLlm("[terms.pdf, page 2] [memo.pdf, page 1]"))
    assert pal.run(follow_up, "And `memo.pdf`?").doubts == []
    later = agent.replace(model=ScriptedLlm("[memo.pdf, page 1] [memo.pdf, page 44]"))
    assert pal.run(later, "Sure?").doubts == [
        "The answer cites memo.pdf, page 44, which no search returned."
    ]


@pytest.mark.parametrize(
    ("found", "edited", "count"),
    [
        ("[terms.pdf]", "[terms.pdf, page 2]", 0),
        ("[terms.pdf]", "[x.pdf]", 1),
        ("[x.pdf]", "Yes.", 1),
    ],
)
def test_a_team_s_citations_are_checked_whoever_wrote_them(found, edited, count):
    team = pal.Formation([reader(reports(), "refunds", found), scripted(edited, name="editor")])
    assert len(pal.run(team, "When?").doubts) == count


def test_each_row_of_a_map_answers_for_its_own_citations():
    def step(request):
        is_first = len(request.turn) == 1
        return call("search_reports", query=request.turn[0].content) if is_first else "[terms.pdf]"

    agent = scripted(model=ScriptedLlm(otherwise=step), tools=[reports()])
    mapped = pal.map_rows(agent, texts("refunds", "canteen"), "{text}", concurrency=1)
    assert mapped.doubts.notna().tolist() == [False, True]


def test_two_libraries_of_one_name_are_refused_until_one_is_renamed():
    first, other = reports(), write("old/reports/a.txt", "Zeppelins.").parent
    with pytest.raises(pal.ConfigurationError, match="Rename one with name="):
        pal.run(scripted("ok", tools=[first, pal.documents(other)]), "Go.")
    agent = scripted("ok", tools=[first, first, pal.documents(other, name="old")])
    pal.run(agent, "Go.")
    assert [tool.name for tool in agent.model.requests[0].tools] == ["search_reports", "search_old"]


def test_a_key_in_a_document_reaches_no_model(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-doc-0123456789")
    write("reports/a.txt", "The key is sk-doc-0123456789.")
    pal.run(agent := reader(pal.documents("reports"), "key", "ok"), "Go.")
    assert "The key is [hidden]" in results_seen(agent)[0].content


def test_a_replay_misses_only_if_a_file_that_it_used_was_edited(monkeypatch):
    def run(mode):
        restart(mode)
        return pal.run(reader(pal.documents("reports"), "refunds", "[x.pdf]"), "When?")

    reports()
    recorded = run("auto")
    for folder in ("reports", "paladin_records"):
        shutil.copytree(folder, Path("elsewhere", folder))
    monkeypatch.chdir("elsewhere")
    write("reports/staff notes.md", "The canteen is shut."), write("reports/new.md", "New.")
    assert run("strict").doubts == recorded.doubts != []
    pdf("reports/terms.pdf", "Page 2 no longer holds.", "Refunds are given within 30 days.")
    with pytest.raises(pal.ReplayMiss, match=r"terms\.pdf"):
        run("strict")
