"""A map that is run again: as another sample, or with `fresh`."""

import asyncio
from itertools import count

import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.maps import agent, answering, asked, numbered, row_files, texts, values
from tests.support.records import model, restart


@pytest.fixture(autouse=True)
def recording():
    restart()


def counting(**options):
    numbers = count()
    return answering(lambda text: str(next(numbers)), recorded=True, **options)


def outputs(llm, frame, temperature=None, **options):
    return values(
        pal.map_rows(agent(llm, temperature=temperature), frame, "{text}", **options).output
    )


@pytest.mark.parametrize("temperature", [1, None])
def test_equal_maps_in_one_cell_are_samples_and_each_replays(temperature):
    frame, llm = texts("a", "b", "a"), counting()
    live = [outputs(llm, frame, temperature, concurrency=1) for _ in range(3)]
    assert live == [[*"010"], [*"232"], [*"454"]]
    restart("strict")
    assert [outputs(model(), frame, temperature) for _ in range(3)] == live
    with pytest.raises(pal.ReplayMiss):
        outputs(model(), frame, temperature)


async def test_equal_maps_at_once_are_samples_too():
    tagger = agent(counting(delay=0.01), temperature=1)
    frames = await asyncio.gather(*(pal.amap_rows(tagger, texts("a"), "{text}") for _ in range(3)))
    assert sorted(frame.output[0] for frame in frames) == [*"012"]


def test_a_failed_row_does_not_make_samples_copies_without_a_word(capsys):
    frame, llm = texts("a", " "), counting()
    assert [outputs(llm, frame, 1)[0] for _ in range(2)] == [*"01"]
    assert [outputs(llm, frame)[0] for _ in range(2)] == [*"22"]
    assert capsys.readouterr().err.count("only tried those again") == 1


def test_maps_of_two_agents_with_one_name_each_replay_alone():
    for prompt in ("Short.", "Long."):
        pal.map_rows(agent(model(prompt), system_prompt=prompt), texts("a"), "{text}")
    restart("strict")
    assert (
        pal.map_rows(agent(model(), system_prompt="Long."), texts("a"), "{text}").output[0]
        == "Long."
    )


def stop_a_fresh_map(frame):
    restart()
    pal.configure(budget_tokens=10)
    with pytest.raises(pal.BudgetExceeded) as stop:
        outputs(answering(lambda text: "new", recorded=True), frame, fresh=True, concurrency=1)
    return int(stop.value.frame.output.count())


def test_a_stopped_fresh_map_goes_on_and_until_then_says_that_rows_are_mixed(capsys):
    frame = numbered(10)
    outputs(answering(lambda text: "old", recorded=True), frame)
    done = stop_a_fresh_map(frame)
    assert 0 < done < 10
    for mode in ("auto", "strict"):
        restart(mode)
        assert outputs(model(), frame) == ["new"] * done + ["old"] * (10 - done)
        assert f"Old and new rows are mixed: {10 - done} of 10" in capsys.readouterr().err
    restart()
    llm = answering(lambda text: "new", recorded=True)
    assert outputs(llm, frame, fresh=True) == ["new"] * 10
    assert sorted(asked(llm)) == [*frame.text[done:]]
    restart("strict")
    assert outputs(model(), frame) == ["new"] * 10
    assert "mixed" not in capsys.readouterr().err
    restart()
    assert (
        outputs(answering(lambda text: "newer", recorded=True), frame, fresh=True) == ["newer"] * 10
    )


def test_an_edited_row_is_named_though_an_older_recording_can_stand_in(capsys):
    frame = texts("a")
    outputs(answering(lambda text: "old", recorded=True), frame)
    restart()
    outputs(answering(lambda text: "new", recorded=True), frame, fresh=True)
    for path in row_files():
        path.write_text(path.read_text().replace('"new"', '"mine"'))
    restart("strict")
    assert outputs(model(), frame) == ["old"]
    assert "was changed after it was written" in capsys.readouterr().err


def test_a_row_that_fails_half_way_in_a_fresh_map_keeps_its_old_recording(capsys):
    def echo(text: str) -> str:
        return text

    def run(mode, step=None, **options):
        restart(mode)
        tagger = agent(model(otherwise=step), tools=[echo])
        return values(pal.map_rows(tagger, texts("a", "b"), "{text}", **options).output)

    def saying(word, fails=""):
        def step(request):
            if not request.turn[1:]:
                return call("echo", text=word)
            return pal.LlmError("Down.") if request.turn[0].content == fails else word

        return step

    run("auto", saying("old"))
    assert run("auto", saying("new", fails="b"), fresh=True) == ["new", None]
    assert run("strict") == ["new", "old"]
    assert "Old and new rows are mixed" in capsys.readouterr().err


def test_a_row_that_was_edited_is_damaged():
    outputs(model("yes"), texts("a"))
    [file] = row_files()
    file.write_text(file.read_text().replace('"yes"', '"no"'))
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match="changed after it was written"):
        outputs(model(), texts("a"))
