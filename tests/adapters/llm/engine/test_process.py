import subprocess
import sys

import pytest

from tests.support.weights import Weights, context_for, process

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
    assert process.memory_limit(tmp_path) > 500_000_000
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (process.memory_limit(tmp_path), process.thread_count(tmp_path)) == (500_000_000, 1)


def test_the_context_shrinks_with_the_memory():
    weights = Weights("m", "m.gguf", 400_000_000, 8192, 40_000, "")
    assert [context_for(weights, gb * 1e9) for gb in (2, 1.3, 0.5)] == [8192, 4096, 3072]


def test_making_a_model_imports_nothing_heavy():
    code = (
        "import sys; from paladin_nb.adapters.llm.local import LocalLlm; LocalLlm('a/b').model_id\n"
        "print(*{'openai', 'numpy', 'xllamacpp', 'huggingface_hub', 'psutil'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
