"""What paladin_nb and five other agent libraries cost, against a scripted server.

    python -m venv ../peers && ../peers/bin/pip install -r benchmarks/requirements-peers.txt
    python -m benchmarks.overhead ../peers/bin/python

Run it from the project's folder, on idle cores. The exit status is 1 if a target is missed.

The server answers only when every earlier tool result has come back, and each answer is checked.
In each of three rounds the libraries take turns, each in a new process, and the quickest of up to
four repeats counts. CPU time is that of all the process's threads.

- A step is one call to a plain function, and its result. Defining the agent is not counted.
- Chunks are read through each library's streaming call. For smolagents that is its model class
  alone, since its agent renders Markdown for each chunk.
- Concurrent runs share one event loop, with warm connections. smolagents has no async interface
  and uses threads. chatlas has a client for each run, which is faster than sharing one.
- An import is timed in a new process, with bytecode compiled. paladin_nb loads the rest of itself
  and the SDK at its first request, which the next row counts.
- Bytes are the content of every message that a real kernel publishes while the library shows an
  answer in its own way. The other three peers draw nothing in a notebook.
- Memory is the resident size of a kernel whose cells each have a tool call, a live view and
  new records.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from benchmarks.overhead import report, server
from benchmarks.overhead.contenders import DRAWING, FLOOR, OURS, PEERS
from benchmarks.overhead.processes import Processes
from benchmarks.overhead.report import Figure
from benchmarks.overhead.script import Script

ANSWER = Script(chunks=5000, gap_ms=1)
LONG_ANSWER, SLOW_ANSWER = ANSWER._replace(chunks=50_000), ANSWER._replace(gap_ms=10)
RUNS_IN_ONE_KERNEL = 1000


def times(processes: Processes, url: str, rounds: int) -> list[Figure]:
    """The libraries take turns, so that a slow spell of the machine falls on all of them."""
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for name in (FLOOR, OURS, *PEERS):
            for kind in ("runs", "start"):  # In this order, `start` finds every module compiled.
                for key, value in processes.figures(name, "timing", kind, name, url).items():
                    samples[name][key].append(value)
    return report.ratios(
        {
            name: {key: statistics.median(values) for key, values in each.items()}
            for name, each in samples.items()
        }
    )


def sizes(processes: Processes, url: str) -> list[Figure]:
    """Nothing here is timed, so the kernels run side by side."""
    with ThreadPoolExecutor(4) as pool:

        def traffic(name: str, script: Script) -> Future[dict[str, float]]:
            arguments = "traffic", name, url, script.name
            return pool.submit(processes.figures, name, "kernels", *arguments)

        long, slow = traffic(OURS, LONG_ANSWER), traffic(OURS, SLOW_ANSWER)
        drawn = {name: traffic(name, ANSWER) for name in DRAWING}
        runs = pool.submit(
            processes.figures, OURS, "kernels", "memory", url, f"{RUNS_IN_ONE_KERNEL}"
        )
    sent, memory = {name: each.result()["megabytes"] for name, each in drawn.items()}, runs.result()
    answer = f"a {len(''.join(ANSWER.pieces)) / 1000:.0f} kB answer in {ANSWER.chunks:,} chunks"
    return [
        *(
            Figure(f"MB to the browser for {answer}: {name}", size, 0.5 if name == OURS else None)
            for name, size in sent.items()
        ),
        Figure("Ours at ten times the length, times", long.result()["megabytes"] / sent[OURS], 12),
        Figure("Ours with 10 ms between chunks, MB", slow.result()["megabytes"]),
        Figure(f"Kernel after {RUNS_IN_ONE_KERNEL // 5} cells, MB", memory["warm"]),
        Figure(
            f"Its growth up to cell {RUNS_IN_ONE_KERNEL:,}, MB", memory["last"] - memory["warm"], 10
        ),
        Figure("Widgets that those cells opened", memory["widgets_opened"]),
        Figure("Widgets left", memory["widgets_left"], 0),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("peers", type=Path, help="the Python of the peers' environment")
    parser.add_argument("--rounds", type=int, default=3, help="each time is the median of so many")
    parser.add_argument("--only", choices=["times", "sizes"], help="make one table of the two")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not options.peers.is_file():
        parser.error(f"{options.peers} is not a Python. Give the one in the peers' bin folder")
    processes, figures = Processes(options.peers.absolute()), []
    print(processes.versions(), flush=True)
    with server.running() as url:
        tables = {
            "times": lambda: times(processes, url, options.rounds),
            "sizes": lambda: sizes(processes, url),
        }
        for name in [options.only] if options.only else tables:
            figures += (measured := tables[name]())
            print(f"\n{report.table(measured)}", flush=True)
    return int(any(figure.is_missed for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
