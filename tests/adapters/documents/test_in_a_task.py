"""A document that a task names."""

from pathlib import Path

import pytest

import paladin_nb as pal
from tests.support.agents import scripted
from tests.support.chat_server import ChatServer, Fail
from tests.support.documents import SCAN, pdf, reports, write
from tests.support.records import model, restart

FILLER = "Nothing to note here. " * 500


def sent(task, **options):
    agent = scripted("ok", **options)
    doubts = pal.run(agent, task).doubts
    return agent.model.requests[0].turn[0].content, doubts


@pytest.mark.parametrize("tools", [(), ("python",)])
@pytest.mark.parametrize("name", ["a.pdf", "a.md", "a.txt", "a.html"])
@pytest.mark.parametrize("by_variable", [False, True])
def test_all_its_text_is_sent(namespace, name, by_variable, tools):
    pages = ["Nothing here.\n" * 50] * 5
    path = pdf(name, *pages, "The end.") if name == "a.pdf" else write(name, f"{FILLER}The end.")
    namespace["doc"] = path
    text, doubts = sent(f"Sum up `{'doc' if by_variable else name}`.", tools=tools)
    assert ("[page 6]\nThe end." if name == "a.pdf" else "The end.") in text
    assert "PosixPath" not in text
    assert doubts == []


def test_documents_share_the_limit_and_what_is_cut_is_a_doubt(namespace):
    write("a.html", FILLER * 3), write("b.html", FILLER * 3)
    assert sent("Sum up `a.html`.")[1] == []
    text, doubts = sent("Compare `a.html` and `b.html`.", tools=["python"])
    assert 50_000 < len(text) < 51_000
    assert [doubt[:47] for doubt in doubts] == [
        f"The model was shown only the start of `{name}.html`." for name in "ab"
    ]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: pdf("a.pdf", SCAN), "it is a scan with no text"),
        (lambda: pdf("a.pdf", "Text.", SCAN), "page 2 is a scan"),
        (lambda: pdf("a.pdf", "Text.", encrypt="pw"), "locked"),
        (lambda: pdf(".hidden/a.pdf", "Text."), "hidden"),
        (lambda: Path(), "it is a folder"),
        (lambda: write("a.docx", b"PK"), "not a known kind"),
    ],
)
def test_what_cannot_be_read_is_a_doubt_and_the_model_is_told(namespace, make, reason):
    namespace["doc"] = make()
    text, [doubt] = sent("Sum up `doc`.")
    assert reason in text
    assert reason in doubt


def test_a_list_of_paths_is_a_doubt_for_an_agent_that_cannot_open_them(namespace):
    namespace["files"] = [pdf("a.pdf", "Text.")]
    assert "only the names" in sent("Sum up `files`.")[1][0]
    assert sent("Sum up `files`.", tools=["python"])[1] == []


def test_share_schema_sends_none_of_it(namespace):
    namespace["library"] = reports()
    pal.configure(share="schema")
    text, doubts = sent("Sum up `reports/terms.pdf` and `library`.")
    assert "Refunds" not in text
    assert len(doubts) == 2


def test_a_library_is_sent_unless_the_agent_can_search_it(namespace):
    namespace["library"] = reports()
    assert "[terms.pdf, page 2]\nRefunds are given" in sent("Sum up `library`.")[0]
    assert sent("Search `library`.", tools=["library"])[0] == "Search `library`."


def test_a_document_is_cut_to_fit_a_small_context_with_a_doubt(namespace):
    def answer(body):
        is_long = len(str(body)) > len(FILLER)
        return Fail(400, "context length exceeded") if is_long else "ok"

    write("a.md", FILLER)
    with ChatServer(answer) as server:
        result = pal.run(scripted(model="compatible:m", base_url=server.url), "Sum up `a.md`.")
    assert server.requests[-1]["messages"][-1]["content"].endswith("Sum up `a.md`.")
    assert result.doubts == ["Shortened `a.md` to fit the model's context, so it saw only a part."]


def test_an_edit_far_into_it_is_missed_by_a_replay(namespace):
    def run(mode, end):
        restart(mode)
        write("a.md", FILLER * 4 + end)
        return pal.run(scripted(model=model("ok")), "Sum up `a.md`.").output

    assert run("auto", "Yes.") == run("strict", "Yes.")
    with pytest.raises(pal.ReplayMiss):
        run("strict", "No.")
