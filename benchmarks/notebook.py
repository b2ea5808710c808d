"""What a user waits for in a kernel: loading, an interrupt, and the embedded model's first answer.

Run from the project's folder: python -m benchmarks.notebook [--no-model]
"""

import argparse
import compileall
import statistics
import tempfile
import threading
import time
from pathlib import Path

import nbformat
import psutil

from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import REPOSITORY, Kernel

QUICKSTART = nbformat.read(REPOSITORY / "notebooks/01_quickstart.ipynb", as_version=4)
SET_UP, QUESTION = [cell.source for cell in QUICKSTART.cells if cell.cell_type == "code"][1:3]
MODELS = ("SmolLM3-3B", "SmolLM2-1.7B-Instruct", "SmolLM2-360M-Instruct")
LIVE = {"PALADIN_APPROVE": "auto", "PALADIN_REPLAY": "off"}


def load_seconds(folder: str) -> float:
    with Kernel(folder) as kernel:
        kernel.run("from time import perf_counter as now")
        kernel.run("start = now()\n%load_ext paladin_nb\nseconds = now() - start")
        return kernel.value("seconds")


def interrupt_seconds(kernel: Kernel, cell: str, after: float) -> float:
    due = time.perf_counter() + after
    sent = []

    def now(_: object) -> bool:
        sent[:] = [time.perf_counter()]
        return sent[0] > due

    ended = kernel.run(cell, answers=[], interrupt_when=now)
    assert str(ended.error).startswith("KeyboardInterrupt"), ended.error or ended.text
    return time.perf_counter() - sent[0]


def interrupts(folder: str) -> None:
    steps = {
        "in a streamed reply": Say("word " * 50, hold=threading.Event()),
        "in an endless loop of the model's": Say(calls=[("python", {"code": "while True: pass"})]),
    }
    for name, step in steps.items():
        with ChatServer(*[step] * 10) as server, Kernel(folder, LIVE) as kernel:
            kernel.run(f"%load_ext paladin_nb\n%paladin model compatible:m --base-url {server.url}")
            times = [
                interrupt_seconds(kernel, "%%paladin\nGo", 2 if n == 0 else 0.6) for n in range(10)
            ]
        print(
            f"interrupt {name}: median {statistics.median(times):.3f} s, worst {max(times):.3f} s"
        )


def first_question(name: str) -> None:
    env = {**LIVE, "PALADIN_MODEL": f"local:HuggingFaceTB/{name}"}
    with Kernel(REPOSITORY / "notebooks", env) as kernel:
        kernel.run(SET_UP)
        process, peak = psutil.Process(kernel.pid), [0]

        def watch(_: object) -> bool:
            family = [process, *process.children(recursive=True)]
            peak[0] = max(peak[0], sum(each.memory_info().rss for each in family))
            time.sleep(0.2)
            return False

        start = time.perf_counter()
        cell = kernel.run(QUESTION, answers=[], interrupt_when=watch, timeout=600)
        seconds = time.perf_counter() - start
        print(f"{name}: first question {seconds:.1f} s, kernel and engine {peak[0] / 1e9:.2f} GB")
        print(cell.error or cell.text)
        seconds = interrupt_seconds(kernel, "%%paladin\nWrite a long essay on penguins.", 0.3)
        print(f"{name}: interrupt {seconds:.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--no-model", action="store_true", help="leave out the embedded model")
    names = () if parser.parse_args().no_model else MODELS
    compileall.compile_dir(Path(REPOSITORY, "paladin_nb"), quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        loads = [load_seconds(folder) for _ in range(5)]
        print(f"%load_ext: median {statistics.median(loads):.3f} s, worst {max(loads):.3f} s")
        interrupts(folder)
    for name in names:
        first_question(name)


if __name__ == "__main__":
    main()
