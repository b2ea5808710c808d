import asyncio
import errno
import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

import gguf
import numpy as np
import psutil
import pytest

import paladin_nb as pal
from tests.support.kernel import REPOSITORY
from tests.support.llm import agent
from tests.support.network import company_tls, serving
from tests.support.weights import (
    CANDIDATES,
    COMMIT,
    SMOLLM3,
    Hub,
    Source,
    choose_files,
    convert,
    download,
    parse_source,
    reported,
    weights_for,
    weights_module,
    write_model,
)

pytestmark = pytest.mark.slow

QWEN, SMOL3_GGUF, SMOL3, LARGE, SMALL = (each.source.repo for each in CANDIDATES)
INDEX = "model.safetensors.index.json"
PREPARE = """
import asyncio, sys
from tests.support.weights import weights_for
weights = asyncio.run(weights_for(sys.argv[1]))
print(weights.name, "is ready in", weights.path)
"""
COMMAND = [sys.executable, "-c", PREPARE]


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    write_model(tmp_path / "tiny")
    with Hub() as server:
        server.repos["maker/tiny"] = tmp_path / "tiny"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path / "cache"))
        for name in ("HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.fixture
def memory(monkeypatch):
    return lambda count: monkeypatch.setattr(weights_module, "memory_limit", lambda: count)


@pytest.fixture
def choice():
    return weights_module.cache_folder() / "choice.json"


async def bare_local():
    """The name of the model that is taken, and the notices but those that each choice gives."""
    weights, events = await reported(weights_for(""))
    texts = [each.text for each in events if hasattr(each, "text")]
    return weights.name, [text for text in texts if not text.startswith(("Using", "Downloading"))]


async def run_with(model):
    await pal.arun(agent(f"local:{model}"), "Go.")


def as_gguf(folder, target):
    target.parent.mkdir(exist_ok=True)
    convert(folder, target, "tiny", lambda done, total: None)
    return target


def test_conversion_keeps_the_values_and_interleaves_each_head_of_the_queries(tmp_path):
    source = write_model(tmp_path / "tiny")
    reader = gguf.GGUFReader(as_gguf(tmp_path / "tiny", tmp_path / "tiny.gguf"))
    written = {each.name: gguf.dequantize(each.data, each.tensor_type) for each in reader.tensors}
    values, queries = (source[f"model.layers.0.self_attn.{x}_proj.weight"] for x in "vq")
    assert np.allclose(written["blk.0.attn_v.weight"], values.astype("f"), atol=0.02)
    rows = written["blk.0.attn_q.weight"][[0, 1, 2, 3, 32, 33]]
    assert np.allclose(rows, queries[[0, 16, 1, 17, 32, 48]].astype("f"), atol=0.02)


def test_smollm3_is_converted_with_its_own_architecture_and_way_of_splitting_text(tmp_path):
    write_model(tmp_path / "tiny", **SMOLLM3)
    fields = gguf.GGUFReader(as_gguf(tmp_path / "tiny", tmp_path / "tiny.gguf")).fields
    assert fields["general.architecture"].contents() == "smollm3"
    assert fields["smollm3.rope.freq_base"].contents() == 5e6
    assert fields["tokenizer.ggml.pre"].contents() == "smaug-bpe"


async def test_a_download_states_its_size_shows_progress_and_then_needs_no_network(hub, tmp_path):
    (tmp_path / "tiny/model.onnx").write_text("another format")
    weights, events = await reported(weights_for("maker/tiny"))
    size = (tmp_path / "tiny/model.safetensors").stat().st_size
    assert any(hasattr(each, "text") and " MB) once" in each.text for each in events)
    assert any(hasattr(each, "done") and each.done == each.total == size for each in events)
    assert events[-1].label == ""
    assert "model.onnx" not in hub.downloads()
    assert not list(weights_module.cache_folder().rglob("*.safetensors"))
    hub.requests.clear()
    assert await weights_for("maker/tiny") == weights
    assert hub.requests == []


async def test_a_gguf_repository_gives_the_file_that_is_named(hub, tmp_path):
    as_gguf(tmp_path / "tiny", tmp_path / "quants/tiny-Q8_0.gguf")
    (tmp_path / "quants/tiny-Q4_K_M.gguf").write_text("not this one")
    hub.repos["maker/tiny-GGUF"] = tmp_path / "quants"
    weights = await weights_for("maker/tiny-GGUF:q8_0")
    assert (weights.name, weights.context, weights.bytes_per_token) == ("tiny", 512, 256)
    assert hub.downloads() == ["tiny-Q8_0.gguf"]


def test_with_no_file_named_the_usual_quantization_is_taken_or_the_choice_is_listed():
    names = ["m-F16.gguf", "m-Q8_0.gguf", "m-Q4_K_M-00001-of-00002.gguf", "m-Q4_K_M.gguf"]
    assert choose_files(Source("a/b"), names) == ["m-Q4_K_M.gguf"]
    with pytest.raises(pal.ModelUnavailable, match=r"local:a/b:FILE.*m-F16"):
        choose_files(Source("a/b", "Q2"), names)


async def test_a_stopped_download_ends_its_process_and_leaves_no_model(hub):
    hub.flowing.clear()
    others = set(psutil.Process().children())
    task = asyncio.create_task(weights_for("maker/tiny"))
    assert await asyncio.to_thread(hub.half_sent.wait, 120)
    started = set(psutil.Process().children()) - others
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert started
    assert psutil.wait_procs(started, timeout=30)[1] == []
    assert weights_module.cached(parse_source("maker/tiny")) is None
    hub.flowing.set()
    assert gguf.GGUFReader((await weights_for("maker/tiny")).path).tensors


def test_two_processes_at_once_download_a_model_once(hub):
    both = [
        subprocess.Popen([*COMMAND, "maker/tiny"], stdout=subprocess.PIPE, cwd=REPOSITORY)
        for _ in range(2)
    ]
    first, second = (each.communicate()[0] for each in both)
    assert b"tiny is ready" in first
    assert first == second
    assert hub.downloads().count("model.safetensors") == 1


def test_a_disk_that_fills_during_conversion_leaves_no_file_and_is_named(tmp_path, monkeypatch):
    def fill(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fill)
    source = parse_source(str(tmp_path / "tiny"))
    with pytest.raises(OSError, match="No space") as raised:
        download.prepare(source)
    assert "is full. Free some space" in download.explain(raised.value, source)
    assert not list(weights_module.folder_of(source).glob("model*"))


def test_a_model_is_prepared_again_when_its_source_or_its_file_changes(tmp_path):
    source = parse_source(str(tmp_path / "tiny"))
    download.prepare(source)
    write_model(tmp_path / "tiny", max_position_embeddings=1024)
    assert weights_module.cached(source) is None
    download.prepare(source)
    assert weights_module.cached(source).context == 1024
    Path(weights_module.cached(source).path).write_bytes(b"GGUF")
    assert weights_module.cached(source) is None


async def test_bare_local_passes_over_refusals_in_silence_and_remembers_what_it_took(
    hub, tmp_path, memory
):
    memory(16e9)
    hub.repos[LARGE] = hub.repos[SMALL] = hub.repos[SMOL3] = tmp_path / "tiny"
    hub.faults = {QWEN: 401, f"{SMOL3}/resolve": 403}
    weights, events = await reported(weights_for(""))
    assert weights.name == "SmolLM2-1.7B-Instruct"
    asked = [path for _, path in hub.requests if path.startswith("/api/")]
    assert all(
        repo in path for repo, path in zip((QWEN, SMOL3_GGUF, SMOL3, LARGE), asked, strict=True)
    )
    assert not any(getattr(each, "warning", False) for each in events)
    assert weights.name in events[-1].text
    assert "%paladin model openai:ID" in events[-1].text
    hub.requests.clear()
    assert await bare_local() == (weights.name, [])
    assert hub.requests == []
    memory(2 * 2**30)
    assert await bare_local() == ("SmolLM2-360M-Instruct", [])


@pytest.mark.parametrize(
    ("model", "bytes_of_memory", "is_weak"),
    [("", 2e9, True), (SMALL, 16e9, True), ("", 6e9, False), (SMOL3, 2e9, False)],
)
async def test_a_weak_model_says_what_to_expect_whoever_chose_it(
    hub, tmp_path, memory, model, bytes_of_memory, is_weak
):
    memory(bytes_of_memory)
    hub.repos[SMALL] = hub.repos[SMOL3] = tmp_path / "tiny"
    _, events = await reported(weights_for(model))
    said = " ".join(getattr(each, "text", "") for each in events)
    assert ("Expect most of its answers to be wrong or in doubt" in said) == is_weak


async def test_smollm3_is_taken_as_a_gguf_file_if_the_hub_gives_one(hub, tmp_path, memory):
    memory(5.5e9)
    as_gguf(tmp_path / "tiny", tmp_path / "quants/SmolLM3-Q4_K_M.gguf")
    (tmp_path / "quants/SmolLM3-Q8_0.gguf").write_text("not this one")
    hub.repos = {SMOL3_GGUF: tmp_path / "quants", SMOL3: tmp_path / "tiny"}
    assert await bare_local() == ("SmolLM3-3B", [])
    assert hub.downloads() == ["SmolLM3-Q4_K_M.gguf"]


async def test_smollm3_is_converted_from_one_revision_by_either_name_and_fetched_once(
    hub, tmp_path, memory, choice
):
    memory(5.5e9)
    hub.repos[SMOL3], hub.faults[SMOL3_GGUF] = tmp_path / "tiny", 403
    assert await bare_local() == ("SmolLM3-3B", [])
    assert any("fcdab600285a1a9288ed2b08a38e2499bb9cca79" in path for _, path in hub.requests)
    hub.requests.clear()
    choice.unlink()
    assert await weights_for("HuggingFaceTB/SmolLM3-3B") == await weights_for("")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("part", "fault", "cause"),
    [
        (LARGE, 429, r"\(HTTP 429\). Try again later"),
        (f"{LARGE}/resolve/{COMMIT}/model", 503, r"\(HTTP 503\). Try again later"),
        (f"{LARGE}/resolve/{COMMIT}/model", "cut", r"broke off \((RemoteProtocol|Chunked)"),
    ],
)
async def test_a_passing_fault_is_the_error_and_no_smaller_model_is_fetched(
    part, fault, cause, hub, tmp_path, memory, choice
):
    memory(4e9)
    hub.repos[LARGE] = hub.repos[SMALL] = tmp_path / "tiny"
    hub.faults[part] = fault
    with pytest.raises(pal.ModelUnavailable, match=f"{LARGE}.*{cause}"):
        await weights_for("")
    assert not any(SMALL in path for _, path in hub.requests)
    assert not choice.exists()


