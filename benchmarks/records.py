"""The cost of a replayed cell and of a repeated task, and the size of a conversation.

Run from the project's folder: python -m benchmarks.records
"""

import statistics
import tempfile
import time
from pathlib import Path

import paladin_nb as pal
from paladin_nb.runtime.api import session
from paladin_nb.testing import ScriptedLlm, call
from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import Kernel

CELL = "%%paladin\nWhat is the total of `sales`?"
SET_UP = f"""
%load_ext paladin_nb
import time, pandas as pd
sales = pd.DataFrame({{"eur": range(1000), "shop": ["a", "b"] * 500}})
times = []

def begin(info):
    global start
    start = time.perf_counter() if info.raw_cell == {CELL!r} else None

def end(result):
    if start:
        times.append(time.perf_counter() - start)

start = None
get_ipython().events.register("pre_run_cell", begin)
get_ipython().events.register("post_run_cell", end)
"""


def fill(folder: Path, numbers: range, **options: object) -> None:
    pal.configure(records=folder)
    model = ScriptedLlm(otherwise="An answer of a few words.", recorded=True)
    agent = pal.Paladin(system_prompt="Be brief.", model=model, **options)
    for number in numbers:
        pal.run(agent, f"Question {number:05}")


def replay_ms(kernel: Kernel, folder: Path) -> float:
    kernel.run(f"%paladin records '{folder}'\ntimes.clear()")
    for _ in range(40):
        cell = kernel.run(CELL, cell_id="one", answers=[])
        assert cell.error is None, cell.error
    return statistics.median(kernel.value("times")) * 1000


def replays(home: Path) -> None:
    folders = {10: home / "few", 10_000: home / "many"}
    steps = [Say(calls=[("python", {"code": "sales.eur.sum()"})]), "It is 499500."] * 2
    with ChatServer(*steps) as server:
        env = {
            "PALADIN_APPROVE": "auto",
            "PALADIN_MODEL": "compatible:m",
            "PALADIN_BASE_URL": server.url,
        }
        with Kernel(home, env) as kernel:
            kernel.run(SET_UP)
            for count, folder in folders.items():
                fill(folder, range(count - 2))
                replay_ms(kernel, folder)
            kernel.run("%paladin replay strict")
            rounds = [[replay_ms(kernel, folder) for folder in folders.values()] for _ in range(3)]
    few, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"replayed cell, two replies and its tool: {few:.1f} ms with 10 records")
    print(f"with 10,000 records: {many:.1f} ms, {many / few:.2f} times")


def repeats(home: Path) -> None:
    def step(request):
        return "It is 2." if request.turn[1:] else call("python", code="1 + 1")

    agent = pal.ANALYST.replace(model=ScriptedLlm(otherwise=step, recorded=True))
    pal.configure(records=home / "repeats", approve="auto")
    pal.run(agent, "Warm up")
    for mode in ("recorded", "replayed"):
        session.begin_cell(None, ())
        times = []
        for _ in range(300):
            start = time.perf_counter()
            pal.run(agent, "What is 1 + 1?")
            times.append((time.perf_counter() - start) * 1000)
        first, last = statistics.median(times[:20]), statistics.median(times[-20:])
        print(f"one task 300 times, {mode}: {first:.1f} ms, then {last / first:.2f} times that")


def sizes(home: Path) -> None:
    for turns in (10, 100):
        folder = home / f"turns-{turns}"
        fill(folder, range(turns), conversation=folder.name)
        size = sum(path.stat().st_size for path in folder.glob("*/*"))
        print(f"{turns} turns: {size:,} bytes, {size / turns:.0f} a turn")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        replays(Path(temporary))
        repeats(Path(temporary))
        sizes(Path(temporary))
