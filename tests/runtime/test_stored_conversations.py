"""`memory=URL` and `--memory URL`. A new `Conversations` stands for a restarted kernel."""

import asyncio

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_garrison
from paladin_nb.core.errors import ConfigurationError, ExecutionError
from paladin_nb.runtime.conversations import Conversations
from paladin_nb.runtime.session import session
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_server import ChatServer
from tests.support.kernel import Kernel
from tests.support.stores import KINDS, Relay, new_url


@pytest.fixture
def restart(monkeypatch):
    def restart(user="ada"):
        monkeypatch.setenv("JUPYTERHUB_USER", user)
        monkeypatch.setattr(session, "conversations", Conversations())

    restart()
    return restart


@pytest.fixture
def agent(tmp_path, restart):
    return agent_at(new_url("sqlite", tmp_path))


def agent_at(url):
    """It answers with the questions that it can see."""
    llm = ScriptedLlm(otherwise=lambda asked: " ".join(m.content for m in asked.messages[::2]))
    return pal.Paladin(name="echo", system_prompt="Echo.", model=llm, memory=url)


def cell(cell_id, agent=None, *tasks, deleted=(), succeeded=True):
    session.begin_cell(cell_id, deleted)
    answers = [pal.run(agent, task).output for task in tasks]
    session.end_cell(succeeded=succeeded)
    return answers[-1] if answers else None


def stored(url, name="ada/echo"):
    entries = asyncio.run(open_garrison(url, name).recall_recent())
    return " ".join(entry.message.content for entry in entries if entry.message.role == "user")


@pytest.mark.parametrize("kind", KINDS)
def test_a_script_goes_on_where_the_last_one_ended(kind, tmp_path, restart):
    agent = agent_at(new_url(kind, tmp_path))
    pal.run(agent, "one")
    restart()
    assert pal.run(agent, "two").output == "one two"


def test_the_same_url_and_name_give_the_same_object(agent):
    find = session.conversations.garrison_for
    assert find(agent) is find(agent.replace(name="other", conversation="ada/echo"))
    assert find(agent) is not find(agent.replace(name="other"))


def test_a_bad_url_is_refused_before_the_model_is_asked(agent):
    with pytest.raises(ConfigurationError, match="not the URL of a store"):
        pal.run(agent.replace(memory="talk.db"), "one")
    assert not agent.model.requests


def test_each_user_has_a_conversation_of_their_own(agent, restart):
    cell("a", agent, "ada's")
    restart("ben")
    assert cell("b", agent, "ben's") == "ben's"
    assert (stored(agent.memory), stored(agent.memory, "ben/echo")) == ("ada's", "ben's")


def test_users_with_the_same_cells_share_a_named_conversation_without_loss(agent, restart):
    agent = agent.replace(conversation="class")
    cell("a", agent, "ada's")
    restart("ben")
    assert cell("a", agent, "ben's") == "ada's ben's"
    cell("b", agent, "more", deleted=["a"])
    assert stored(agent.memory, "class") == "ada's more"


def test_a_cell_that_asks_less_after_a_restart_loses_its_other_turns(agent, restart):
    cell("a", agent, "one", "two", "three")
    restart()
    assert cell("a", agent, "uno", "dos") == "uno dos"
    assert stored(agent.memory) == "uno dos"


def test_a_cell_that_no_longer_asks_loses_its_turn_before_or_after_the_first_read(agent, restart):
    for name in "abc":
        cell(name, agent, name)
    restart()
    cell("a")
    assert cell("b", agent, "B") == "B"
    cell("c")
    assert stored(agent.memory) == "B"


def test_a_cell_that_fails_after_a_restart_keeps_its_turns(agent, restart):
    cell("a", agent, "one")
    cell("b", agent, "two", "three")
    restart()
    cell("a", succeeded=False)
    cell("b", agent, "dos", succeeded=False)
    assert cell("c", agent, "four") == "one dos three four"


def test_a_cell_deleted_after_a_restart_loses_its_turn(agent, restart):
    for name in "abc":
        cell(name, agent, name)
    restart()
    cell("setup", deleted=["a"])
    assert cell("d", agent, "d") == "b c d"
    cell("setup", deleted=["b"])
    assert stored(agent.memory) == "c d"


def test_a_store_that_is_down_stops_the_run_before_it_costs_anything(tmp_path, restart, caplog):
    with Relay(new_url("redis", tmp_path), timeout=60) as relay:
        agent = agent_at(relay.url)
        cell("a", agent, "one", "two")
        relay.mode = "down"
        cell("setup", deleted=["a"])
        assert caplog.text.count("An old turn was not removed") == 1
        with pytest.raises(ExecutionError, match="conversation store at redis://"):
            cell("b", agent, "three")
        assert len(agent.model.requests) == 2
        relay.mode = "up"
        assert cell("b", agent, "three") == stored(relay.url) == "three"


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
