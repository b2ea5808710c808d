"""How much memory and CPU this process may use, with a container's limits taken into account."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# Past this many threads, writing is bound by memory bandwidth and more of them only add waiting.
_MOST_THREADS = 8


def memory_limit(root: Path = Path("/")) -> int:
    """In bytes."""
    files = [group / "memory.max" for group in _groups(root, "")]
    files += [group / "memory.limit_in_bytes" for group in _groups(root, "memory")]
    return min([int(psutil.virtual_memory().total), *(n for file in files for n in _numbers(file))])


def thread_count(root: Path = Path("/")) -> int:
    """One thread for each physical core that the process may keep busy."""
    counts = [_MOST_THREADS, psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    quotas = [_numbers(group / "cpu.max") for group in _groups(root, "")]
    quotas += [
        _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        for group in _groups(root, "cpu")
    ]
    counts += [math.floor(quota[0] / quota[1]) for quota in quotas if len(quota) == 2]
    return max(min(counts), 1)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and those above it. cgroup v2 names no controller."""
    mount = root / "sys/fs/cgroup" / controller
    yield mount
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """Leaves out "max" and -1, which stand for no limit."""
    return [int(word) for word in _text(file).split() if word.isdigit()]


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text()
    return ""
