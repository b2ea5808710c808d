"""Measures in a real kernel of this interpreter, and prints the figures as JSON.

python -m benchmarks.overhead.kernels traffic NAME URL SCRIPT
python -m benchmarks.overhead.kernels memory URL RUNS
"""

import json
import sys
import tempfile

import psutil

from benchmarks.overhead.script import TASK, Script
from tests.support.kernel import Cell, Kernel

_IMPORTS = """
from benchmarks.overhead.contenders import define
from benchmarks.overhead.script import SYSTEM, Script, tools
"""
_AGENT = """
%load_ext paladin_nb
import gc, ipywidgets, paladin_nb as pal
agent = pal.Paladin(system_prompt=SYSTEM, model="compatible:{}", base_url={!r}, tools=tools(1))
"""
_WIDGETS = (
    "gc.collect() * 0 + sum(issubclass(type(o), ipywidgets.Widget) for o in gc.get_objects())"
)


def traffic(name: str, url: str, script_name: str) -> dict[str, float]:
    """The content of every message that the kernel publishes while an answer is shown."""
    script = Script.named(script_name)
    with tempfile.TemporaryDirectory() as folder, Kernel(folder) as kernel:
        _run(kernel, f"{_IMPORTS}contender = define({name!r}, {url!r}, {script!r}, [])")
        cell = _run(kernel, f"{script!r}.check(contender.show())")
    return {"megabytes": cell.traffic / 1e6}


def memory(url: str, runs: str) -> dict[str, float]:
    """One cell with a tool call, run live again and again. The first fifth warms the kernel."""
    count, script, sizes, opened = int(runs), Script(calls=1, chunks=200), [], 0
    with tempfile.TemporaryDirectory() as folder, Kernel(folder) as kernel:
        _run(kernel, _IMPORTS + _AGENT.format(script.name, url))
        for number in range(1, count + 1):
            cell = _run(kernel, f"%%paladin agent --into result\n{TASK} This is run {number}.")
            opened += sum(message["msg_type"] == "comm_open" for message in cell.messages)
            if number in (count // 5, count):
                sizes.append(psutil.Process(kernel.pid).memory_info().rss / 1e6)
        script.check(kernel.value("result.output"))
        left = kernel.value(_WIDGETS)
    return {"warm": sizes[0], "last": sizes[1], "widgets_opened": opened, "widgets_left": left}


def _run(kernel: Kernel, code: str) -> Cell:
    cell = kernel.run(code, cell_id="one", answers=[], timeout=600)
    if cell.error:
        raise RuntimeError(cell.error)
    return cell


if __name__ == "__main__":
    print(json.dumps({"traffic": traffic, "memory": memory}[sys.argv[1]](*sys.argv[2:])))
