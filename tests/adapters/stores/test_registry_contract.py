"""What every `ArsenalRegistry` does."""

import asyncio

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_registry
from tests.support.stored_samples import TOOLS
from tests.support.stores import KINDS, new_url


@pytest.fixture(params=["memory", *KINDS, "consul"])
def registry(request, tmp_path):
    if request.param == "memory":
        return pal.InMemoryRegistry()
    return open_registry(new_url(request.param, tmp_path))


async def test_a_new_registry_is_empty(registry):
    assert isinstance(registry, pal.ArsenalRegistry)
    await registry.register_all([])
    assert await registry.list_armaments() == []
    assert await registry.get("none") is await registry.unregister("none") is None


async def test_tools_come_back_whole(registry):
    await registry.register_all(iter(TOOLS))
    assert repr(await registry.list_armaments()) == repr(TOOLS)
    assert [await registry.get(tool.name) for tool in TOOLS] == TOOLS


async def test_the_last_namesake_wins(registry):
    await registry.register(pal.Armament(name="a", description="first"))
    await registry.register_all(pal.Armament(name="a", description=text) for text in ("2nd", "3rd"))
    assert await registry.list_armaments() == [pal.Armament(name="a", description="3rd")]


async def test_names_are_exact_and_sorted(registry):
    names = ["b", "é", "B", "a_", "a%", "a*", "a", "a "]
    await asyncio.gather(*(registry.register(pal.Armament(name=name)) for name in names))
    assert await registry.unregister("a%") == pal.Armament(name="a%")
    assert [tool.name for tool in await registry.list_armaments()] == sorted({*names} - {"a%"})


async def test_any_name_is_kept_apart_from_the_others(registry):
    names = ["a", "a/", "/a", "a/b", "a//b", "a/../b", ".", "..", "a?recurse", "a#b", "a%2Fb"]
    names += ["version", "é", "e\u0301", "\\u00e9", "🐧", "long" * 500]
    await registry.register_all(pal.Armament(name=name) for name in names)
    assert [tool.name for tool in await registry.list_armaments()] == sorted(names)
    for name in names:
        assert (await registry.get(name)).name == (await registry.unregister(name)).name == name
        assert await registry.get(name) is None


async def test_only_one_of_many_callers_gets_to_unregister_a_tool(registry):
    await registry.register(TOOLS[0])
    taken = await asyncio.gather(*(registry.unregister(TOOLS[0].name) for _ in range(8)))
    assert [tool for tool in taken if tool] == [TOOLS[0]]


async def test_one_refused_tool_keeps_its_batch_out(registry):
    for refused in (
        pal.Armament(name=" "),
        pal.Armament(name="bad", parameters={"type": "nothing"}),
    ):
        with pytest.raises(pal.InvalidArguments):
            await registry.register_all([TOOLS[0], refused])
    assert await registry.list_armaments() == []


async def test_it_keeps_and_returns_copies(registry):
    tool = pal.Armament(name="a")
    await registry.register(tool)
    for held in (tool, await registry.get("a"), *await registry.list_armaments()):
        held.parameters["type"] = "string"
    assert await registry.get("a") == pal.Armament(name="a")


async def test_it_takes_thousands_of_tools_at_once(registry):
    tools = [pal.Armament(name=f"tool{number:04}") for number in range(4500)]
    await registry.register_all(tools)
    assert await registry.list_armaments() == tools
