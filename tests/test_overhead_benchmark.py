"""The benchmark's own checks. No peer is installed here, and nothing is timed."""

import pytest

from benchmarks.overhead import report, server
from benchmarks.overhead.contenders import FLOOR, OURS, PEERS, define
from benchmarks.overhead.script import Script, tools


@pytest.fixture(scope="module")
def url():
    with server.running() as address:
        yield address


@pytest.mark.parametrize("name", [FLOOR, OURS])
def test_a_contender_runs_each_scripted_call_and_gets_the_answer(url, name):
    calls = []

    def add_0(a: int, b: int) -> str:
        calls.append(a)
        return tools(1)[0](a, b)

    looping, long = Script(calls=3), Script(chunks=100)
    looping.check(define(name, url, looping, [add_0]).run())
    long.check(define(name, url, long, []).stream())
    assert calls == [0, 1, 2]


def test_a_short_answer_is_refused():
    with pytest.raises(ValueError, match="was answered with"):
        Script(chunks=6).check("".join(Script(chunks=5).pieces))


def test_ours_is_held_against_the_best_peer_and_a_miss_is_marked():
    times = {name: dict.fromkeys(report._TIMES, 100.0) for name in (FLOOR, OURS, *PEERS)}
    times[OURS] = dict.fromkeys(report._TIMES, 4.0)
    times[PEERS[2]]["long_loop"] = 2.0
    [missed] = [row for row in report.table(report.ratios(times)).splitlines() if "missed" in row]
    assert missed.startswith("| Step of a 200-step loop")
    assert missed.endswith("| 2 | 1.2, **missed** |")
