"""`memory=URL` and `--memory URL`. The conversation outlasts a script or a kernel."""

import asyncio
from uuid import uuid4

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_garrison
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_server import ChatServer
from tests.support.kernel import Kernel
from tests.support.stores import KINDS, Relay, new_url

ECHO = """
%load_ext paladin_nb
import os, paladin_nb as pal
from tests.runtime.test_stored_conversations import agent_at
"""


def agent_at(url, **options):
    """It answers with the questions that it can see."""
    llm = ScriptedLlm(otherwise=lambda asked: " ".join(m.content for m in asked.messages[::2]))
    return pal.Paladin(name="echo", system_prompt="Echo.", model=llm, memory=url, **options)


class Notebook:
    """A notebook with cells of its own, whose `agent` keeps its conversation at `url`.

    A kernel that has seen neither these cells nor this store is as good as a restarted one, so
    all the tests share two.
    """

    def __init__(self, kernels, url, **options):
        self.url, self._options = url, options
        self._kernels, self._prefix = iter(kernels), uuid4().hex
        self.restart()

    def restart(self, user="ada"):
        self.kernel = next(self._kernels)
        self.kernel.run(f"os.environ['JUPYTERHUB_USER'] = {user!r}")
        self.kernel.run(f"agent = agent_at({self.url!r}, **{self._options})")

    def run(self, cell, code, deleted=()):
        own, *gone = (f"{self._prefix}-{each}" for each in (cell, *deleted))
        return self.kernel.run(code, cell_id=own, deleted_cells=gone)

    def ask(self, cell, *tasks, deleted=(), fails=False):
        """Runs a cell that gives the agent each task, and returns the last answer."""
        code = f"answers = [None, *(pal.run(agent, task).output for task in {tasks})]"
        error = self.run(cell, code + "\n1 / 0" * fails, deleted).error
        assert error == ("ZeroDivisionError: division by zero" if fails else None)
        return self.kernel.value("answers[-1]")


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    with Kernel(folder) as first, Kernel(folder) as second:
        assert [kernel.run(ECHO).error for kernel in (first, second)] == [None, None]
        yield first, second


@pytest.fixture
def notebook(kernels, tmp_path):
    return Notebook(kernels, new_url("sqlite", tmp_path))


def stored(url, name="ada/echo"):
    entries = asyncio.run(open_garrison(url, name).recall_recent())
    return " ".join(entry.message.content for entry in entries if entry.message.role == "user")


@pytest.mark.parametrize("kind", KINDS)
def test_a_script_goes_on_where_the_last_one_ended(kind, tmp_path, new_script):
    agent = agent_at(new_url(kind, tmp_path))
    pal.run(agent, "one")
    new_script()
    assert pal.run(agent, "two").output == "one two"


def test_the_same_url_and_name_give_the_same_conversation_within_a_cell(notebook):
    code = (
        "pal.run(agent, 'one')\n"
        "pal.run(agent.replace(name='other', conversation='ada/echo'), 'two')\n"
        "pal.run(agent.replace(name='other'), 'apart')"
    )
    assert notebook.run("a", code).error is None
    assert (stored(notebook.url), stored(notebook.url, "ada/other")) == ("one two", "apart")


def test_a_bad_url_is_refused_before_the_model_is_asked():
    agent = agent_at("talk.db")
    with pytest.raises(pal.ConfigurationError, match="not the URL of a store"):
        pal.run(agent, "one")
    assert not agent.model.requests


def test_each_user_has_a_conversation_of_their_own(notebook):
    notebook.ask("a", "ada's")
    notebook.restart("ben")
    assert notebook.ask("b", "ben's") == "ben's"
    assert (stored(notebook.url), stored(notebook.url, "ben/echo")) == ("ada's", "ben's")


def test_users_with_the_same_cells_share_a_named_conversation_without_loss(kernels, tmp_path):
    notebook = Notebook(kernels, new_url("sqlite", tmp_path), conversation="class")
    notebook.ask("a", "ada's")
    notebook.restart("ben")
    assert notebook.ask("a", "ben's") == "ada's ben's"
    notebook.ask("b", "more", deleted=["a"])
    assert stored(notebook.url, "class") == "ada's more"


def test_a_cell_that_asks_less_after_a_restart_loses_its_other_turns(notebook):
    notebook.ask("a", "one", "two", "three")
    notebook.restart()
    assert notebook.ask("a", "uno", "dos") == "uno dos"
    assert stored(notebook.url) == "uno dos"


