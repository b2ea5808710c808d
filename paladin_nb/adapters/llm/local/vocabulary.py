"""Copies a model's tokenizer and chat template into a GGUF file."""

import json
from pathlib import Path
from typing import Any

import gguf

from paladin_nb.core.errors import ModelUnavailable

# llama.cpp has each way of splitting text built in, and knows it by a name.
_SPLITTERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}


def add_vocabulary(
    writer: gguf.GGUFWriter, folder: Path, name: str, config: dict[str, Any]
) -> None:
    """Raises `ModelUnavailable` for a tokenizer that llama.cpp would not reproduce."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(tokenizer, name))
    added = {token["id"]: token for token in tokenizer["added_tokens"]}
    texts = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    texts |= {number: token["content"] for number, token in added.items()}
    numbers = range(config["vocab_size"])
    writer.add_token_list([texts.get(number, f"[PAD{number}]") for number in numbers])
    writer.add_token_types([_kind(added.get(number), number in texts) for number in numbers])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _splitter(tokenizer: dict[str, Any], name: str) -> str:
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = tuple(step.get("type") for step in splitter.get("pretokenizers", [splitter]))
    if steps not in _SPLITTERS:
        raise ModelUnavailable(
            f"{name} has a kind of tokenizer that is not converted. "
            "Name a GGUF file or repository of this model instead."
        )
    return _SPLITTERS[steps]


def _kind(added: dict[str, Any] | None, used: bool) -> gguf.TokenType:
    if added:
        return gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    return gguf.TokenType.NORMAL if used else gguf.TokenType.UNUSED
