import asyncio
import subprocess
import sys

import pytest

from paladin_nb.adapters.llm.local import machine
from paladin_nb.adapters.llm.local.cache import Weights
from paladin_nb.adapters.llm.local.engine import context_for
from paladin_nb.adapters.llm.local.slots import Slots
from paladin_nb.core.clock import time_limit

V2 = {
    "proc/self/cgroup": "0::/pod/kernel\n",
    "sys/fs/cgroup/pod/memory.max": "500000000\n",
    "sys/fs/cgroup/pod/cpu.max": "150000 100000\n",
    "sys/fs/cgroup/pod/kernel/memory.max": "max\n",
    "sys/fs/cgroup/pod/kernel/cpu.max": "max 100000\n",
}
V1 = {
    "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "500000000\n",
    "sys/fs/cgroup/cpu/docker/abc/cpu.cfs_quota_us": "50000\n",
    "sys/fs/cgroup/cpu/docker/abc/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
}


@pytest.mark.parametrize("files", [V1, V2])
def test_the_limits_of_a_container_count(files, tmp_path):
    assert machine.memory_limit(tmp_path) > 500_000_000
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.memory_limit(tmp_path), machine.thread_count(tmp_path)) == (500_000_000, 1)


def test_the_context_shrinks_with_the_memory():
    weights = Weights("m", "m.gguf", 400_000_000, 8192, 40_000, "")
    assert [context_for(weights, gb * 1e9) for gb in (2, 1.3, 0.5)] == [8192, 4096, 2048]


@pytest.mark.parametrize(("tokens", "at_once"), [(10, 3), (50, 2), (500, 1)])
async def test_slots_admit_as_many_as_their_count_and_their_context_allow(tokens, at_once):
    slots, inside, counts = Slots(3, 100), set(), []

    async def use(number):
        async with slots.hold(tokens):
            inside.add(number)
            await asyncio.sleep(0.01)
            counts.append(len(inside))
            inside.remove(number)

    await asyncio.gather(*map(use, range(7)))
    assert max(counts) == at_once


async def test_waiting_for_a_slot_stops_the_clock_and_a_cancelled_wait_takes_none():
    slots = Slots(1)

    async def use():
        async with time_limit(0.5), slots.hold():
            return "done"

    async with slots.hold():
        cancelled, patient = asyncio.create_task(use()), asyncio.create_task(use())
        await asyncio.sleep(0.7)
        cancelled.cancel()
    assert await patient == "done"


def test_making_a_model_imports_nothing_heavy():
    code = (
        "import sys; from paladin_nb.adapters.llm.local import LocalLlm; LocalLlm('a/b').model_id\n"
        "print(*{'openai', 'numpy', 'xllamacpp', 'huggingface_hub', 'psutil'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
