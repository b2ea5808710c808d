"""The choice of CPU or GPU, with the real engine, random weights and a pretended GPU."""

import json

import pytest
import xllamacpp
from xllamacpp import ggml_backend_dev_type, llama_flash_attn_type, llama_load_mode

import paladin_nb as pal
from tests.support.weights import (
    Weights,
    convert,
    engine_module,
    reported,
    server,
    write_model,
)

SETTINGS = {"weights": "m", "key": "k", "context": 512, "slots": 4, "threads": 1, "prefixes": "."}
# Runs in the engine's process as it starts. It logs each load, and crashes where it is told to.
PRETENCE = """
import json, os, sys
import xllamacpp

real_server, real_devices = xllamacpp.Server, xllamacpp.get_device_info

def crash(place):
    if place == {crashes!r}:
        print("0.01 E no room on the device", file=sys.stderr, flush=True)
        os._exit(139)

def devices():
    crash("listing")
    gpu = {{"type": xllamacpp.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_GPU}}
    return [gpu] * {gpus} + real_devices()

def load(params):
    with open({log!r}, "a") as log:
        print(json.dumps("gpu" if params.n_gpu_layers else "cpu"), file=log)
    if params.n_gpu_layers:
        crash("loading")
    return real_server(params)

xllamacpp.Server, xllamacpp.get_device_info = load, devices
"""


@pytest.fixture
def weights(tmp_path):
    write_model(tmp_path / "tiny")
    convert(tmp_path / "tiny", tmp_path / "tiny.gguf", "tiny", lambda done, total: None)
    return Weights("tiny", str(tmp_path / "tiny.gguf"), 1, 512, 256, str(tmp_path))


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """Sets the machine up, and gives a function that lists where the weights were loaded."""

    def pretend(gpus, crashes=""):
        log = tmp_path / "loads"
        code = PRETENCE.format(gpus=gpus, crashes=crashes, log=str(log))
        (tmp_path / "sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        monkeypatch.setattr(engine_module, "thread_count", lambda: 1)
        return lambda: [json.loads(line) for line in log.read_text().splitlines()]

    return pretend


async def health(weights):
    engine = engine_module.Engine(weights)
    try:
        await engine.started()
        return (await engine.call("/health"))["status"]
    finally:
        engine.child.kill()


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [("CPU", False), ("ACCEL CPU", False), ("GPU ACCEL CPU", True), ("IGPU CPU", True)],
)
def test_only_a_graphics_device_counts_as_a_gpu(kinds, expected):
    types = [ggml_backend_dev_type[f"GGML_BACKEND_DEVICE_TYPE_{kind}"] for kind in kinds.split()]
    assert server.has_gpu([{"type": each} for each in types]) is expected


def test_the_settings_for_a_cpu_give_a_gpu_nothing():
    params = server.parameters(SETTINGS, on_cpu=True)
    assert (params.n_gpu_layers, params.main_gpu, params.n_ubatch) == (0, -1, 128)
    assert params.split_mode == xllamacpp.llama_split_mode.LLAMA_SPLIT_MODE_NONE
    assert params.flash_attn_type == llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    assert params.load_mode == llama_load_mode.LLAMA_LOAD_MODE_NONE


def test_the_settings_for_a_gpu_offload_what_fits_and_warm_up():
    params = server.parameters(SETTINGS, on_cpu=False)
    assert (params.n_gpu_layers, params.main_gpu, params.n_ubatch) == (-1, 0, 512)
    assert (params.fit_params, params.warmup) == (True, True)
    assert params.flash_attn_type == llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_AUTO
    assert params.load_mode == llama_load_mode.LLAMA_LOAD_MODE_AUTO


@pytest.mark.engine
@pytest.mark.parametrize(("gpus", "place"), [(0, "cpu"), (1, "gpu")])
async def test_the_engine_starts_once_with_the_settings_for_its_devices(
    gpus, place, weights, pretend
):
    loads = pretend(gpus)
    assert await reported(health(weights)) == ("ok", [])
    assert loads() == [place]


@pytest.mark.engine
@pytest.mark.parametrize(("crashes", "tried"), [("loading", ["gpu", "cpu"]), ("listing", ["cpu"])])
async def test_an_engine_that_crashes_on_the_gpu_starts_on_the_cpu_and_says_so(
    crashes, tried, weights, pretend
):
    loads = pretend(1, crashes)
    status, (notice,) = await reported(health(weights))
    assert (status, loads(), notice.warning) == ("ok", tried, True)
    assert "on the GPU (no room on the device), so it runs on the CPU" in notice.text


@pytest.mark.engine
@pytest.mark.parametrize(("gpus", "tried"), [(0, ["cpu"]), (1, ["gpu", "cpu"])])
async def test_weights_that_load_nowhere_get_one_error_that_does_not_blame_the_gpu(
    gpus, tried, weights, pretend, tmp_path, caplog
):
    (tmp_path / "tiny.gguf").write_text("not a model")
    loads = pretend(gpus)
    with pytest.raises(pal.ModelUnavailable, match="could not load tiny") as raised:
        await health(weights)
    assert loads() == tried
    assert "GPU" not in str(raised.value) + caplog.text
