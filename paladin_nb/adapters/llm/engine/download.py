"""The process that downloads and converts a model.

It is a process so that Stop ends it at once and its memory goes back to the system. It reads its
settings from stdin, and writes a line of JSON for each notice, step of progress or error.
"""

import errno
import fnmatch
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import gguf
import huggingface_hub
from huggingface_hub import errors

from paladin_nb.adapters.llm.engine.convert import SETTINGS, check, convert
from paladin_nb.adapters.llm.engine.server import end_with
from paladin_nb.adapters.llm.engine.weights import (
    NoRoom,
    NotToBeHad,
    Source,
    Weights,
    cache_folder,
    cached,
    folder_of,
    write_manifest,
)
from paladin_nb.adapters.network import distrust
from paladin_nb.core.errors import ModelUnavailable

_PREFERRED = ("q4_k_m", "q4_0", "q8_0")
_OF_NETWORK = (ConnectionError, TimeoutError)
_TIMEOUT = 30
_SECONDS_BETWEEN_REPORTS = 0.2
# The most that a converted file takes, as a share of its 16-bit source.
_CONVERTED_SHARE = 0.55


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    end_with(settings["owner"])
    source = Source(**settings["source"])
    try:
        prepare(source)
    except Exception as error:
        _say(error=explain(error, source), kind=type(error).__name__)


def prepare(source: Source) -> None:
    """Puts the model in the cache. Of two processes, one does the work and the other waits."""
    folder = folder_of(source)
    folder.mkdir(parents=True, exist_ok=True)
    _say(progress=[f"Waiting for another kernel to prepare {source.name}"])
    with filelock.FileLock(folder / "lock"):
        if cached(source):
            return
        _say(progress=[f"Preparing {source.name}"])
        origin = Path(source.path) if source.path else _download(source, folder)
        file = _converted(origin, folder, source.name) if origin.is_dir() else origin
        write_manifest(source, _examined(file, source.name, folder))
        shutil.rmtree(folder / "download", ignore_errors=True)


def explain(error: Exception, source: Source) -> str:
    """One line with the cause and the fix."""
    if isinstance(error, ModelUnavailable):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk that holds {cache_folder()} is full. Free some space and try again."
    fix = f"Check the model's files, and that {cache_folder()} can be written to."
    return f"{source.name} could not be prepared ({_reason(error)}). {fix}"


