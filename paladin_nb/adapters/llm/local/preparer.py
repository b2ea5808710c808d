"""The process that downloads and converts a model.

It is a process so that Stop ends it at once and its memory goes back to the system. It reads its
settings from stdin, and writes a line of JSON for each notice, step of progress or error.
"""

import errno
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import filelock
import gguf

from paladin_nb.adapters.llm.local import cache
from paladin_nb.adapters.llm.local.convert import convert, read_config
from paladin_nb.adapters.llm.local.hub import NotToBeHad, Repository
from paladin_nb.adapters.llm.local.server import end_with
from paladin_nb.adapters.llm.local.sources import Source
from paladin_nb.core.errors import ModelUnavailable

# The most that a converted file takes, as a share of its 16-bit source.
_CONVERTED_SHARE = 0.55


def prepare(source: Source) -> None:
    """Puts the model in the cache. Of two processes, one does the work and the other waits."""
    folder = cache.folder_of(source)
    folder.mkdir(parents=True, exist_ok=True)
    _say(progress=[f"Waiting for another kernel to prepare {source.name}"])
    with filelock.FileLock(folder / "lock"):
        if cache.cached(source):
            return
        _say(progress=[f"Preparing {source.name}"])
        origin = Path(source.path) if source.path else _download(source, folder)
        file = _converted(origin, folder, source.name) if origin.is_dir() else origin
        cache.store(source, _examined(file, source.name, folder))
        shutil.rmtree(folder / "download", ignore_errors=True)


def _download(source: Source, folder: Path) -> Path:
    """A GGUF file, or a folder to convert."""
    repository, target = Repository(source), folder / "download"
    is_gguf = repository.weights[0].endswith(".gguf")
    # What a killed download left is of no use to the hub client, which starts a new file.
    for leftover in target.rglob("*.incomplete"):
        leftover.unlink()
    if not is_gguf:
        for name in repository.settings:
            repository.download(name, target, lambda count: None)
        read_config(target, source.name)
    sizes = {name: repository.size(name) for name in repository.weights}
    total = sum(sizes.values())
    missing = sum(size for name, size in sizes.items() if not (target / name).exists())
    _require_space(folder, missing + (0 if is_gguf else total * _CONVERTED_SHARE))
    _say(notice=f"Downloading {source.name} ({_size(total)}) once, into {cache.cache_folder()}.")
    label, done = f"Downloading {source.name} ({_size(total)})", 0

    def report(count: int) -> None:
        _say(progress=[label, done + count, total])

    for name, size in sizes.items():
        file = repository.download(name, target, report)
        done += size
    return file.replace(folder / "model.gguf") if is_gguf else target


def _converted(origin: Path, folder: Path, name: str) -> Path:
    size = sum(file.stat().st_size for file in origin.glob("model*.safetensors"))
    if not size:
        raise ModelUnavailable(
            f"{origin} holds no model.safetensors. Name a folder that does, or a GGUF file."
        )
    draft = folder / "model.partial"
    draft.unlink(missing_ok=True)
    _require_space(folder, size * _CONVERTED_SHARE)
    try:
        convert(origin, draft, name, lambda *step: _say(progress=[f"Converting {name}", *step]))
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        return draft.replace(folder / "model.gguf")
    finally:
        draft.unlink(missing_ok=True)


def _examined(file: Path, name: str, folder: Path) -> cache.Weights:
    try:
        fields = gguf.GGUFReader(file).fields
    except (ValueError, IndexError):
        raise ModelUnavailable(
            f"{file} is not a whole GGUF file. Download it again, or name another model."
        ) from None

    def number(key: str, default: int) -> int:
        field = fields.get(f"{fields['general.architecture'].contents()}.{key}")
        value = field.contents() if field else default
        return int(max(value) if isinstance(value, list) else value)

    heads = number("attention.head_count", 1) or 1
    head_size = number("attention.key_length", number("embedding_length", 0) // heads)
    # Each layer keeps a key and a value for each token, in two bytes a number.
    per_token = 4 * number("block_count", 1) * number("attention.head_count_kv", heads) * head_size
    context = number("context_length", 2048)
    return cache.Weights(name, str(file), file.stat().st_size, context, per_token, str(folder))


def _require_space(folder: Path, needed: float) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise ModelUnavailable(
            f"The model needs {_size(needed)} in {cache.cache_folder()}, and {_size(free)} is "
            "free. Free some space, or name a smaller model."
        )


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def explain(error: Exception, source: Source) -> str:
    """One line with the cause and the fix."""
    if isinstance(error, ModelUnavailable):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk that holds {cache.cache_folder()} is full. Free some space and try again."
    reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    fix = f"Check the model's files, and that {cache.cache_folder()} can be written to."
    return f"{source.name} could not be prepared ({reason}). {fix}"


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    end_with(settings["owner"])
    source = Source(**settings["source"])
    try:
        prepare(source)
    except Exception as error:
        _say(error=explain(error, source), try_another=isinstance(error, NotToBeHad))


if __name__ == "__main__":
    main()
