"""Times one library, in a process of its own, and prints the figures as JSON.

python -m benchmarks.overhead.timing start|runs NAME URL
"""

import gc
import json
import sys
import time
from collections.abc import Callable

from benchmarks.overhead.contenders import define
from benchmarks.overhead.script import Script, tools

CONCURRENT_RUNS = 200


def start(name: str, url: str) -> dict[str, float]:
    """Some libraries put off their imports, so the time to a first answer is taken too."""
    script, began = Script(calls=1), time.perf_counter()
    contender = define(name, url, script, tools(1))
    defined = time.perf_counter()
    script.check(contender.run())
    return {"defined": defined - began, "answered": time.perf_counter() - began}


def runs(name: str, url: str) -> dict[str, float]:
    def step_ms(steps: int, tool_count: int, repeats: int) -> float:
        script, functions = Script(calls=steps - 1), tools(tool_count)
        if repeats == 1:  # A second long run would only warm what a short one does.
            define(name, url, Script(calls=1), functions).run()
        run = define(name, url, script, functions).run
        return _least(lambda: [run()], script, repeats, time.process_time) / steps * 1e3

    def chunk_us(script: Script, repeats: int) -> float:
        stream = define(name, url, script, []).stream
        return _least(lambda: [stream()], script, repeats, time.process_time) / script.chunks * 1e6

    def concurrent_seconds() -> float:
        script = Script(wait_ms=200)
        together = define(name, url, script, tools(1)).together(CONCURRENT_RUNS)
        return _least(together, script, 3, time.perf_counter)

    return {
        "short_loop": step_ms(20, 1, 4),
        "long_loop": step_ms(200, 1, 1),
        "many_tools": step_ms(20, 100, 2),
        "chunk": chunk_us(Script(chunks=5000), 2),
        "paced_chunk": chunk_us(Script(chunks=1000, gap_ms=1), 1),
        "concurrent": concurrent_seconds(),
    }


def _least(
    work: Callable[[], list[str]], script: Script, repeats: int, clock: Callable[[], float]
) -> float:
    """The quickest of several, so that a first run's imports and connections do not count."""
    times = []
    for _ in range(repeats):
        gc.collect()
        began = clock()
        answers = work()
        times.append(clock() - began)
        for answer in answers:
            script.check(answer)
    return min(times)


if __name__ == "__main__":
    print(json.dumps({"start": start, "runs": runs}[sys.argv[1]](*sys.argv[2:])))
