"""Where weights come from: the models that bare `local` chooses among, the hub, or a path."""

import re
from dataclasses import dataclass
from pathlib import Path

from paladin_nb.core.errors import ModelUnavailable

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<file>.+))?")


@dataclass(frozen=True, slots=True)
class Source:
    """A hub repository, with all or part of a GGUF `file`'s name; or else an absolute `path`."""

    repo: str = ""
    file: str = ""
    revision: str | None = None
    path: str = ""

    @property
    def name(self) -> str:
        name = Path(self.path or self.repo).name
        return re.sub(r"[-.]gguf$", "", name, flags=re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Candidate:
    """`memory` is what a machine needs, in bytes, to hold the model, a kernel and some data."""

    source: Source
    memory: float


def _smollm(size: str, revision: str) -> Source:
    return Source(f"HuggingFaceTB/SmolLM2-{size}-Instruct", revision=revision)


CANDIDATES = (
    Candidate(Source("unsloth/Qwen3-4B-Instruct-2507-GGUF"), 7e9),
    Candidate(_smollm("1.7B", "31b70e2e869a7173562077fd711b654946d38674"), 3.5e9),
    Candidate(_smollm("360M", "a10cc1512eabd3dde888204e902eca88bddb4951"), 1.5e9),
)
_PINNED = (
    *(candidate.source for candidate in CANDIDATES),
    _smollm("135M", "12fd25f77366fa6b3b4b768ec3050bf629380bac"),
)


def parse_source(model: str) -> Source:
    """What follows `local:`. A path that exists wins over a repository of the same name."""
    path = Path(model).expanduser()
    if path.exists():
        return Source(path=str(path.resolve()))
    named = _HUB_NAME.fullmatch(model)
    if not named or named["repo"].endswith(".gguf"):
        raise ModelUnavailable(
            f"There is no model at {model!r}. Write local:PATH for a GGUF file or a folder of "
            "safetensors, or local:OWNER/NAME for a repository on huggingface.co."
        )
    source = Source(named["repo"], named["file"] or "")
    return next((each for each in _PINNED if each.repo == model), source)
