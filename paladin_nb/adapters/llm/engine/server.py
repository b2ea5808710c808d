"""The engine's process: llama.cpp's server, on loopback, behind a key.

It is run as a script, so that it loads nothing else of this package. It reads its settings from
stdin, and lives as long as the process named in the settings. On stdout it says whether it keeps
to the CPU, before the weights load, and then its address.
"""

import json
import os
import sys
import threading
import time
from typing import Any

import psutil

# The server notices a closed connection between batches, so small ones free it soon after a Stop.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 128, 512


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    end_with(settings["owner"])
    # Whatever llama.cpp prints goes to the log, which leaves stdout for the messages alone.
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        if settings["cpu_only"]:
            # Metal is otherwise set up even when it is given no work, and may be what crashed.
            os.environ["GGML_METAL_DEVICES"] = "0"
        import xllamacpp

        on_cpu = settings["cpu_only"] or not has_gpu(xllamacpp.get_device_info())
        print(json.dumps({"on_cpu": on_cpu}), file=stdout, flush=True)
        server = xllamacpp.Server(parameters(settings, on_cpu=on_cpu))
        print(json.dumps({"address": server.listening_address}), file=stdout)
    threading.Event().wait()


def end_with(pid: int) -> None:
    """Ends this process once that one has ended, however it ended."""
    owner = psutil.Process(pid)

    def watch() -> None:
        try:
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def has_gpu(devices: list[dict[str, Any]]) -> bool:
    """An accelerator, such as Apple's BLAS, runs on the CPU and does not count."""
    return any(device["type"].name.endswith(("_GPU", "_IGPU")) for device in devices)


def parameters(settings: dict[str, Any], *, on_cpu: bool) -> Any:
    """A GPU keeps llama.cpp's defaults.

    They map the file, offload the layers that fit and use flash attention where it works. They also
    warm up, so that a GPU that crashes on its first work does so at the start.
    N-gram speculation stays off, since too few of its drafts are accepted to save time.
    """
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["weights"]
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [settings["key"]]
    params.offline, params.ui, params.endpoint_slots = True, False, False
    params.n_ctx, params.n_parallel = settings["context"], settings["slots"]
    params.kv_unified = True
    params.n_batch = params.n_ubatch = _CPU_BATCH_TOKENS if on_cpu else _GPU_BATCH_TOKENS
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    # The default keeps up to 8 GB of old prompts in memory.
    params.cache_ram_mib, params.cache_idle_slots = 0, False
    params.slot_save_path = settings["prefixes"] + os.sep
    params.verbosity = 2  # Warnings and errors.
    if on_cpu:
        # A GPU with no layers is still sent large batches, unless no device is named the main one.
        params.n_gpu_layers, params.main_gpu = 0, -1
        params.split_mode = xllamacpp.llama_split_mode.LLAMA_SPLIT_MODE_NONE
        # Weights are rearranged as they load, so a mapped file would be in memory twice.
        params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
        # Flash attention makes writing much slower once the context holds a prompt.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        params.fit_params = params.warmup = False
    return params


if __name__ == "__main__":
    main()
