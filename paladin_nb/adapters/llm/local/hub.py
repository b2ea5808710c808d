"""Fetches the files of one model from the Hugging Face hub, and no others."""

import fnmatch
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from paladin_nb.adapters.llm.local.sources import Source
from paladin_nb.core.errors import ModelUnavailable

_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_PREFERRED = ("q4_k_m", "q4_0", "q8_0")
_TIMEOUT = 30


class NotToBeHad(ModelUnavailable):
    """The hub does not give out this model, or cannot be reached."""


class Repository:
    """One revision of a repository. `weights` is one GGUF file, or else its safetensors."""

    def __init__(self, source: Source) -> None:
        self._repo = source.repo
        with _explained(self._repo):
            info = huggingface_hub.model_info(
                self._repo, revision=source.revision, timeout=_TIMEOUT
            )
        names = [each.rfilename for each in info.siblings or ()]
        self._revision = info.sha
        self.settings = [name for name in _SETTINGS if name in names]
        self.weights = choose_files(source, names)

    def size(self, name: str) -> int:
        url = huggingface_hub.hf_hub_url(self._repo, name, revision=self._revision)
        with _explained(self._repo):
            return huggingface_hub.get_hf_file_metadata(url, timeout=_TIMEOUT).size or 0

    def download(self, name: str, folder: Path, report: Callable[[int], None]) -> Path:
        """Calls `report` with the bytes of this file that have arrived."""

        class Bar(tqdm):
            def __init__(self, *args: Any, **options: Any) -> None:
                quiet = {"disable": False, "file": io.StringIO()}
                super().__init__(*args, **options | quiet)  # type: ignore[no-untyped-call]

            def display(self, *args: Any, **options: Any) -> None:
                report(int(self.n))

        with _explained(self._repo):
            file = huggingface_hub.hf_hub_download(
                self._repo, name, revision=self._revision, local_dir=folder, tqdm_class=Bar
            )
        return Path(file)


def choose_files(source: Source, names: list[str]) -> list[str]:
    """The GGUF file that was asked for or suits a CPU best, or else the safetensors."""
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
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        fix = "Check the name; a private or gated model needs HF_TOKEN."
        raise NotToBeHad(
            f"The hub did not give out {repo} (HTTP {status}). "
            f"{fix if status in (401, 403, 404) else 'Try again later.'}"
        ) from None
    except (httpx2.HTTPError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError):
        raise NotToBeHad(
            f"{repo} is not in the cache, and the hub cannot be reached. "
            "Check the network and HF_HUB_OFFLINE, or name a file with local:PATH."
        ) from None
