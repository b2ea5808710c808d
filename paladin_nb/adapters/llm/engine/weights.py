"""Finds the weights for a model's name, and keeps them in the user's cache.

A model is in the cache once its manifest is, and not before.
"""

import asyncio
import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import platformdirs

from paladin_nb.adapters.llm.engine.process import Child, memory_limit
from paladin_nb.core.context import notify, report_progress
from paladin_nb.core.errors import ModelUnavailable

_VERSION = 1
_MANIFEST = "weights.json"
# The package may have been imported from a folder that a new interpreter does not search.
_DOWNLOAD = (
    "-c",
    f"import sys; sys.path.append(sys.argv[1]); from {__package__}.download import main; main()",
    str(Path(__file__).parents[4]),
)
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}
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
class Weights:
    """A GGUF file that is ready to load. `context` is the most tokens it was trained on."""

    name: str
    path: str
    size: int
    context: int
    bytes_per_token: int
    folder: str


class NotToBeHad(ModelUnavailable):
    """The hub does not give out this model, or cannot be reached. Bare `local` tries the next."""


@dataclass(frozen=True, slots=True)
class _Candidate:
    """`memory` is what a machine needs, in bytes, to hold the model, a kernel and some data."""

    source: Source
    memory: float


def _smollm(size: str, revision: str) -> Source:
    return Source(f"HuggingFaceTB/SmolLM2-{size}-Instruct", revision=revision)


CANDIDATES = (
    _Candidate(Source("unsloth/Qwen3-4B-Instruct-2507-GGUF"), 7e9),
    _Candidate(_smollm("1.7B", "31b70e2e869a7173562077fd711b654946d38674"), 3.5e9),
    _Candidate(_smollm("360M", "a10cc1512eabd3dde888204e902eca88bddb4951"), 1.5e9),
)
_PINNED = (
    *(candidate.source for candidate in CANDIDATES),
    _smollm("135M", "12fd25f77366fa6b3b4b768ec3050bf629380bac"),
)


async def weights_for(model: str) -> Weights:
    """`model` is what follows `local:`, or nothing for the best model that this machine can run."""
    if model:
        return await _prepared(await asyncio.to_thread(parse_source, model))
    *better, last = await asyncio.to_thread(_candidates)
    for source in better:
        with suppress(NotToBeHad):
            return await _chosen(source)
    return await _chosen(last)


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


def _candidates() -> list[Source]:
    """The models that fit, best first; but only the last choice, if that is still at hand."""
    memory, remembered = memory_limit(), _remembered_choice()
    fitting = [each.source for each in CANDIDATES if each.memory <= memory]
    fitting = fitting or [CANDIDATES[-1].source]
    return [each for each in fitting if each.repo == remembered and cached(each)] or fitting


async def _chosen(source: Source) -> Weights:
    weights = await _prepared(source)
    await asyncio.to_thread(_remember_choice, source.repo)
    notify(
        f"Using {weights.name}, a small model that runs on this machine. "
        "For better answers, name a hosted one: %paladin model openai:ID"
    )
    return weights


async def _prepared(source: Source) -> Weights:
    """From the cache, once download.py has put them there in a process of its own."""
    if weights := await asyncio.to_thread(cached, source):
        return weights
    child = Child(_DOWNLOAD, {"source": asdict(source)}, _QUIET)
    try:
        report_progress(f"Preparing {source.name}")
        await _follow(child)
    finally:
        child.kill()
        report_progress("")
    if weights := await asyncio.to_thread(cached, source):
        return weights
    raise ModelUnavailable(
        f"Preparing {source.name} ended early ({child.last_words()}). "
        "Check that memory is free, and try again."
    )


async def _follow(child: Child) -> None:
    while message := await child.receive():
        if "error" in message:
            raise (NotToBeHad if message["try_another"] else ModelUnavailable)(message["error"])
        if "notice" in message:
            notify(message["notice"])
        else:
            report_progress(*message["progress"])


def cache_folder() -> Path:
    return platformdirs.user_cache_path("paladin_nb") / "models"


def folder_of(source: Source) -> Path:
    digest = hashlib.sha256(repr(asdict(source)).encode()).hexdigest()[:12]
    return cache_folder() / "-".join([*re.findall(r"[\w.]+", source.name[:60]), digest])


def cached(source: Source) -> Weights | None:
    """The prepared weights, unless they are missing, damaged or older than their source."""
    folder = folder_of(source)
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        facts = manifest["weights"]
        weights = Weights(**facts | {"path": str(folder / facts["path"]), "folder": str(folder)})
        current = manifest["version"] == _VERSION and manifest["stamp"] == _stamp(source)
        if current and Path(weights.path).stat().st_size == weights.size:
            return weights
    return None


def write_manifest(source: Source, weights: Weights) -> None:
    path, folder = Path(weights.path), folder_of(source)
    # A relative path lets the cache be moved, or mounted elsewhere.
    facts = asdict(weights) | {"path": path.name if path.parent == folder else str(path)}
    del facts["folder"]
    manifest = {"version": _VERSION, "stamp": _stamp(source), "weights": facts}
    _write(folder / _MANIFEST, json.dumps(manifest, indent=1))


def _remembered_choice() -> str:
    """The repository that bare `local` took last time, or nothing."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((cache_folder() / "choice.json").read_bytes())["repo"])
    return ""


def _remember_choice(repo: str) -> None:
    with suppress(OSError):  # A read-only cache still serves its models.
        _write(cache_folder() / "choice.json", json.dumps({"version": _VERSION, "repo": repo}))


def _stamp(source: Source) -> list[list[int]]:
    """Changes when the user replaces the files at a path."""
    if not source.path:
        return []
    path = Path(source.path)
    files = sorted([*path.glob("*.safetensors"), *path.glob("*.json")]) if path.is_dir() else [path]
    return [[stat.st_size, stat.st_mtime_ns] for stat in map(Path.stat, files)]


def _write(file: Path, text: str) -> None:
    draft = file.with_suffix(f".{os.getpid()}.partial")
    draft.write_text(text, encoding="utf-8")
    draft.replace(file)
