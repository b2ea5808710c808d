"""Turns a folder of Llama-architecture safetensors into one GGUF file, with no PyTorch."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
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
_SIZES = ("num_hidden_layers", "num_attention_heads", "hidden_size", "intermediate_size")
_KEYS = (*_SIZES, "vocab_size", "max_position_embeddings", "rms_norm_eps")
# The keys that each architecture's config.json must have. SmolLM3's defaults are not Llama's.
_ARCHITECTURES = {"llama": _KEYS, "smollm3": (*_KEYS, "num_key_value_heads", "rope_theta")}
# llama.cpp leaves RoPE out of every fourth layer of a SmolLM3, and no key in a file changes that.
_NO_ROPE_INTERVAL = 4
_INDEX = "model.safetensors.index.json"
SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", _INDEX)
# Smaller models lose too much at four bits, and are fast enough at eight.
_FOUR_BITS_FROM = 1_000_000_000
# Quantizing a few rows at a time keeps the whole conversion within a few hundred megabytes.
_ROWS_AT_ONCE = 512


def convert(folder: Path, target: Path, name: str, report: Callable[[int, int], None]) -> None:
    """Writes `target`, and calls `report` with the tensors done and their total."""
    config = _config(folder, name)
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


def check(folder: Path, name: str) -> None:
    """Raises `ModelUnavailable` if the `SETTINGS` files show that `convert` would refuse."""
    config = _config(folder, name)
    _splitter(_tokenizer(folder, name), name)
    if (folder / _INDEX).exists():
        _gguf_names(_read(folder / _INDEX, name).get("weight_map", ()), name, config)


def _read(file: Path, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        raise _refusal(f"{name} has no readable {file.name}.") from None


def _config(folder: Path, name: str) -> dict[str, Any]:
    config = _read(folder / "config.json", name)
    config |= config.get("rope_parameters") or {}  # Where transformers 5 keeps rope_theta.
    if (kind := config.get("model_type")) not in _ARCHITECTURES:
        known = " and ".join(map(repr, _ARCHITECTURES))
        raise _refusal(f"{name} has the architecture {kind!r}, and only {known} are converted.")
    if missing := [key for key in _ARCHITECTURES[kind] if config.get(key) is None]:
        raise _refusal(f"The config.json of {name} lacks {', '.join(missing)}.")
    if option := next(_not_reproduced(config), None):
        raise _refusal(f"{name} uses {option}, which is not converted.")
    return config


def _not_reproduced(config: dict[str, Any]) -> Iterator[str]:
    """The settings that the converted model would fail on, or silently ignore."""
    options = ("rope_scaling", "attention_bias", "mlp_bias", "quantization_config")
    yield from filter(config.get, options)
    for key, usual in (("rope_type", "default"), ("hidden_act", "silu")):
        if config.get(key, usual) != usual:
            yield f"the {key} {config[key]!r}"
    if config["model_type"] != "smollm3":
        return
    has_window = config.get("use_sliding_window") and config.get("sliding_window")
    if has_window or "sliding_attention" in (config.get("layer_types") or ()):
        yield "a sliding window"
    layers = range(1, config["num_hidden_layers"] + 1)
    interval = config.get("no_rope_layer_interval") or _NO_ROPE_INTERVAL
    # Despite its name, the list is true for the layers that have RoPE.
    has_rope = config.get("no_rope_layers") or [layer % interval for layer in layers]
    if any(bool(n % _NO_ROPE_INTERVAL) != bool(r) for n, r in zip(layers, has_rope, strict=False)):
        yield "a pattern of layers without RoPE other than every fourth"


def _tokenizer(folder: Path, name: str) -> dict[str, Any]:
    tokenizer = _read(folder / "tokenizer.json", name)
    model = tokenizer.get("model") or {}
    if model.get("type", "BPE") != "BPE" or not model.get("merges"):  # Old files name no type.
        raise _refusal(f"{name} has a tokenizer that is not BPE, and only BPE is converted.")
    return tokenizer


def _tensors(
    folder: Path, name: str, config: dict[str, Any]
) -> Iterator[tuple[Path, str, str, list[int]]]:
    """Each tensor's file, its key there, its name in GGUF and its shape."""
    for file in sorted(folder.glob("model*.safetensors")):
        with safe_open(file, "np") as weights:
            for key, tensor in _gguf_names(weights.keys(), name, config).items():
                yield file, key, tensor, weights.get_slice(key).get_shape()


def _gguf_names(keys: Iterable[str], name: str, config: dict[str, Any]) -> dict[str, str]:
    """The name in GGUF of each tensor that is kept."""
    known = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    names = {}
    for key in keys:
        if key.endswith("rotary_emb.inv_freq"):
            continue
        if not (tensor := known.get_name(key, try_suffixes=(".weight",))):
            raise _refusal(f"{name} has the unknown tensor {key}.")
        names[key] = tensor
    return names


def _load(file: Path, key: str) -> NDArray[Any]:
    # Opened for each tensor, so that the mapped pages do not pile up in this process.
    with safe_open(file, "np") as weights:
        return np.asarray(weights.get_tensor(key))


def _quant(tensor: str, shape: list[int], large: bool) -> Quant:
    if len(shape) == 1 or shape[-1] % 32:
        return Quant.F32
    # Embeddings and value projections lose most at four bits. The rest of a large model is kept at
    # four, since at Q8_0 throughout it writes a third slower.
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
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _add_vocabulary(
    writer: gguf.GGUFWriter, folder: Path, name: str, config: dict[str, Any]
) -> None:
    tokenizer = _tokenizer(folder, name)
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
