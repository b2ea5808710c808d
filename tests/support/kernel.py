"""A real IPython kernel, driven the way a notebook front end drives it.

with Kernel(tmp_path, env={"PALADIN_APPROVE": "auto"}) as kernel:
    cell = kernel.run("print(1)")
    assert cell.stdout == "1\\n"
"""

import json
import os
import re
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

REPOSITORY = Path(__file__).parents[2]
_NOT_INHERITED = re.compile(
    r"^(PALADIN|OPENAI|ANTHROPIC|DEEPSEEK|GEMINI|OPENROUTER|OLLAMA|JUPYTER|PYTEST)_|_API_KEY$"
)


def private_environment(home, env=None):
    """This process's variables without our settings or any key, with Jupyter's files in `home`."""
    kept = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.search(name)}
    kept.pop("MPLBACKEND", None)
    return {
        **kept,
        "PYTHONPATH": str(REPOSITORY),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
        "IPYTHONDIR": str(Path(home, "ipython")),
        "JUPYTER_CONFIG_DIR": str(Path(home, "config")),
        "JUPYTER_DATA_DIR": str(Path(home, "data")),
        "JUPYTER_RUNTIME_DIR": str(Path(home, "runtime")),
        **{name: str(value) for name, value in (env or {}).items()},
    }


@dataclass
class Cell:
    """One execution.

    `outputs` is what a notebook would save, after clears and updates. `error` is "Name: message"
    or None. `prompts` are those of `input()` and `getpass()`, and `shown_at_prompts` the outputs
    at each. `messages` is all that the kernel published, and `reply` its `execute_reply`.
    """

    outputs: list = field(default_factory=list)
    error: str | None = None
    prompts: list = field(default_factory=list)
    shown_at_prompts: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    reply: dict = field(default_factory=dict)
    _clear_pending: bool = False

    @property
    def stdout(self):
        return self._stream("stdout")

    @property
    def stderr(self):
        return self._stream("stderr")

    @property
    def text(self):
        """Streams and plain-text forms, in order."""
        parts = (o.get("text") or o.get("data", {}).get("text/plain") for o in self.outputs)
        return "\n".join(part.rstrip("\n") for part in parts if part)

    @property
    def html(self):
        return "\n".join(self.data("text/html"))

    @property
    def traffic(self):
        """The bytes of content that the kernel published."""
        return sum(len(json.dumps(message["content"], default=str)) for message in self.messages)

    def data(self, media_type):
        """Each output's value for a type, such as "image/png"."""
        return [o["data"][media_type] for o in self.outputs if media_type in o.get("data", {})]

    def _stream(self, name):
        return "".join(o["text"] for o in self.outputs if o.get("name") == name)

    def receive(self, message):
        self.messages.append(message)
        kind, content = message["msg_type"], message["content"]
        if kind == "clear_output":
            self._clear_pending = content["wait"]
            self.outputs = self.outputs if content["wait"] else []
        elif kind == "update_display_data":
            for output in self.outputs:
                if output.get("transient") == content["transient"]:
                    output.update(data=content["data"], metadata=content["metadata"])
        elif kind in ("stream", "display_data", "execute_result", "error"):
            if self._clear_pending:
                self.outputs, self._clear_pending = [], False
            self.outputs.append({"output_type": kind, **content})


def _next(get_message, seconds):
    try:
        return get_message(timeout=seconds)
    except Empty:
        return None


class Kernel:
    """A kernel of this interpreter, started in `folder`. Close it, or use it in a `with`."""

    def __init__(self, folder, env=None):
        self._home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self.manager.start_kernel(cwd=str(folder), env=private_environment(self._home.name, env))
        self.client = self.manager.client()
        self.client.start_channels()
        try:
            self.client.wait_for_ready(timeout=120)
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
        self._home.cleanup()

    def interrupt(self):
        self.manager.interrupt_kernel()

    def run(
        self, code, cell_id=None, deleted_cells=(), answers=None, interrupt_when=None, timeout=120
    ):
        """Runs a cell to its end.

        Stdin is allowed only if `answers` is given, even empty; that also brings the live view.
        An answer of `KeyboardInterrupt` interrupts at the prompt, and a function is given the
        cell. `interrupt_when(cell)` is polled, and interrupts once when it is first true.
        """
        request = self._send(code, cell_id, deleted_cells, allow_stdin=answers is not None)
        cell, answers, deadline = Cell(), list(answers or ()), time.monotonic() + timeout
        while not self._drain(cell, request, wait=0.02):
            if question := _next(self.client.get_stdin_msg, 0):
                self._answer(cell, request, question["content"]["prompt"], answers)
            if interrupt_when and interrupt_when(cell):
                interrupt_when = None
                self.interrupt()
            if time.monotonic() > deadline or not self.manager.is_alive():
                raise TimeoutError(f"The cell did not end: {code}\n{cell.text}")
        cell.reply = self._reply(request)
        if cell.reply["status"] == "error":
            cell.error = f"{cell.reply['ename']}: {cell.reply['evalue']}"
        return cell

    def value(self, expression):
        """The value of an expression that JSON can hold."""
        cell = self.run(f"print(__import__('json').dumps({expression}))")
        assert cell.error is None, cell.error
        return json.loads(cell.stdout)

    def complete(self, code, cursor=None):
        """What Tab offers at `cursor`, by default the end."""
        return self._reply(self.client.complete(code, cursor))["matches"]

    def _send(self, code, cell_id, deleted_cells, allow_stdin):
        content = {
            "code": code,
            "silent": False,
            "store_history": True,
            "user_expressions": {},
            "allow_stdin": allow_stdin,
            "stop_on_error": False,
        }
        metadata = {"cellId": cell_id} if cell_id else {}
        if cell_id or deleted_cells:
            metadata["deletedCells"] = list(deleted_cells)
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def _drain(self, cell, request, wait):
        """Takes in what has been published. True once the cell is done."""
        while message := _next(self.client.get_iopub_msg, wait):
            wait = 0
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                return True
            cell.receive(message)
        return False

    def _answer(self, cell, request, prompt, answers):
        # Outputs travel on another socket, and may arrive after the prompt that follows them.
        self._drain(cell, request, wait=0.2)
        cell.prompts.append(prompt)
        cell.shown_at_prompts.append([dict(output) for output in cell.outputs])
        if not answers:
            self.interrupt()
            raise AssertionError(f"No answer is left for the prompt {prompt!r}")
        answer = answers.pop(0)
        if answer is KeyboardInterrupt:
            self.interrupt()
        else:
            self.client.input(answer(cell) if callable(answer) else answer)

    def _reply(self, request):
        while True:
            message = self.client.get_shell_msg(timeout=120)
            if message["parent_header"].get("msg_id") == request:
                return message["content"]
