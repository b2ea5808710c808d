"""What is special to Consul: its keys, its limits, and writers that meet."""

import asyncio
import json
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_registry
from tests.support.agents import scripted
from tests.support.store_writer import ROUNDS, in_eight_processes, register_and_take
from tests.support.stored_samples import AWKWARD, TOOLS
from tests.support.stores import PATIENT, Consul, keep_secret, server

VERSION = "paladin-registry/version"
VERSION_1 = json.loads((Path(__file__).parent / "version_1/consul.json").read_text())


@pytest.fixture
def consul():
    return server("consul")


@pytest.fixture
def url(consul):
    return consul.new_url() + PATIENT


@pytest.fixture
def filled(consul, url):
    for key, value in VERSION_1.items():
        consul.put(url, key, value)
    return open_registry(url)


@pytest.fixture(scope="module")
def strict():
    sizes = {"kv_max_value_size": 2000, "txn_max_req_len": 524_288}
    consul = Consul(limits={**sizes, "http_max_conns_per_client": 12})
    yield consul
    consul.close()


def sized(name, characters):
    return pal.Armament(name=name, description="." * characters)


async def test_a_version_1_store_opens_whole_and_takes_more(filled):
    assert await filled.list_armaments() == TOOLS
    assert await filled.unregister(AWKWARD) == TOOLS[1]
    await filled.register(new := pal.Armament(name=TOOLS[0].name))
    assert await filled.list_armaments() == [new]


async def test_reading_writes_nothing_and_writing_gives_version_1(consul, url):
    await open_registry(url).list_armaments()
    assert consul.contents(url) == {}
    told = [tool.model_copy(update={"instructions": "Be exact."}) for tool in TOOLS]
    await open_registry(url).register_all(told)
    assert consul.contents(url) == VERSION_1


async def test_a_newer_store_is_refused_and_left_untouched(consul, url, filled):
    consul.put(url, VERSION, "2")
    for call in (
        filled.list_armaments,
        lambda: filled.get(AWKWARD),
        lambda: filled.register(pal.Armament(name="new")),
        lambda: filled.unregister(AWKWARD),
    ):
        with pytest.raises(pal.ConfigurationError, match=r"format version 2.*Upgrade paladin_nb"):
            await call()
    assert consul.contents(url) == VERSION_1 | {VERSION: "2"}


@pytest.mark.parametrize("before", [None, "1"])
@pytest.mark.parametrize("meanwhile", ["1", "2"])
async def test_a_version_set_between_the_check_and_the_write_counts(consul, url, before, meanwhile):
    if before:
        consul.put(url, VERSION, before)
    requests = []

    def before_each_request(name):
        requests.append(name)
        if len(requests) == 2:
            consul.ask("DELETE", f"kv/{url.split('/')[-1].removesuffix(PATIENT)}/{VERSION}")
            consul.put(url, VERSION, meanwhile)

    writing = open_registry(url, variable=before_each_request).register_all(TOOLS)
    await asyncio.gather(writing, return_exceptions=meanwhile == "2")
    assert {*consul.contents(url)} == ({*VERSION_1} if meanwhile == "1" else {VERSION})
    assert consul.contents(url)[VERSION] == meanwhile


@pytest.mark.parametrize("damage", [b"{", b"", b"\xff"])
async def test_a_damaged_tool_costs_only_itself(consul, url, filled, damage, caplog):
    (key,) = (key for key, value in VERSION_1.items() if "get_time" in value)
    consul.put(url, key, damage)
    assert await filled.list_armaments() == TOOLS[1:]
    assert "damaged entries. Left out: 1" in caplog.text
    await filled.unregister("get_time")
    assert key not in consul.contents(url)


async def test_prefixes_and_other_peoples_keys_are_kept_apart(consul, url, caplog):
    theirs = {"version": "7", "paladin-registry/": "", "paladin-registry/note": "Ask Ada."}
    for key, value in theirs.items():
        consul.put(url, key, value)
    endings = ["", "x", "/a", "/A", "/paladin-registry", "/équipe/v1.2"]
    registries = {end: open_registry(url.replace("?", f"{end}?")) for end in endings}
    for end, registry in registries.items():
        await registry.register_all([pal.Armament(name="a", description=end), TOOLS[0]])
    await open_registry(url.replace("?", "/?")).unregister(TOOLS[0].name)
    for end, registry in registries.items():
        rest = TOOLS[:1] if end else []
        assert await registry.list_armaments() == [pal.Armament(name="a", description=end), *rest]
    assert consul.contents(url).items() > theirs.items()
    assert not caplog.text


async def test_no_secret_is_stored(consul, url, monkeypatch):
    keep_secret(monkeypatch, "sk-guarded-1234")
    await open_registry(url).register(pal.Armament(name="a", description="Use sk-guarded-1234"))
    assert "Use [hidden]" in str(consul.contents(url))


async def test_an_oversized_tool_is_named_and_keeps_its_batch_out(consul, url, filled):
    batch = [*(sized(f"small{number}", 1) for number in range(200)), sized("get_time", 350_000)]
    with pytest.raises(pal.InvalidArguments, match=r"^get_time is too large.*350,000 fit"):
        await filled.register_all(batch)
    assert consul.contents(url) == VERSION_1


def test_a_function_that_is_refused_is_not_kept_here_either(url):
    def wordy():
        pass

    wordy.__doc__ = "word " * 80_000
    pal.configure(registry=url)
    with pytest.raises(pal.InvalidArguments, match="wordy is too large"):
        pal.tool(wordy)
    pal.configure(registry=url)  # Which would send it again.


async def test_tools_that_fit_one_by_one_fit_together(url):
    tools = [sized(f"large{number}", 349_800) for number in range(3)]
    tools += [sized(f"medium{number:03}", 5_400) for number in range(130)]
    await open_registry(url).register_all(tools)
    assert await open_registry(url).list_armaments() == tools


async def test_a_servers_own_lower_limit_is_named_and_keeps_the_batch_out(strict):
    batch = [*(sized(f"small{number}", 1) for number in range(200)), sized("large", 3000)]
    with pytest.raises(pal.TransportError, match=r"too large.*kv_max_value_size"):
        await open_registry(url := strict.new_url() + PATIENT).register_all(batch)
    assert strict.contents(url) == {}


async def test_more_calls_at_once_than_consul_allows_connections(strict):
    registry = open_registry(strict.new_url() + PATIENT)
    tools = [sized(f"tool{number:03}", 1) for number in range(100)]
    await asyncio.gather(*map(registry.register, tools))
    assert await registry.list_armaments() == tools


async def test_eight_processes_that_start_on_an_empty_store_lose_nothing(url):
    in_eight_processes(register_and_take, url)
    names = [tool.name for tool in await open_registry(url).list_armaments()]
    own = [f"{name}{number}" for name in "abcdefgh" for number in range(ROUNDS)]
    assert [name for name in names if " " not in name] == own
    taken = [name.partition(" ")[0] for name in names if " " in name]
    assert taken == [f"prize{number}" for number in range(ROUNDS)]


def test_consul_is_refused_as_a_memory(url):
    with pytest.raises(pal.ConfigurationError, match=r"registry, not conversations\. Write sqlite"):
        pal.run(scripted(memory=url), "Go.")
