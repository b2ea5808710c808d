"""Runs each measurement in a new process of the right interpreter, with telemetry off."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.overhead.contenders import PEERS

REPOSITORY = Path(__file__).parents[2]
_QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
_VERSIONS = """
import sys, importlib.metadata as m
print(*(f"{name} {m.version(name)}" for name in sys.argv[1:]), sep=", ")
"""
_THEIRS = "openai-agents pydantic-ai-slim smolagents langgraph langchain chatlas openai"


@dataclass(frozen=True)
class Processes:
    """`peers` is the Python of the peers' environment."""

    peers: Path

    def figures(self, contender: str, module: str, *arguments: str) -> dict[str, float]:
        python = self.peers if contender in PEERS else sys.executable
        printed = _output(python, "-m", f"{__package__}.{module}", *arguments)
        return json.loads(printed.splitlines()[-1])

    def versions(self) -> str:
        ours = _output(sys.executable, "-c", _VERSIONS, "paladin_nb", "openai")
        theirs = _output(self.peers, "-c", _VERSIONS, *_THEIRS.split())
        return f"Python {sys.version.split()[0]}. Ours: {ours}. Peers: {theirs}."


def _output(*command: str | Path) -> str:
    # Bytecode may be written, so that no import is timed with its compiling.
    unwanted = ("PYTHONDONTWRITEBYTECODE", "PALADIN_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    ended = subprocess.run(
        command, cwd=REPOSITORY, env=kept | _QUIET, capture_output=True, text=True
    )
    if ended.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{ended.stderr}")
    return ended.stdout.strip()
