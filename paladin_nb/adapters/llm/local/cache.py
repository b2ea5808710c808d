"""The user's cache of prepared models. A model is there once its manifest is, and not before."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import platformdirs

from paladin_nb.adapters.llm.local.sources import Source

VERSION = 1
_MANIFEST = "weights.json"


@dataclass(frozen=True, slots=True)
class Weights:
    """A GGUF file that is ready to load. `context` is the most tokens it was trained on."""

    name: str
    path: str
    size: int
    context: int
    bytes_per_token: int
    folder: str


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
        current = manifest["version"] == VERSION and manifest["stamp"] == _stamp(source)
        if current and Path(weights.path).stat().st_size == weights.size:
            return weights
    return None


def store(source: Source, weights: Weights) -> None:
    path, folder = Path(weights.path), folder_of(source)
    # A relative path lets the cache be moved, or mounted elsewhere.
    facts = asdict(weights) | {"path": path.name if path.parent == folder else str(path)}
    del facts["folder"]
    manifest = {"version": VERSION, "stamp": _stamp(source), "weights": facts}
    _write(folder / _MANIFEST, json.dumps(manifest, indent=1))


def remembered_choice() -> str:
    """The repository that bare `local` took last time, or nothing."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((cache_folder() / "choice.json").read_bytes())["repo"])
    return ""


def remember_choice(repo: str) -> None:
    with suppress(OSError):  # A read-only cache still serves its models.
        _write(cache_folder() / "choice.json", json.dumps({"version": VERSION, "repo": repo}))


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