def test_a_cell_that_no_longer_asks_loses_its_turn_before_or_after_the_first_read(notebook):
    for name in "abc":
        notebook.ask(name, name)
    notebook.restart()
    notebook.ask("a")
    assert notebook.ask("b", "B") == "B"
    notebook.ask("c")
    assert stored(notebook.url) == "B"


def test_a_cell_that_fails_after_a_restart_keeps_its_turns(notebook):
    notebook.ask("a", "one")
    notebook.ask("b", "two", "three")
    notebook.restart()
    notebook.ask("a", fails=True)
    notebook.ask("b", "dos", fails=True)
    assert notebook.ask("c", "four") == "one dos three four"


def test_a_cell_deleted_after_a_restart_loses_its_turn(notebook):
    for name in "abc":
        notebook.ask(name, name)
    notebook.restart()
    notebook.ask("setup", deleted=["a"])
    assert notebook.ask("d", "d") == "b c d"
    notebook.ask("setup", deleted=["b"])
    assert stored(notebook.url) == "c d"


def test_a_store_that_is_down_stops_the_run_before_it_costs_anything(kernels, tmp_path):
    with Relay(new_url("redis", tmp_path), timeout=60) as relay:
        notebook = Notebook(kernels, relay.url)
        notebook.ask("a", "one", "two")
        relay.mode = "down"
        warned = notebook.run("setup", "pass", deleted=["a"])
        assert (warned.error, warned.text.count("An old turn was not removed")) == (None, 1)
        refused = notebook.run("b", "pal.run(agent, 'three')")
        assert refused.error.startswith("ExecutionError: The conversation store at redis://")
        assert notebook.kernel.value("len(agent.model.requests)") == 2
        relay.mode = "up"
        assert notebook.ask("b", "three") == stored(relay.url) == "three"


def start_notebook(kernel, model, url):
    define = f"%%paladin define echo --model compatible:any --base-url {model.url} --memory {url}"
    for code in ("%load_ext paladin_nb", f"{define}\nEcho."):
        assert kernel.run(code).error is None


def questions(body):
    return " ".join(each["content"] for each in body["messages"] if each["role"] == "user")


def test_a_conversation_follows_its_cells_through_a_restart(tmp_path):
    url, env = "sqlite:///talk.db?timeout=120", {"JUPYTERHUB_USER": "ada", "PALADIN_REPLAY": "off"}
    with ChatServer(lambda body: "Noted.") as model:
        with Kernel(tmp_path, env) as kernel:
            start_notebook(kernel, model, url)
            for name in ("one", "two", "three"):
                assert kernel.run(f"%%paladin echo\n{name}", cell_id=name).error is None
        with Kernel(tmp_path, env) as kernel:
            start_notebook(kernel, model, url)
            assert "echo remembers 3 turns" in kernel.run("%paladin memory echo").text
            kernel.run("%%paladin echo\ndos", cell_id="two")
            kernel.run("%%paladin echo\nfour", cell_id="four", deleted_cells=["one"])
            assert stored(f"sqlite:///{tmp_path}/talk.db") == "dos three four"
            kernel.run("%paladin memory echo --clear")
    assert [*map(questions, model.requests[3:])] == ["one dos", "dos three four"]
    assert stored(f"sqlite:///{tmp_path}/talk.db") == ""


def test_an_answer_is_kept_when_the_store_goes_down_before_the_save(tmp_path):
    def answer(body):
        relay.mode = "down"
        return "Forty-two."

    with (
        Relay(new_url("postgresql", tmp_path), timeout=60) as relay,
        ChatServer(answer) as model,
        Kernel(tmp_path, {"PALADIN_REPLAY": "off"}) as kernel,
    ):
        start_notebook(kernel, model, relay.url)
        answered = kernel.run("%%paladin echo --into result\nHow many?", cell_id="a")
        assert answered.error is None
        assert "Forty-two." in answered.text
        assert "not saved to the conversation" in answered.text
        assert kernel.value("result.output") == "Forty-two."
        refused = kernel.run("%%paladin echo\nAnd now?", cell_id="b")
        assert refused.error.startswith("ExecutionError: The conversation store at postgresql://")
        assert "pa55" not in str(answered.messages + refused.messages)
