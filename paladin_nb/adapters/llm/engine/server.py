"""The engine's process: llama.cpp's server, on loopback, behind a key.

It is run as a script, so that it loads nothing else of this package. It reads its settings from
stdin, writes its address to stdout, and lives as long as the process named in the settings.
"""

import json
import os
import sys
import threading
import time
from typing import Any

import psutil

# The server notices a closed connection between batches, so small ones free it soon after a Stop.
_BATCH_TOKENS = 128


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    end_with(settings["owner"])
    # Whatever llama.cpp prints goes to the log, which leaves stdout for the address alone.
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        server = _start(settings)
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


def _start(settings: dict[str, Any]) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["weights"]
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [settings["key"]]
    params.offline, params.ui, params.endpoint_slots = True, False, False
    params.n_ctx, params.n_parallel = settings["context"], settings["slots"]
    params.kv_unified = True
    params.n_batch = params.n_ubatch = _BATCH_TOKENS
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    # The default keeps up to 8 GB of old prompts in memory.
    params.cache_ram_mib, params.cache_idle_slots = 0, False
    params.slot_save_path = settings["prefixes"] + os.sep
    # Weights are rearranged as they load, so a mapped file would be in memory twice.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    # On a CPU, flash attention makes writing much slower once the context holds a prompt.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.fit_params = params.warmup = False
    params.verbosity = 2  # Warnings and errors.
    return xllamacpp.Server(params)


if __name__ == "__main__":
    main()
