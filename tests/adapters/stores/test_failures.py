"""Stores that are down, hung, locked or busy."""

import asyncio
import sqlite3
import threading
import traceback
from contextlib import closing

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_garrison, open_registry
from tests.support.store_writer import ROUNDS, in_eight_processes, write
from tests.support.stored_samples import ENTRIES, TOOLS
from tests.support.stores import Relay, free_port, new_url, run_redis, run_sql, server


@pytest.fixture(params=["postgresql", "redis"])
def kind(request):
    return request.param


async def assert_both_fail(url, said):
    calls = open_registry(url).register(TOOLS[1]), open_garrison(url, "talk").remember(ENTRIES[1])
    errors = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(error) for error in errors] == [pal.TransportError, pal.ExecutionError]
    for error in errors:
        assert error.is_retryable
        assert said in str(error).lower()
        assert "\n" not in str(error)
        assert "pa55" not in "".join(traceback.format_exception(error))


async def eventually(call):
    """A call on a short time limit, which a busy machine may pass."""
    for _ in range(10):
        try:
            return await call()
        except (pal.ExecutionError, pal.TransportError) as error:
            failure = error
    raise failure


async def test_a_server_that_is_not_there_is_named(kind):
    place = f"127.0.0.1:{free_port()}"
    await assert_both_fail(f"{kind}://ada:pa55word@{place}", f"at {kind}://{place} failed")


async def test_a_wrong_password_is_not_repeated(kind, tmp_path):
    await assert_both_fail(new_url(kind, tmp_path).replace("pa55", "pa55-wrong"), "password")


async def test_an_option_goes_to_the_driver(kind, tmp_path):
    await assert_both_fail(new_url(kind, tmp_path) + "&colour=red", "colour")


async def test_a_restarted_server_is_used_again(kind, tmp_path):
    url = new_url(kind, tmp_path)
    garrison = open_garrison(url, "talk")
    await garrison.remember(ENTRIES[0])
    server(kind).stop()
    server(kind).start()
    assert await garrison.recall_recent() == ENTRIES[:1]
    server(kind).stop()
    try:
        await assert_both_fail(url, "the server is running")
    finally:
        server(kind).start()
    await garrison.remember(ENTRIES[1])
    assert await garrison.recall_recent() == ENTRIES[:2]


async def test_a_hung_server_fails_without_blocking_the_loop_and_is_used_again(kind, tmp_path):
    url = new_url(kind, tmp_path)
    await open_garrison(url, "talk").remember(ENTRIES[0])
    with Relay(url, timeout=0.7) as relay:
        garrison = open_garrison(relay.url, "talk")
        await eventually(garrison.recall_recent)
        relay.mode = "hung"
        failing, turns = asyncio.create_task(assert_both_fail(relay.url, "failed")), 0
        while not (await asyncio.wait([failing], timeout=0.001))[0]:
            turns += 1
        await failing
        assert turns > 5
        relay.mode = "up"
        assert await eventually(garrison.recall_recent) == ENTRIES[:1]


async def test_a_write_that_was_reported_as_failed_does_not_land_later(tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    await open_garrison(url, "talk").remember(ENTRIES[0])
    with closing(sqlite3.connect(tmp_path / "store.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        await assert_both_fail(f"{url}?timeout=0.3", "failed")
    for thread in threading.enumerate():
        if thread.name == "paladin-store":
            thread.join(10)
    assert await open_garrison(url, "talk").recall_recent() == ENTRIES[:1]
    assert await open_registry(url).list_armaments() == []


async def test_a_missing_folder_is_an_error_until_it_is_made(tmp_path):
    url = f"sqlite:///{tmp_path}/missing/store.db"
    await assert_both_fail(url, "its folder exists")
    (tmp_path / "missing").mkdir()
    await open_registry(url).register(TOOLS[0])
    assert await open_registry(url).list_armaments() == TOOLS[:1]


async def test_a_file_of_another_kind_is_left_as_it_is(tmp_path):
    (file := tmp_path / "data.csv").write_text("a,b\n1,2\n" * 50)
    await assert_both_fail(f"sqlite:///{file}", "not a database")
    assert file.read_text() == "a,b\n1,2\n" * 50


async def test_an_account_that_may_only_read_can_list_the_tools(kind, tmp_path):
    url = new_url(kind, tmp_path)
    await open_registry(url).register(TOOLS[0])
    if kind == "redis":
        run_redis(url, "ACL", "SETUSER", "pupil", "on", ">learn", "~*", "+@read", "+@connection")
    else:
        run_sql(url, "CREATE ROLE pupil LOGIN PASSWORD 'learn' IN ROLE pg_read_all_data")
    registry = open_registry(f"{kind}://pupil:learn@{url.rpartition('@')[2]}")
    assert await registry.list_armaments() == TOOLS[:1]
    with pytest.raises(pal.TransportError, match="permission"):
        await registry.unregister(TOOLS[0].name)


def test_one_store_serves_one_loop_after_another(url):
    garrison = open_garrison(url, "talk")
    for entry in ENTRIES:
        asyncio.run(garrison.remember(entry))
    assert asyncio.run(garrison.recall_recent()) == ENTRIES


async def test_eight_processes_that_start_on_an_empty_store_lose_nothing(url):
    in_eight_processes(write, url)
    expected = [f"{name}{number}" for name in "abcdefgh" for number in range(ROUNDS)]
    assert [tool.name for tool in await open_registry(url).list_armaments()] == expected
    entries = await open_garrison(url, "talk").recall_recent()
    shared = [entry.message.content for entry in entries if entry.turn_id == "shared"]
    own = [entry.message.content for entry in entries if entry.turn_id != "shared"]
    # Sorting by writer alone keeps the order in which each one's entries were stored.
    assert sorted(shared, key=lambda text: text[0]) == expected
    assert sorted(own[::2], key=lambda text: text[0]) == expected
    assert own[::2] == own[1::2]
