"""Turns a folder of Llama-architecture safetensors into one GGUF file, with no PyTorch."""

import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 type)
import numpy as np
from gguf import GGMLQuantizationType as Quant
from numpy.typing import NDArray
from safetensors import safe_open

from paladin_nb.core.errors import ModelUnavailable

# llama.cpp has each way of splitting text built in, and knows it by a name.
_LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_SPLITTERS = {
    ("Digits", "ByteLevel"): "smollm",
    ("ByteLevel",): "gpt-2",
    (_LLAMA_3_WORDS, "ByteLevel"): "smaug-bpe",
}
_ARCHITECTURES = ("llama", "smollm3")
# Smaller models lose too much at four bits, and are fast enough at eight.
_FOUR_BITS_FROM = 1_000_000_000
# Quantizing a few rows at a time keeps the whole conversion within a few hundred megabytes.
_ROWS_AT_ONCE = 512


def convert(folder: Path, target: Path, name: str, report: Callable[[int, int], None]) -> None:
    """Writes `target`, and calls `report` with the tensors done and their total."""
    config = read_config(folder, name)
    tensors = list(_tensors(folder, name, config))
    large = sum(math.prod(shape) for *_, shape in tensors) >= _FOUR_BITS_FROM
    writer = gguf.GGUFWriter(target, config["model_type"])
    try:
        _add_architecture(writer, name, config)
        _add_vocabulary(writer, folder, name, config)
        for _, _, tensor, shape in tensors:
            quant = _quant(tensor, shape, large)
            in_bytes = gguf.quant_shape_to_byte_shape(shape, quant)
            writer.add_tensor_info(tensor, in_bytes, np.dtype(np.uint8), math.prod(in_bytes), quant)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, (file, key, tensor, shape) in enumerate(tensors, 1):
            weights = _in_rotary_order(_load(file, key), tensor, config)
            writer.write_tensor_data(_quantized(weights, _quant(tensor, shape, large)))
            report(done, len(tensors))
    finally:
        writer.close()


def read_config(folder: Path, name: str) -> dict[str, Any]:
    """The model's config.json. Raises `ModelUnavailable` unless the model can be converted."""
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    if (kind := config.get("model_type")) not in _ARCHITECTURES:
        known = " and ".join(map(repr, _ARCHITECTURES))
        raise _refusal(f"{name} has the architecture {kind!r}, and only {known} are converted.")
    for option in ("rope_scaling", "attention_bias", "mlp_bias", "quantization_config"):
        if config.get(option):
            raise _refusal(f"{name} uses {option}, which is not converted.")
    return config


def _tensors(
    folder: Path, name: str, config: dict[str, Any]
) -> Iterator[tuple[Path, str, str, list[int]]]:
    """Each tensor's file, its key there, its name in GGUF and its shape."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for file in sorted(folder.glob("model*.safetensors")):
        with safe_open(file, "np") as weights:
            for key in weights.keys():  # noqa: SIM118  (not a dict)
                if key.endswith("rotary_emb.inv_freq"):
                    continue
                if not (tensor := names.get_name(key, try_suffixes=(".weight",))):
                    raise _refusal(f"{name} has the unknown tensor {key}.")
                yield file, key, tensor, weights.get_slice(key).get_shape()


def _load(file: Path, key: str) -> NDArray[Any]:
    # Opened for each tensor, so that the mapped pages do not pile up in this process.
    with safe_open(file, "np") as weights:
        return np.asarray(weights.get_tensor(key))


def _quant(tensor: str, shape: list[int], large: bool) -> Quant:
    if len(shape) == 1 or shape[-1] % 32:
        return Quant.F32
    sensitive = re.search(r"token_embd|^output\.|attn_v", tensor)
    return Quant.Q4_0 if large and not sensitive else Quant.Q8_0


def _quantized(weights: NDArray[Any], quant: Quant) -> NDArray[Any]:
    starts = range(0, len(weights), _ROWS_AT_ONCE)
    rows = (weights[start : start + _ROWS_AT_ONCE].astype(np.float32) for start in starts)
    return np.concatenate([gguf.quantize(each, quant) for each in rows])


def _in_rotary_order(weights: NDArray[Any], tensor: str, config: dict[str, Any]) -> NDArray[Any]:
    """llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves."""
    if not tensor.endswith(("attn_q.weight", "attn_k.weight")):
        return weights
    halves = weights.reshape(-1, 2, _head_size(config) // 2, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _add_architecture(writer: gguf.GGUFWriter, name: str, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_name(name)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _add_vocabulary(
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
    steps = tuple(
        step.get("pattern", {}).get("Regex") or step.get("type")
        for step in splitter.get("pretokenizers", [splitter])
    )
    if steps not in _SPLITTERS:
        raise _refusal(f"{name} has a kind of tokenizer that is not converted.")
    return _SPLITTERS[steps]


def _kind(added: dict[str, Any] | None, used: bool) -> gguf.TokenType:
    if added:
        return gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    return gguf.TokenType.NORMAL if used else gguf.TokenType.UNUSED


def _refusal(cause: str) -> ModelUnavailable:
    return ModelUnavailable(f"{cause} Name a GGUF file or repository of this model instead.")
