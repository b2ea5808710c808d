"""No turn is lost, and none reaches another agent."""

import asyncio
import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_garrison, open_registry
from paladin_nb.testing import call
from tests.support.agents import scripted
from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.kernel import Kernel
from tests.support.lab import lab
from tests.support.records import model, restart

__all__ = ["lab"]
URL = "sqlite:///talk.db?timeout=120"
# With a server, each of the many kernels would spend a second on loading an SDK.
SCRIPTED_MODEL = """
%load_ext paladin_nb
import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
pal.configure(model=(llm := ScriptedLlm(otherwise="Noted.")))
"""


def questions(body):
    return " ".join(each["content"] for each in body["messages"] if each["role"] == "user")


@pytest.fixture
def server(monkeypatch):
    """It answers with the questions that it can see."""
    monkeypatch.setenv("JUPYTERHUB_USER", "ada")
    with ChatServer(questions) as server:
        yield server


def unnamed(server, **options):
    return pal.Paladin(system_prompt="Echo.", model="compatible:m", base_url=server.url, **options)


def store_as_version_1_did(conversation, **turns):
    for cell, text in turns.items():
        messages = [pal.Message(role=role, content=text) for role in ("user", "assistant")]
        entries = [pal.GarrisonEntry(message=each) for each in messages]
        asyncio.run(open_garrison(URL, conversation).replace_turn(f"ada/{cell}:0", entries))


class TestAgentsWithNoName:
    def test_each_has_its_own_memory(self, server):
        with ChatServer(questions) as other:
            first = unnamed(server, memory=True)
            others = [first.replace(base_url=other.url), first.replace(system_prompt="Other.")]
            pal.run(first, "private")
            assert [pal.run(each, "hello").output for each in others] == ["hello", "hello"]
        assert pal.run(unnamed(server, memory=True), "more").output == "private more"

    def test_so_do_two_that_differ_only_in_their_model_object(self):
        first, second = scripted("a", memory=True), scripted("b", memory=True)
        pal.run(first, "private")
        pal.run(second, "hello")
        assert second.model.requests[0].history == ()

    def test_an_old_stored_conversation_opens_and_is_then_refused_to_another(self, server):
        store_as_version_1_did("ada/paladin", a="old")
        first = unnamed(server, memory=URL)
        assert pal.run(first, "new").output == "old new"
        restart("off")
        second = first.replace(system_prompt="Other.")
        with pytest.raises(pal.ConfigurationError, match=r'a name=.*conversation="ada/paladin"'):
            pal.run(second, "hello")
        assert pal.run(second.replace(name="second"), "hello").output == "hello"
        assert pal.run(second.replace(conversation="ada/paladin"), "on").output == "old new on"


class TestInNotebooks:
    @pytest.fixture(autouse=True)
    def opening(self, tmp_path):
        self.folder = tmp_path
        Path("original.ipynb").touch()

    @contextmanager
    def notebook(self, name="original.ipynb"):
        env = {"JUPYTERHUB_USER": "ada", "PALADIN_REPLAY": "off", "PALADIN_APPROVE": "auto"}
        with Kernel(self.folder, {**env, "JPY_SESSION_NAME": self.folder / name}) as self.kernel:
            self.kernel.run(SCRIPTED_MODEL)
            self.kernel.run(f"%%paladin define echo --tools python --memory {URL}\nEcho.")
            yield self.kernel

    def ask(self, text, cell=None, **more):
        """The questions that the model saw."""
        cell = self.kernel.run(f"%%paladin echo\n{text}", cell_id=cell or text.lower(), **more)
        assert cell.error is None
        seen = "[m.content for m in llm.requests[-1].messages if m.role == 'user']"
        return " ".join(self.kernel.value(seen))

    def test_a_copy_starts_from_the_original_s_turns_and_changes_none(self):
        store_as_version_1_did("ada/echo", a="a")
        with self.notebook():
            assert [self.ask(text) for text in "bcd"][-1] == "a b c d"
        shutil.copy("original.ipynb", "copy.ipynb")
        with self.notebook("copy.ipynb") as kernel:
            assert [self.ask("B"), self.ask("A")] == ["a B", "A"]
            kernel.run("1", cell_id="c", deleted_cells=["d"])
        with self.notebook("copy.ipynb"):
            assert self.ask("e") == "A B e"
        with self.notebook():
            assert self.ask("e") == "a b c d e"

    def test_a_renamed_notebook_goes_on_with_its_latest_turns(self):
        store_as_version_1_did("ada/echo", a="a", b="b")
        with self.notebook():
            assert self.ask("A") == "A"
        Path("original.ipynb").rename("renamed.ipynb")
        with self.notebook("renamed.ipynb") as kernel:
            assert [self.ask("B"), self.ask("c")] == ["A B", "A B c"]
            assert "remembers 3 turns" in kernel.run("%paladin memory echo").text

    def test_the_ids_of_vs_code_count_within_one_kernel_only(self):
        first, second = (f"vscode-notebook-cell:/a.ipynb#W{n}sZmlsZQ%3D%3D" for n in range(2))
        with self.notebook():
            seen = [self.ask(*each) for each in [("a", first), ("b", second), ("B", second)]]
            assert seen[-1] == "a B"
        with self.notebook() as kernel:
            kernel.run("inserted = 1", cell_id=first)
            assert self.ask("c", second) == "a B c"

    def test_a_cell_that_makes_its_store_anew_keeps_its_turn(self):
        code = (
            "import paladin_nb as pal; from paladin_nb.adapters.stores import open_garrison\n"
            f"pal.run(echo.replace(memory=open_garrison({URL!r}, 'ada/echo')), 'a')"
        )
        with self.notebook() as kernel:
            assert [kernel.run(code, cell_id="a").error for _ in range(2)] == [None, None]
            assert self.ask("b") == "a b"


