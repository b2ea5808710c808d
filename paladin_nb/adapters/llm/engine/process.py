"""A child process that speaks lines of JSON, and the memory and cores that it may use."""

import asyncio
import json
import math
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from paladin_nb.adapters.secrets import mask

# Past this many threads, writing is bound by memory bandwidth and more of them only add waiting.
_MOST_THREADS = 8
# Jupyter interrupts a kernel's whole process group, which must not include its children.
if sys.platform == "win32":
    _APART: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _APART: dict[str, Any] = {"process_group": 0}


class Child:
    """A Python process. Threads read it, because a kernel's event loop on Windows cannot."""

    def __init__(
        self, arguments: Sequence[str], settings: Mapping[str, Any], env: Mapping[str, str]
    ) -> None:
        pipe = subprocess.PIPE
        # -P keeps a notebook's own random.py or json.py from standing in for the real one.
        command = [sys.executable, "-P", *arguments]
        self._process = process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env={**env, **os.environ}, **_APART
        )
        assert process.stdin
        self._loop = asyncio.get_running_loop()
        self._messages: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self._log: deque[str] = deque(maxlen=40)
        self._logger = threading.Thread(target=self._keep_log, args=[process.stderr], daemon=True)
        self._logger.start()
        threading.Thread(target=self._relay, args=[process.stdout], daemon=True).start()
        with suppress(OSError), process.stdin:  # A child that has died is reported by `receive`.
            process.stdin.write(json.dumps({**settings, "owner": os.getpid()}).encode() + b"\n")

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    async def receive(self) -> dict[str, Any] | None:
        """The next message, or None once the process has ended."""
        return await self._messages.get()

    def kill(self) -> None:
        self._process.kill()

    def last_words(self) -> str:
        """Why it ended, as far as its log and its exit code tell."""
        lines = list(self._log)
        causes = [line.partition(" E ")[2] for line in lines if " E " in line] or lines[-1:]
        if self._process.returncode == -9 or not causes:
            return f"exit code {self._process.returncode}"
        return " ".join(mask(causes[0]).split())[:300]

    def _keep_log(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self._log.append(line.decode(errors="replace"))

    def _relay(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                with suppress(ValueError):
                    self._deliver(json.loads(line))
        self._process.wait()
        self._logger.join(1)
        self._deliver(None)

    def _deliver(self, message: dict[str, Any] | None) -> None:
        with suppress(RuntimeError):  # The loop has closed, so no one is listening.
            self._loop.call_soon_threadsafe(self._messages.put_nowait, message)


def memory_limit(root: Path = Path("/")) -> int:
    """The bytes that the machine has, or fewer if a container says so."""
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
