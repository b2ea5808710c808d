"""A tiny model with random weights, and a hub on loopback that serves files like it.

The tests of the engine and its weights take the private names that they need from here alone.
"""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

import paladin_nb as pal
from paladin_nb.adapters.llm.engine import (
    download,
    engine as engine_module,
    process,
    server,
    weights as weights_module,
)
from paladin_nb.adapters.llm.engine.convert import convert
from paladin_nb.adapters.llm.engine.download import choose_files
from paladin_nb.adapters.llm.engine.engine import context_for, engines
from paladin_nb.adapters.llm.engine.weights import (
    CANDIDATES,
    Source,
    Weights,
    parse_source,
    weights_for,
)
from tests.support.llm import agent, said

__all__ = [
    "CANDIDATES",
    "COMMIT",
    "SMOLLM3",
    "Hub",
    "Source",
    "Weights",
    "choose_files",
    "context_for",
    "convert",
    "download",
    "engine_module",
    "engines",
    "parse_source",
    "process",
    "reported",
    "server",
    "weights_for",
    "weights_module",
    "write_model",
]

COMMIT = "a" * 40
WIDTH, HEADS = 64, 2
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_STEPS = [{"type": "Split", "pattern": {"Regex": _WORDS}}, {"type": "ByteLevel"}]
# What `write_model` needs to write a SmolLM3.
SMOLLM3 = {
    "model_type": "smollm3",
    "num_key_value_heads": HEADS,
    "rope_theta": 5e6,
    "no_rope_layers": [1],
    "use_sliding_window": False,
    "tokenizer": {"pre_tokenizer": {"type": "Sequence", "pretokenizers": _STEPS}},
}


def write_model(folder, tokenizer=(), **overrides):
    """Fills `folder` as transformers would for a Llama of one layer, and returns the tensors.

    `tokenizer` is laid over tokenizer.json, and `overrides` over config.json.
    """
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": HEADS,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5,
        "vocab_size": 4,
    }
    tokenizer = {
        "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
        "pre_tokenizer": {"type": "ByteLevel"},
        "model": {"vocab": {"<end>": 0, "a": 1, "b": 2, "ab": 3}, "merges": ["a b"]},
    } | dict(tokenizer)
    (folder / "config.json").write_text(json.dumps(config | overrides))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    shapes = {"model.embed_tokens.weight": (4, WIDTH), "model.norm.weight": (WIDTH,)}
    shapes |= {f"model.layers.0.self_attn.{part}_proj.weight": (WIDTH, WIDTH) for part in "qkvo"}
    for part in ("gate", "up", "down"):
        shapes[f"model.layers.0.mlp.{part}_proj.weight"] = (WIDTH, WIDTH)
    for part in ("input", "post_attention"):
        shapes[f"model.layers.0.{part}_layernorm.weight"] = (WIDTH,)
    random = np.random.default_rng(0)
    tensors = {
        name: random.normal(size=shape).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()
    }
    save_file(tensors, folder / "model.safetensors")
    return tensors


async def reported(work):
    """Awaits `work` inside a run, and gives its result and the run's notices and progress."""
    results = []

    class Working:
        model_id = "working"

        async def stream(self, request):
            results.append(await work)
            yield pal.Reply(said("Ready"))

    events = pal.PaladinExecutionService(Working()).events(agent(None), "Go.")
    reports = [each async for each in events if hasattr(each, "warning") or hasattr(each, "done")]
    return results[0], reports


class Hub(ThreadingHTTPServer):
    """`repos` maps a name to a folder. While `flowing` is clear, weights stop half way.

    `faults` maps a part of a path to a status, or to "cut" to hang up half way through a body, or
    to "vast" to claim a size that no disk holds.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.faults, self.requests = {}, {}, []
        self.flowing, self.half_sent = threading.Event(), threading.Event()
        self.flowing.set()

    def downloads(self):
        gets = (path for method, path in self.requests if method == "GET" and "/resolve/" in path)
        return [path.rpartition("/")[2] for path in gets]

    def handle_error(self, request, client_address):
        """A client that is killed mid-download is part of some tests."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path))
        fault = next((fault for part, fault in hub.faults.items() if part in self.path), None)
        if isinstance(fault, int):
            return self.send_error(fault)
        parts = self.path.partition("?")[0].removeprefix("/api/models").split("/")
        if not (folder := hub.repos.get(repo := "/".join(parts[1:3]))):
            return self.send_error(404)
        if self.path.startswith("/api/"):
            siblings = [{"rfilename": file.name} for file in folder.iterdir()]
            body = json.dumps({"id": repo, "sha": COMMIT, "siblings": siblings}).encode()
        else:
            body = (folder / parts[-1]).read_bytes()
        return self._send(body, fault, is_weights=parts[-1].endswith((".safetensors", ".gguf")))

    do_HEAD = do_GET

    def _send(self, body, fault, is_weights):
        self.send_response(200)
        self.send_header("Content-Length", str(10**18 if fault == "vast" else len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2])
            if is_weights:
                self.server.half_sent.set()
                self.server.flowing.wait()
            if fault != "cut":
                self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *args):
        pass