async def test_with_the_network_down_a_cached_model_stands_in_until_it_is_back(
    hub, tmp_path, memory, monkeypatch
):
    memory(4e9)
    hub.repos[LARGE] = hub.repos[SMALL] = tmp_path / "tiny"
    await weights_for(SMALL)
    with socket.socket() as closed, monkeypatch.context() as down:
        closed.bind(("127.0.0.1", 0))
        down.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        name, (notice,) = await bare_local()
    assert name == "SmolLM2-360M-Instruct"
    assert f"{LARGE} is not in the cache, and the hub cannot be reached (Connect" in notice
    assert notice.endswith(f"stands in for now. To keep to it: %paladin model local:{SMALL}")
    assert await bare_local() == ("SmolLM2-1.7B-Instruct", [])


async def test_a_smaller_model_stands_in_while_the_disk_has_no_room_for_a_better_one(
    hub, tmp_path, memory
):
    memory(4e9)
    hub.repos[LARGE] = hub.repos[SMALL] = tmp_path / "tiny"
    hub.faults = {f"{repo}/resolve/{COMMIT}/model": "vast" for repo in (LARGE, SMALL)}
    with pytest.raises(pal.ModelUnavailable, match=r"360M-Instruct needs .* Free some space"):
        await weights_for("")
    hub.faults.popitem()
    name, (notice,) = await bare_local()
    assert name == "SmolLM2-360M-Instruct"
    assert notice.startswith("SmolLM2-1.7B-Instruct needs")
    hub.faults.clear()
    assert await bare_local() == ("SmolLM2-1.7B-Instruct", [])


