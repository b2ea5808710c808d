"""What is stored. The files in version_1 were dumped from real stores, and are never edited."""

import json
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_garrison, open_registry
from tests.support.stored_samples import AWKWARD, ENTRIES, TOOLS
from tests.support.stores import contents, keep_secret, run_redis, run_sql

VERSION_1 = Path(__file__).parent / "version_1"


def load_version_1(url):
    kind = url.partition(":")[0]
    if kind == "redis":
        for command in json.loads((VERSION_1 / "redis.json").read_text()):
            run_redis(url, *command)
    else:
        for statement in (VERSION_1 / f"{kind}.sql").read_text().split(";\n")[:-1]:
            run_sql(url, statement)


def change(url, sql, *commands):
    if not url.startswith("redis"):
        run_sql(url, sql)
        return
    for command in commands:
        run_redis(url, *command.split(" "))


async def test_a_version_1_store_opens_whole_and_takes_more(url):
    load_version_1(url)
    garrison, registry = open_garrison(url, "ada/analyst"), open_registry(url)
    assert await garrison.recall_recent() == ENTRIES
    assert await open_garrison(url, AWKWARD).recall_recent() == ENTRIES[-2:]
    assert await registry.list_armaments() == TOOLS
    assert await registry.unregister(AWKWARD) == TOOLS[1]
    await garrison.replace_turn(ENTRIES[0].turn_id, ENTRIES[:1])
    await garrison.remember(new := pal.GarrisonEntry(message=ENTRIES[0].message))
    assert await garrison.recall_recent() == [ENTRIES[0], *ENTRIES[-2:], new]


async def test_a_newer_store_is_refused_and_left_untouched(url):
    garrison, registry = open_garrison(url, "ada/analyst"), open_registry(url)
    load_version_1(url)
    assert await garrison.recall_recent()
    upgrade = "MSET paladin:version:garrison 2 paladin:version:registry 2 paladin:tools other"
    change(url, "UPDATE paladin_versions SET version = 2", upgrade)
    before = contents(url)
    for call in (
        garrison.recall_recent,
        garrison.forget_all,
        lambda: garrison.remember(ENTRIES[0]),
        lambda: garrison.replace_turn(AWKWARD, []),
        registry.list_armaments,
        lambda: registry.register(pal.Armament(name="new")),
        lambda: registry.unregister(AWKWARD),
    ):
        with pytest.raises(pal.ConfigurationError, match=r"format version 2.*Upgrade paladin_nb"):
            await call()
    assert contents(url) == before


async def test_conversations_in_one_store_are_apart(url):
    talks = [open_garrison(url, name) for name in ("a", "A", "a*", "%", "é", "\\u00e9")]
    for talk, entry in zip(talks, ENTRIES, strict=True):
        await talk.remember(entry)
    await talks[2].forget_all()
    await talks[3].forget_all()
    kept = [entry for talk in talks for entry in await talk.recall_recent()]
    assert kept == ENTRIES[:2] + ENTRIES[4:]


async def test_no_secret_is_stored(url, monkeypatch):
    key = 'sk-"guarded"-é'
    # A key may be a word that the format itself uses.
    keep_secret(monkeypatch, key, "assistant", "reasoning")
    message = pal.Message(
        role="assistant",
        content=f"Use {key} at postgresql://ada:hunter2@db.invalid",
        facts={key: [key]},
        calls=(pal.ToolCall(id="1", name="f", arguments=key),),
        opaque={"provider": "p", "data": key},
    )
    garrison, registry = open_garrison(url, "talk"), open_registry(url)
    await garrison.remember(pal.GarrisonEntry(message=message))
    await registry.register(
        pal.Armament(name="a", description=key, origin={"command": ("run", key)})
    )
    stored = str(contents(url))
    assert "guarded" not in stored
    assert "hunter2" not in stored
    assert (await garrison.recall_recent())[0].message.content.startswith("Use [hidden] at")
    assert (await registry.get("a")).origin == {"command": ["run", "[hidden]"]}


async def test_code_is_not_stored(url):
    with pytest.raises(pal.InvalidArguments, match="origin of a must be JSON"):
        await open_registry(url).register(pal.Armament(name="a", origin={"function": print}))
    assert contents(url) == {}


async def test_a_damaged_tool_costs_only_itself(url, caplog):
    load_version_1(url)
    damage = "UPDATE paladin_tools SET armament = '{' WHERE name = 'get_time'"
    change(url, damage, "HSET paladin:tools get_time {")
    assert await open_registry(url).list_armaments() == TOOLS[1:]
    assert "damaged entries. Left out: 1" in caplog.text


async def test_a_damaged_conversation_says_so_and_can_be_cleared(url):
    load_version_1(url)
    damage = "HSET paladin:conversation:ada/analyst turn:x 9\n{"
    change(url, "UPDATE paladin_entries SET entry = '[]' WHERE number = 1", damage)
    garrison = open_garrison(url, "ada/analyst")
    with pytest.raises(pal.ExecutionError, match=r"damaged entry.*--clear"):
        await garrison.recall_recent()
    await garrison.forget_all()
    assert await garrison.recall_recent() == []
