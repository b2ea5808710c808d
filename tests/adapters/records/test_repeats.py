"""One task that is run many times: on other data, for samples, and with `fresh`."""

import errno
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.records import files, model, notes, restart
from tests.support.teams import member, never

TASK = "What is the total of `sales`?"


def summing(codes):
    """A model that writes the next of the codes, and then says what it gave."""
    return model(
        otherwise=lambda r: r.turn[-1].content if r.turn[1:] else call("python", code=next(codes))
    )


def ask(llm, **options):
    return pal.run(pal.ANALYST.replace(model=llm), TASK, **options)


def test_variants_that_are_described_alike_each_replay_alone_whatever_code_they_got(namespace):
    restart()
    llm = summing(f"total_{n} = sales.eur.sum()" for n in count())
    for n in range(30):
        namespace["sales"] = pd.DataFrame({"eur": [1, 2, 3, n]})
        assert notes(ask(llm)) == []
    for n in range(30):
        restart("strict")
        namespace["sales"] = pd.DataFrame({"eur": [1, 2, 3, n]})
        assert ask(model()).output == str(6 + n)
    namespace["sales"] = pd.DataFrame({"eur": [1, 2, 3, 99]})
    with pytest.raises(pal.ReplayMiss, match=r"\+returned: 105"):
        ask(model())


def test_variants_that_differ_in_what_was_never_described_replay_in_any_order(namespace):
    restart()
    llm = summing("sales.eur.sum() * rate" for _ in count())
    namespace["sales"] = pd.DataFrame({"eur": [1, 2, 3]})
    for namespace["rate"] in range(30):
        ask(llm)
    for order in [[n] for n in range(30)] + [range(29, -1, -1)]:
        restart("strict")
        for namespace["rate"] in order:
            assert ask(model()).output == str(6 * namespace["rate"])


def test_a_variant_that_changed_is_compared_with_its_own_record(namespace):
    def loop(*lasts):
        restart()
        for last in lasts:
            namespace["sales"] = pd.DataFrame({"eur": [1, 2, 3, last]})
            yield notes(ask(summing(iter(["sales.eur.sum()"]))))

    assert [*loop(10, 20, 30)] == [[], [], []]
    before, [note], after = loop(10, 25, 30)
    assert (before, after) == ([], [])
    assert note.endswith("-returned: 26\n+returned: 31")


def test_samples_never_share_a_reply(namespace):
    namespace["sales"] = pd.DataFrame({"eur": [1]})
    steps = [step for n in "abc" for step in (call("python", code="1"), n)]
    for mode, llm in (("auto", model(*steps)), ("strict", model())):
        restart(mode)
        assert [ask(llm).output for _ in range(3)] == [*"abc"]


def test_the_last_of_many_runs_reads_no_more_than_the_first(namespace, monkeypatch):
    opened, real = [], Path.open
    monkeypatch.setattr(Path, "open", lambda *a, **k: opened.append(a[0]) or real(*a, **k))
    namespace["sales"] = pd.DataFrame({"eur": [1]})
    for mode in ("auto", "strict"):
        restart(mode)
        counts = []
        for _ in range(20):
            opened.clear()
            ask(summing(iter(["1"])))
            counts.append(sum(path.suffix == ".json" for path in opened))
        assert counts[-1] == counts[0]


def interrupt():
    raise KeyboardInterrupt


ENDINGS = {
    "the model fails": ([call("python", code="2"), pal.LlmError("Down.")], pal.LlmError),
    "it is interrupted": ([call("python", code="2"), call("interrupt")], KeyboardInterrupt),
    "it runs out of loops": ([call("python", code="2")] * 3, None),
}


@pytest.mark.parametrize(("steps", "error"), ENDINGS.values(), ids=ENDINGS)
def test_a_fresh_run_that_does_not_finish_leaves_the_old_recording(steps, error, namespace, capsys):
    def run(mode, *steps, **options):
        restart(mode)
        agent = member("a", max_loops=3, tools=["python", interrupt]).replace(model=model(*steps))
        return pal.run(agent, "Go", **options)

    run("auto", call("python", code="1"), "Old.")
    before = files()
    if error:
        with pytest.raises(error):
            run("auto", *steps, fresh=True)
    else:
        assert run("auto", *steps, fresh=True).stop_reason == "MaxLoops"
    assert "The earlier recording stays" in capsys.readouterr().err
    assert (run("strict").output, files()) == ("Old.", before)
    run("auto", call("python", code="3"), "New.", fresh=True)
    assert (run("strict").output, len(files())) == ("New.", 2)
    assert not {*before} & {*files()}


def test_a_fresh_team_is_replaced_whole_or_not_at_all():
    def team(mode, first, second, **options):
        def inner() -> str:
            return pal.run(member("c").replace(model=model(*first[1:])), "Inside").output

        restart(mode)
        a = member("a", tools=[inner]).replace(model=model(*first and [call("inner"), first[0]]))
        b = member("b").replace(model=model(*second))
        return pal.run(pal.Formation([a, b]), "Go", **options).output

    team("auto", ["a1", "c1"], ["b1"])
    before = files()
    with pytest.raises(pal.LlmError):
        team("auto", ["a2", "c2"], [pal.LlmError("Down.")], fresh=True)
    assert (team("strict", [], []), files()) == ("b1", before)


def test_a_fresh_run_that_cannot_be_written_whole_leaves_the_old_recording(namespace, monkeypatch):
    namespace["sales"] = pd.DataFrame({"eur": [1]})
    restart()
    ask(summing(iter(["1"])))
    before, room, write = files(), iter([True]), Path.write_bytes

    def filling(path, data):
        if not next(room, False):
            raise OSError(errno.ENOSPC, "No room")
        write(path, data)

    monkeypatch.setattr(Path, "write_bytes", filling)
    restart()
    assert "No room" in notes(ask(summing(iter(["2"])), fresh=True))[0]
    assert files() == before


def test_after_a_fresh_race_the_new_winner_replays():
    def race(mode, slow=None, **options):
        restart(mode)
        members = [member(n, gate=never if n == slow else None, recorded=True) for n in "ab"]
        return pal.run(pal.Phalanx(members, merge="first"), "go", **options).output

    assert race("auto", slow="b") == "a(go)"
    assert race("auto", slow="a", fresh=True) == race("strict") == race("auto") == "b(go)"