async def test_a_remembered_model_is_kept_and_each_better_one_is_mentioned_once(
    hub, tmp_path, memory, choice
):
    hub.repos[LARGE] = hub.repos[SMOL3] = tmp_path / "tiny"
    kept = (await weights_for(LARGE)).name
    choice.write_text(json.dumps({"version": 1, "repo": LARGE}))  # As the first release wrote it.
    hub.requests.clear()
    switch = f"To switch, delete {choice} and restart the kernel."
    for count, better in [(6e9, "SmolLM3-3B"), (8e9, "Qwen3-4B-Instruct-2507")]:
        memory(count)
        notice = f"This machine can run a better model than {kept}: {better}. {switch}"
        assert await bare_local() == (kept, [notice])
        assert await bare_local() == (kept, [])
    assert hub.requests == []
    choice.unlink()
    assert await bare_local() == ("SmolLM3-3B", [])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": "mamba"}, "architecture 'mamba'"),
        ({"vocab_size": None, "rms_norm_eps": None}, "lacks vocab_size, rms_norm_eps"),
        ({"rope_scaling": {"factor": 2}}, "uses rope_scaling"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "uses the rope_type 'yarn'"),
        ({"hidden_act": "gelu"}, "uses the hidden_act 'gelu'"),
        ({"tokenizer": {"pre_tokenizer": {"type": "Metaspace"}}}, "a kind of tokenizer"),
        ({"tokenizer": {"model": {"type": "Unigram", "vocab": []}}}, "not BPE"),
        (SMOLLM3 | {"rope_theta": None}, "lacks rope_theta"),
        (SMOLLM3 | {"no_rope_layers": [0]}, "layers without RoPE"),
        (SMOLLM3 | {"no_rope_layers": None, "no_rope_layer_interval": 1}, "layers without RoPE"),
        (SMOLLM3 | {"use_sliding_window": True, "sliding_window": 64}, "a sliding window"),
        (SMOLLM3 | {"layer_types": ["sliding_attention"]}, "a sliding window"),
    ],
)
async def test_settings_that_cannot_be_converted_are_refused_before_the_weights_are_fetched(
    settings, cause, hub, tmp_path
):
    write_model(tmp_path / "tiny", **settings)
    with pytest.raises(pal.ModelUnavailable, match=f"{cause}.*Name a GGUF"):
        await weights_for("maker/tiny")
    assert "model.safetensors" not in hub.downloads()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("tokenizer.json", None, "no readable tokenizer.json"),
        ("config.json", "<html>", "no readable config.json"),
        (INDEX, '{"weight_map": {"vision.weight": ""}}', "unknown tensor vision.weight"),
    ],
)
async def test_a_missing_file_or_an_unknown_tensor_is_refused_before_the_weights_are_fetched(
    file, text, cause, hub, tmp_path
):
    (tmp_path / "tiny" / file).unlink(missing_ok=True)
    if text:
        (tmp_path / "tiny" / file).write_text(text)
    with pytest.raises(pal.ModelUnavailable, match=f"{cause}.*Name a GGUF"):
        await weights_for("maker/tiny")
    assert "model.safetensors" not in hub.downloads()