def _reason(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def _download(source: Source, folder: Path) -> Path:
    """A GGUF file, or a folder to convert."""
    repository, target = _Repository(source), folder / "download"
    is_gguf = repository.weights[0].endswith(".gguf")
    # What a killed download left is of no use to the hub client, which starts a new file.
    for leftover in target.rglob("*.incomplete"):
        leftover.unlink()
    if not is_gguf:
        for name in repository.settings:
            repository.download(name, target, lambda count: None)
        check(target, source.name)
    sizes = {name: repository.size(name) for name in repository.weights}
    total = sum(sizes.values())
    missing = sum(size for name, size in sizes.items() if not (target / name).exists())
    _require_space(folder, source.name, missing + (0 if is_gguf else total * _CONVERTED_SHARE))
    label, done = f"Downloading {source.name} ({_size(total)})", 0
    _say(notice=f"{label} once, into {cache_folder()}.")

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
    _require_space(folder, name, size * _CONVERTED_SHARE)
    try:
        convert(origin, draft, name, lambda *step: _say(progress=[f"Converting {name}", *step]))
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        return draft.replace(folder / "model.gguf")
    finally:
        draft.unlink(missing_ok=True)


def _examined(file: Path, name: str, folder: Path) -> Weights:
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
    return Weights(name, str(file), file.stat().st_size, context, per_token, str(folder))


class _Repository:
    """One revision of a repository. `weights` is one GGUF file, or else its safetensors."""

    def __init__(self, source: Source) -> None:
        self._repo = source.repo
        with _explained(self._repo):
            info = huggingface_hub.model_info(
                self._repo, revision=source.revision, timeout=_TIMEOUT
            )
        names = [each.rfilename for each in info.siblings or ()]
        self._revision = info.sha
        self.settings = [name for name in SETTINGS if name in names]
        self.weights = choose_files(source, names)

    def size(self, name: str) -> int:
        url = huggingface_hub.hf_hub_url(self._repo, name, revision=self._revision)
        with _explained(self._repo):
            return huggingface_hub.get_hf_file_metadata(url, timeout=_TIMEOUT).size or 0

    def download(self, name: str, folder: Path, report: Callable[[int], None]) -> Path:
        """Calls `report` with the bytes of this file that have arrived.

        They are read off the disk, since not every version of the hub client can report them.
        """
        fetch = huggingface_hub.hf_hub_download
        with ThreadPoolExecutor(1) as pool, _explained(self._repo, midway=True):
            job = pool.submit(fetch, self._repo, name, revision=self._revision, local_dir=folder)
            while wait([job], _SECONDS_BETWEEN_REPORTS).not_done:
                with suppress(OSError, ValueError):  # The file is not there yet, or has been moved.
                    report(max(part.stat().st_size for part in folder.rglob("*.incomplete")))
            file = Path(job.result())
        report(file.stat().st_size)
        return file


def choose_files(source: Source, names: list[str]) -> list[str]:
    """The GGUF file that was asked for or suits a CPU best, or else the safetensors.

    A GGUF file that is split into parts is never chosen.
    """
    whole = [name for name in names if name.endswith(".gguf")]
    whole = sorted((n for n in whole if not re.search(r"-\d{5}-of-\d{5}|mmproj", n)), key=len)
    for wanted in [source.file.lower()] if source.file else _PREFERRED:
        if matches := [name for name in whole if wanted in name.lower()]:
            return matches[:1]
    safetensors = fnmatch.filter(names, "model*.safetensors")
    if not source.file and (len(whole) == 1 or (safetensors and not whole)):
        return whole or safetensors
    if whole:
        raise ModelUnavailable(
            f"Choose a file of {source.repo} with local:{source.repo}:FILE. "
            f"It has {', '.join(whole[:8])}."
        )
    lacks = "" if source.file else " and no safetensors"
    raise ModelUnavailable(f"{source.repo} has no single GGUF file{lacks}. Name another model.")


@contextmanager
def _explained(repo: str, *, midway: bool = False) -> Iterator[None]:
    try:
        yield
    # By its version, the hub client raises the errors of requests, httpx, httpx2 or Xet.
    except Exception as error:
        is_absent = isinstance(error, errors.LocalEntryNotFoundError)
        cause = (error.__cause__ or error) if is_absent else error
        is_of_disk = getattr(error, "errno", None) and not isinstance(error, _OF_NETWORK)
        if is_of_disk or isinstance(error, errors.HFValidationError):
            raise
        response = getattr(cause, "response", None)
        if response is not None and response.status_code >= 400:
            raise _not_given(repo, response) from None
        # Before version 1, the hub client went through requests, which has a variable of its own.
        if tls := distrust(cause, "SSL_CERT_FILE (and REQUESTS_CA_BUNDLE)"):
            raise ModelUnavailable(
                f"{repo} cannot be downloaded, since the hub's certificate is not trusted "
                f"({tls[0]}). {tls[1]}"
            ) from None
        if midway:
            raise ModelUnavailable(
                f"The download of {repo} broke off ({_reason(cause)}). "
                "Check the network and try again."
            ) from None
        raise ModelUnavailable(
            f"{repo} is not in the cache, and the hub cannot be reached ({_reason(cause)}). "
            "Check the network and HF_HUB_OFFLINE, or name a file with local:PATH."
        ) from None


def _not_given(repo: str, response: Any) -> ModelUnavailable:
    status = response.status_code
    cause = f"The hub did not give out {repo} (HTTP {status})."
    is_rationed = response.headers.get("X-Error-Code") == "EgressLimitReached"
    if status in (401, 403, 404) and not is_rationed:
        return NotToBeHad(f"{cause} Check the name; a private or gated model needs HF_TOKEN.")
    return ModelUnavailable(f"{cause} Try again later.")


def _require_space(folder: Path, name: str, needed: float) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise NoRoom(
            f"{name} needs {_size(needed)} in {cache_folder()}, and {_size(free)} is "
            "free. Free some space, or name a smaller model."
        )


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _say(**message: Any) -> None:
    print(json.dumps(message), flush=True)
