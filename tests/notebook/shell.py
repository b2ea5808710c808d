"""A real IPython shell in the test's own process, with a stand-in for the page that shows it."""

import atexit
import json
from html.parser import HTMLParser
from types import SimpleNamespace

import ipykernel.ipkernel  # noqa: F401  It has widgets send through the kernel.
from ipykernel.comm import CommManager
from ipykernel.kernelbase import Kernel
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from jupyter_client.session import Session
from traitlets.config import Config

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.kernel import Cell

WIDGET = "application/vnd.jupyter.widget-view+json"


class Shell:
    """It passes for a kernel that someone is watching, until `as_terminal` is called.

    `cell` has the outputs of the latest cell. `models` is the state of each open widget, kept from
    its messages as a front end keeps it, and `traffic` is the size of those messages.
    """

    def __init__(self, monkeypatch):
        self.cell, self.models, self.traffic = Cell(), {}, 0
        page = self

        class Publisher(DisplayPublisher):
            register_hook = staticmethod(lambda hook: None)

            def publish(self, data, metadata=None, *, transient=None, update=False, **_):
                content = {"data": data, "metadata": metadata or {}, "transient": transient}
                page._display("update_display_data" if update else "display_data", content)

            def clear_output(self, wait=False):
                page._display("clear_output", {"wait": wait})

        class Wire(Session):
            def send(self, stream, msg_type, content, **_):
                page._change_widget(msg_type, content["comm_id"], content["data"])

        kernel = Kernel(session=Wire())
        kernel.comm_manager = CommManager(kernel=kernel)
        monkeypatch.setattr(Kernel, "_instance", kernel)
        config = Config(HistoryManager={"enabled": False})
        self.ipython = InteractiveShell.instance(config=config, display_pub_class=Publisher)
        self.ipython.get_parent = lambda: {"content": {"allow_stdin": True}}
        self.ipython.kernel = SimpleNamespace(get_parent=self.ipython.get_parent)
        self.variables = self.ipython.user_ns
        self.ipython.run_line_magic("load_ext", "paladin_nb")
        pal.configure(approve="auto", replay="off")

    def close(self):
        self.ipython.cleanup()
        atexit.unregister(self.ipython.atexit_operations)  # Each would collect all garbage.
        InteractiveShell.clear_instance()

    def as_terminal(self):
        del self.ipython.kernel

    def run(self, code, **variables):
        """Binds the variables, and runs a cell."""
        self.cell = Cell()
        self.variables.update(variables)
        error = self.ipython.run_cell(code).error_in_exec
        self.cell.error = error and f"{type(error).__name__}: {error}"
        return self.cell

    def ask(self, agent, task="Which?"):
        return self.run(f"%%paladin asked\n{task}", asked=agent)

    @property
    def live_text(self):
        """What the cell's widgets say."""
        views = self.cell.data(WIDGET)
        return Parsed("".join(self._html(view["model_id"]) for view in views)).text

    def _html(self, model):
        state = self.models[model.removeprefix("IPY_MODEL_")]
        return state.get("value") or "".join(map(self._html, state.get("children", ())))

    def _display(self, kind, content):
        self.cell.receive({"msg_type": kind, "content": content})

    def _change_widget(self, kind, model, data):
        self.traffic += len(json.dumps(data))
        if kind == "comm_close":
            del self.models[model]
        else:
            self.models.setdefault(model, {}).update(data["state"])


class Parsed(HTMLParser):
    """The `text` that a page shows, and its `tags` as (name, attributes)."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags = "", []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag != "style" or not self.cdata_elem:
            self.text += data


def analyst(*steps, **options):
    """An agent that follows a script, and remembers nothing."""
    fixed = {"name": "analyst", "system_prompt": "Be careful.", "memory": False}
    return pal.Paladin(**{**fixed, "model": ScriptedLlm(*steps), **options})


def reply(text="", *calls, reasoning="", usage=None, model="small", **more):
    calls = [each.model_copy(update={"id": f"call_{n}"}) for n, each in enumerate(calls)]
    message = pal.Message(role="assistant", content=text, calls=calls, reasoning=reasoning)
    return pal.Reply(message, usage or pal.Usage(10, 5), model, **more)