async def test_a_smollm3_with_an_index_and_no_rope_in_every_fourth_layer_is_accepted(hub, tmp_path):
    layers = {"num_hidden_layers": 8, "no_rope_layers": [1, 1, 1, 0] * 2}
    tensors = write_model(tmp_path / "tiny", **SMOLLM3 | layers)
    index = {"weight_map": dict.fromkeys(tensors, "model.safetensors")}
    (tmp_path / "tiny" / INDEX).write_text(json.dumps(index))
    assert (await weights_for("maker/tiny")).bytes_per_token == 8 * 256
    assert INDEX in hub.downloads()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("maker/absent", r"maker/absent \(HTTP 404\). Check the name"),
        ("models/absent.gguf", "There is no model at 'models/absent.gguf'"),
        ("half.gguf", "is not a whole GGUF file"),
    ],
)
async def test_a_missing_or_broken_model_gets_one_line(model, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = as_gguf(tmp_path / "tiny", tmp_path / "whole.gguf").read_bytes()
    (tmp_path / "half.gguf").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(pal.ModelUnavailable, match=message) as raised:
        await run_with(model)
    assert "\n" not in str(raised.value)


async def test_a_hub_behind_a_companys_authority_gets_one_line_that_names_the_setting(monkeypatch):
    with Hub() as mirror:
        mirror.socket = company_tls().wrap_socket(mirror.socket, server_side=True)
        with serving(mirror) as address:
            monkeypatch.setenv("HF_ENDPOINT", f"https://{address}")
            with pytest.raises(pal.ModelUnavailable, match=r"not trusted.*SSL_CERT_FILE"):
                await run_with("maker/tiny")


async def test_with_no_network_the_error_says_that_the_model_is_not_cached(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(
        pal.ModelUnavailable, match="not in the cache, and the hub cannot be reached"
    ):
        await run_with("maker/tiny")
