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
from itertools import takewhile
from pathlib import Path

import platformdirs

from paladin_nb.adapters.llm.engine.process import Child, memory_limit
from paladin_nb.core.context import notify, report_progress
from paladin_nb.core.errors import ModelUnavailable

_VERSION = 1
_MANIFEST, _CHOICE = "weights.json", "choice.json"
# The package may have been imported from a folder that a new interpreter does not search.
_DOWNLOAD = (
    "-c",
    f"import sys; sys.path.append(sys.argv[1]); from {__package__}.download import main; main()",
    str(Path(__file__).parents[4]),
)
_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
# What the SmolLM2 models score on everyday questions: see docs/performance.md.
_CAUTION = "Expect most of its answers to be wrong or in doubt, and check each one. "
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
    """The hub refuses this model, and would again."""


class NoRoom(ModelUnavailable):
    """The disk has too little free space for this model."""


@dataclass(frozen=True, slots=True)
class _Candidate:
    """`memory` is what a machine needs, in bytes, to hold the model, a kernel and some data."""

    source: Source
    memory: float


def _smollm(size: str, revision: str) -> Source:
    return Source(f"HuggingFaceTB/SmolLM2-{size}-Instruct", revision=revision)


_SMOLLM3 = Source("HuggingFaceTB/SmolLM3-3B", revision="fcdab600285a1a9288ed2b08a38e2499bb9cca79")
# The best model is first. Forms of one model share its name and memory, the smaller download first.
CANDIDATES = (
    _Candidate(Source("unsloth/Qwen3-4B-Instruct-2507-GGUF"), 7e9),
    _Candidate(Source("ggml-org/SmolLM3-3B-GGUF"), 5.5e9),
    _Candidate(_SMOLLM3, 5.5e9),
    _Candidate(_smollm("1.7B", "31b70e2e869a7173562077fd711b654946d38674"), 3.5e9),
    _Candidate(_smollm("360M", "a10cc1512eabd3dde888204e902eca88bddb4951"), 1.5e9),
)
# Those of these that name a revision are fetched at it. Any other repository is fetched once, at
# its newest revision.
_PINNED = (
    *(candidate.source for candidate in CANDIDATES),
    _smollm("135M", "12fd25f77366fa6b3b4b768ec3050bf629380bac"),
)


async def weights_for(model: str) -> Weights:
    """`model` is what follows `local:`, or nothing for the best model that this machine can run."""
    if model:
        weights = await _prepared(await asyncio.to_thread(parse_source, model))
    else:
        sources = await asyncio.to_thread(_fitting)
        weights = await _kept(sources) or await _chosen(sources)
    # Said of a named model too, since it is Binder or a teacher who named it, not the student.
    caution = _CAUTION if weights.name.startswith("SmolLM2-") else ""
    if caution or not model:
        notify(
            f"Using {weights.name}, a small model that runs on this machine. {caution}"
            "For better answers, name a hosted one: %paladin model openai:ID"
        )
    return weights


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


def _fitting() -> list[Source]:
    """The models that fit the memory, best first. Of one model's forms, a cached one is first."""
    memory = memory_limit()
    fitting = [each for each in CANDIDATES if each.memory <= memory] or [CANDIDATES[-1]]
    fitting.sort(key=lambda each: (-each.memory, not cached(each.source)))
    return [each.source for each in fitting]


def _better_than(source: Source, sources: list[Source]) -> list[str]:
    names = dict.fromkeys(each.name for each in sources)
    return list(takewhile(lambda name: name != source.name, names))


async def _kept(sources: list[Source]) -> Weights | None:
    """The last choice, while it fits and is cached. A better model is mentioned once."""
    repo, passed_over = await asyncio.to_thread(_remembered)
    source = next((each for each in sources if each.repo == repo), None)
    if not source or not (weights := await asyncio.to_thread(cached, source)):
        return None
    news = [name for name in _better_than(source, sources) if name not in passed_over]
    if len(news) > 0 and await asyncio.to_thread(_remember, repo, passed_over + news):
        notify(
            f"This machine can run a better model than {source.name}: {' or '.join(news)}. "
            f"To switch, delete {cache_folder() / _CHOICE} and restart the kernel."
        )
    return weights


async def _chosen(sources: list[Source]) -> Weights:
    """The best model that can be had. It is remembered only if the hub refused each better one."""
    refusals: list[NotToBeHad] = []
    setbacks: list[ModelUnavailable] = []
    may_download = True
    for source in sources:
        if not may_download and not await asyncio.to_thread(cached, source):
            continue
        try:
            weights = await _prepared(source)
        except NotToBeHad as error:
            refusals.append(error)
        except ModelUnavailable as error:
            setbacks.append(error)
            # A smaller model may fit the disk, but a passing fault is no reason to fetch one.
            may_download = isinstance(error, NoRoom)
        else:
            if setbacks:
                keep = f"To keep to it: %paladin model local:{source.repo}"
                notify(f"{setbacks[0]} {source.name} stands in for now. {keep}", warning=True)
            else:
                await asyncio.to_thread(_remember, source.repo, _better_than(source, sources))
            return weights
    raise (setbacks or refusals)[-1]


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
            kinds = {kind.__name__: kind for kind in (NotToBeHad, NoRoom)}
            raise kinds.get(message["kind"], ModelUnavailable)(message["error"])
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


def _remembered() -> tuple[str, list[str]]:
    """The repository that bare `local` took, and the better models that need no mention."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        choice = json.loads((cache_folder() / _CHOICE).read_bytes())
        return str(choice["repo"]), list(choice.get("passed_over", ()))
    return "", []


def _remember(repo: str, passed_over: list[str]) -> bool:
    """Whether it was written. A read-only cache still serves its models."""
    choice = {"version": _VERSION, "repo": repo, "passed_over": passed_over}
    with suppress(OSError):
        _write(cache_folder() / _CHOICE, json.dumps(choice))
        return True
    return False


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