@pytest.mark.browser
def test_in_jupyterlab_a_copy_leaves_the_original_s_turns(lab, server):
    model = f"--model compatible:m --base-url {server.url}"
    define = f"%%paladin define echo {model} --memory {URL}\nEcho."
    cells = ["%load_ext paladin_nb\n%paladin replay off", define]
    path = lab.write("copies/a.ipynb", [*cells, "%%paladin echo\nmine", "%%paladin echo\nnext"])
    copy = path.with_stem("a-Copy1")
    copy.write_text(path.read_text().replace("mine", "edited"))
    for each, indexes in [(path, [2]), (copy, [2]), (path, [3])]:
        notebook = lab.open(each)
        notebook.run(0, 1, *indexes)
        notebook.close()
    assert [*map(questions, server.requests)] == ["mine", "edited", "mine next"]


@pytest.mark.parametrize("memory", ["", f"--memory {URL}"])
def test_only_a_finished_turn_replaces_a_finished_turn(tmp_path, memory):
    work = Say(calls=[("python", {"code": "1"})])
    steps = [work, Fail(400), "finished", work, Fail(400), work, work, "ok"]
    env = {"PALADIN_APPROVE": "auto", "PALADIN_REPLAY": "off"}
    with ChatServer(*steps) as server, Kernel(tmp_path, env) as kernel:
        kernel.run(f"%load_ext paladin_nb\n%paladin model compatible:m --base-url {server.url}")
        kernel.run(f"%%paladin define a --tools python --max-loops 2 {memory}\nHi.")
        texts = ("stub", "good", "fails", "runs out")
        cells = [kernel.run(f"%%paladin a\n{text}", cell_id="a") for text in texts]
        assert [cell.error is None for cell in cells] == [False, True, False, False]
        kernel.run("%%paladin a\nnext", cell_id="b")
    assert [m["content"] for m in server.requests[-1]["messages"][1:]] == [
        *("good", "finished", "next")
    ]


def test_a_huge_value_is_stored_as_a_part_and_a_digest_that_replay_still_tells_apart(namespace):
    def converse(mode, last, *steps):
        restart(mode)
        namespace["huge"] = "line of text\n" * 400_000 + last
        agent = pal.Paladin(name="a", system_prompt="Hi.", model=model(*steps), tools=["python"])
        return [pal.run(agent.replace(memory=memory), task).output for task in ("Read.", "And?")]

    memory = URL
    converse("auto", "end", call("python", code="text = huge"), "Read it.", "Yes.")
    assert Path("talk.db").stat().st_size < 200_000
    memory = True
    assert converse("strict", "end") == ["Read it.", "Yes."]
    assert converse("auto", "END", "Read it.", "No.") == ["Read it.", "No."]


def test_a_huge_value_in_a_turn_of_version_1_matches_as_its_bounded_form_does():
    def huge():
        return "line of text\n" * 4000

    def agent(*steps):
        return pal.Paladin(name="a", system_prompt="Hi.", model=model(*steps), tools=[huge])

    restart()
    first = agent(call("huge"), "Read it.", "Yes.").replace(memory=True)
    assert [pal.run(first, task).output for task in ("Read.", "And?")] == ["Read it.", "Yes."]
    whole = [*first.model.requests[1].turn, pal.Message(role="assistant", content="Read it.")]
    assert len(json.dumps(whole[2].facts)) > 50_000
    entries = [pal.GarrisonEntry(message=message) for message in whole]
    asyncio.run(open_garrison(URL, "old").replace_turn("turn", entries))
    restart("strict")
    assert pal.run(agent().replace(memory=URL, conversation="old"), "And?").output == "Yes."


async def test_only_storing_something_creates_a_sqlite_file():
    garrison, registry = open_garrison(URL, "talk"), open_registry(URL)
    assert await garrison.recall_recent() == await registry.list_armaments() == []
    assert await registry.get("a") is await registry.unregister("a") is None
    await garrison.replace_turn("a", [])
    await garrison.forget_all()
    pal.configure(registry=URL)
    assert [*Path().iterdir()] == []  # noqa: ASYNC240
