"""Maps on a real cluster of processes."""

import os
import threading
from typing import Literal

import pandas
import psutil
import pydantic
import pytest
from distributed import Client, LocalCluster
from PIL import Image

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.documents import reports
from tests.support.maps import agent, doubting, numbered, prompt_in, row_files, texts, values
from tests.support.records import restart

WORKERS_KEY = "worker-key-0123456789"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(folder)}
    listeners = {
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
        "worker_dashboard_address": None,
    }
    env = {"PALADIN_API_KEY": WORKERS_KEY}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, env=env, **options, **listeners) as cluster,
        Client(cluster) as client,
    ):
        yield client


def served(server, **options):
    return agent("compatible:any", base_url=server.url, **options)


def shout(body):
    return Fail(413, "Big.") if prompt_in(body) == "big" else prompt_in(body).upper()


def test_a_doubt_comes_back_from_a_worker(client):
    mapped = pal.map_rows(agent(doubting("b")), texts("a", "b"), "{text}", client=client)
    assert [*mapped.doubts.notna()] == [False, True]


def test_an_image_travels_to_a_worker_and_a_library_is_refused(client):
    counting = ScriptedLlm(otherwise=lambda request: str(len(request.turn[0].images)))
    frame = texts(Image.new("L", (2, 2)), "text")
    assert [*pal.map_rows(agent(counting), frame, "{text}", client=client).output] == ["1", "0"]
    with pytest.raises(pal.ConfigurationError, match="needs this kernel's files"):
        pal.map_rows(agent(counting, tools=[reports()]), frame, "{text}", client=client)


def test_the_result_records_and_usage_are_those_of_a_local_map(client, monkeypatch):
    restart()
    frame = texts(*numbered(20).text, "big", "row 3")
    with ChatServer(shout) as server:
        monkeypatch.setenv("PALADIN_API_KEY", "kernel-key-0123456789")
        monkeypatch.setenv("PALADIN_MODEL", "compatible:any")
        monkeypatch.setenv("PALADIN_BASE_URL", server.url)
        remote = pal.map_rows(agent(None), frame, "{text}", client=client)
        assert {each["authorization"] for each in server.headers} == {f"Bearer {WORKERS_KEY}"}
        assert (len(server.requests), pal.usage().spent.tokens, len(row_files())) == (21, 300, 1)
        restart("strict")
        for where in (None, client):
            replayed = pal.map_rows(agent(None), frame, "{text}", client=where)
            pandas.testing.assert_frame_equal(replayed, remote)
        restart("off")
        pandas.testing.assert_frame_equal(pal.map_rows(agent(None), frame, "{text}"), remote)


def test_a_team_with_named_members_a_tool_and_a_type_from_a_cell(client, namespace):
    cell = {"__name__": "__main__", "BaseModel": pydantic.BaseModel, "Literal": Literal}
    exec("class Where(BaseModel):\n    kind: Literal['worker', 'kernel']", cell)

    def process() -> int:
        return os.getpid()

    def answer(body):
        if "tools" not in body:
            return f'{{"kind": "{"kernel" if prompt_in(body) == str(os.getpid()) else "worker"}"}}'
        last = body["messages"][-1]
        return last["content"] if last["role"] == "tool" else Say(calls=[("process", {})])

    with ChatServer(answer) as server:
        namespace.update(process=process, finder=served(server, name="finder", tools=["process"]))
        team = pal.Formation(["finder", served(server, output=cell["Where"])])
        assert values(pal.map_rows(team, texts("a"), "{text}", client=client).kind) == ["worker"]
        assert values(pal.map_rows(team, texts("a"), "{text}").kind) == ["kernel"]


def test_tools_that_need_the_kernel_or_approval_are_refused_up_front(client):
    lock = threading.Lock()

    @pal.tool(approve=True)
    def send() -> None: ...

    def locked() -> bool:
        return lock.locked()

    with ChatServer() as server:
        for tool, message in [
            ("python", "python needs this kernel's variables"),
            (pal.McpServer("clock", ["never-started"], trust=True), "clock needs this kernel's"),
            (send, "send needs approval"),
            (locked, "cannot be sent to Dask workers"),
        ]:
            front = served(server, handoffs=[served(server, name="back", tools=[tool])])
            with pytest.raises(pal.ConfigurationError, match=message):
                pal.map_rows(front, texts("a"), "{text}", client=client)


def test_a_bad_key_and_a_spent_budget_stop_the_map(client):
    with ChatServer(lambda body: Fail(401, f"Not {WORKERS_KEY}.")) as server:
        with pytest.raises(pal.ModelUnavailable, match=r"On a Dask worker: .*Not \[hidden\]"):
            pal.map_rows(served(server), numbered(100), "{text}", client=client, concurrency=4)
        assert len(server.requests) <= 4
    pal.configure(budget_tokens=50)
    with ChatServer(shout) as server, pytest.raises(pal.BudgetExceeded) as stop:
        pal.map_rows(served(server), numbered(100), "{text}", client=client, concurrency=4)
    assert 4 <= stop.value.frame.output.count() == len(server.requests) <= 8


def test_a_rate_limit_on_a_worker_is_waited_out(client):
    limited = Fail(429, "Slow down.", headers={"retry-after": "0"})
    with ChatServer(limited, *[shout] * 12) as server:
        mapped = pal.map_rows(served(server), numbered(12), "{text}", client=client, concurrency=4)
    assert values(mapped.output) == [text.upper() for text in mapped.text]


def test_no_row_is_lost_or_doubled_when_workers_are_killed(client):
    restart()
    victims, lock = [*client.run(os.getpid).values()], threading.Lock()

    def answer(body):
        # All of them, since Dask decides which has this batch. Their nannies start new ones.
        with lock:
            while len(server.requests) > 12 and victims:
                psutil.Process(victims.pop()).kill()
        return shout(body)

    with ChatServer(answer) as server:
        mapped = pal.map_rows(served(server), numbered(40), "{text}", client=client, concurrency=4)
    assert values(mapped.output) == [text.upper() for text in mapped.text]
    assert 40 < len(server.requests) <= 44
    assert len(row_files()[0].read_bytes().splitlines()) == 40
