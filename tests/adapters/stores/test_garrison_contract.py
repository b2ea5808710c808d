"""What every `GarrisonPort` does."""

import asyncio
import random

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_garrison
from tests.support.llm import user_message
from tests.support.stored_samples import ENTRIES
from tests.support.stores import KINDS, new_url


@pytest.fixture(params=["memory", *KINDS])
def garrison(request, tmp_path):
    if request.param == "memory":
        return pal.InMemoryGarrison()
    return open_garrison(new_url(request.param, tmp_path), "talk")


def entry(text, turn=None):
    return pal.GarrisonEntry(message=user_message(text), turn_id=turn or text)


def texts(entries):
    return [each.message.content for each in entries]


async def fill(garrison, *contents):
    for text in contents:
        await garrison.remember(entry(text))


async def test_a_new_conversation_is_empty(garrison):
    assert isinstance(garrison, pal.GarrisonPort)
    assert await garrison.recall_recent() == await garrison.search("", 5) == []
    assert await garrison.stats() == pal.GarrisonStats()


async def test_entries_come_back_whole(garrison):
    for each in ENTRIES:
        await garrison.remember(each)
    recalled = await garrison.recall_recent()
    assert recalled == ENTRIES
    # Unlike equality, this tells 1 from 1.0 and sees the order of keys.
    assert [repr(each.message) for each in recalled] == [repr(each.message) for each in ENTRIES]


async def test_a_limit_keeps_the_last_entries_oldest_first(garrison):
    await fill(garrison, *"abcdefghijkl")
    for limit, expected in [(0, ""), (3, "jkl"), (99, "abcdefghijkl"), (-1, "")]:
        assert texts(await garrison.recall_recent(limit)) == list(expected)


async def test_a_turn_stays_together_where_it_was_first_stored(garrison):
    await fill(garrison, "b", "a", "c")
    await garrison.remember(entry("b2", "b"))
    await garrison.replace_turn("a", [entry("new"), entry("newer")])
    recalled = await garrison.recall_recent()
    assert texts(recalled) == ["b", "b2", "new", "newer", "c"]
    assert [each.turn_id for each in recalled] == ["b", "b", "a", "a", "c"]


async def test_no_entries_deletes_a_turn_and_gives_up_its_place(garrison):
    await garrison.replace_turn("never stored", [])
    await fill(garrison, "a", "b")
    await garrison.replace_turn("a", [])
    assert texts(await garrison.recall_recent()) == ["b"]
    await garrison.replace_turn("a", [entry("a")])
    assert texts(await garrison.recall_recent()) == ["b", "a"]


async def test_search_ignores_case_and_takes_every_character_as_text(garrison):
    await fill(garrison, "Straße", "ÉCOLE", "Пингвин", "100%", "a_b", "axb", "[a]*?", "C:\\", "\0'")
    found = {"STRASSE": "Straße", "école": "ÉCOLE", "пИНГ": "Пингвин", "%": "100%", "a_b": "a_b"}
    found |= {"*": "[a]*?", "?": "[a]*?", "[a]": "[a]*?", "\\": "C:\\", "\0": "\0'", "'": "\0'"}
    for query, text in found.items():
        assert texts(await garrison.search(query, 9)) == [text]
    assert texts(await garrison.search("A", 2)) == ["axb", "[a]*?"]
    assert await garrison.search("user", 9) == []


async def test_stats_count_what_is_there_until_it_is_forgotten(garrison):
    await garrison.replace_turn("one", [entry("é🐧"), entry("abc")])
    await fill(garrison, "z")
    assert await garrison.stats() == pal.GarrisonStats(entry_count=3, turn_count=2, characters=6)
    await garrison.forget_all()
    assert await garrison.stats() == pal.GarrisonStats()
    await fill(garrison, "again")
    assert texts(await garrison.recall_recent()) == ["again"]


async def test_a_reader_never_sees_half_of_a_replaced_turn(garrison):
    async def replace_and_read(number):
        await garrison.replace_turn("turn", [entry(str(number))] * 3)
        return texts(await garrison.recall_recent())

    for seen in await asyncio.gather(*map(replace_and_read, range(30))):
        assert seen == [seen[0]] * 3


async def test_random_changes_give_what_a_dictionary_of_turns_gives(garrison):
    chance, model = random.Random(4), {}
    for step in range(60):
        turn = chance.choice(["a", "A", "a ", "places", "turn:a", "1"])
        if chance.random() < 0.4:
            model.setdefault(turn, []).append(str(step))
            await garrison.remember(entry(str(step), turn))
        else:
            model[turn] = [f"{step}.{number}" for number in range(chance.randrange(3))]
            await garrison.replace_turn(turn, [*map(entry, model[turn])])
            model = {name: kept for name, kept in model.items() if kept}
        assert texts(await garrison.recall_recent()) == [t for each in model.values() for t in each]
