"""JupyterLab on loopback, driven in Chromium.

Import the `lab` fixture into a test module or conftest, and mark the tests `browser`:

    notebook = lab.open(lab.write("demo/a.ipynb", ["1 + 1"]))
    notebook.run(0)
"""

import atexit
import functools
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import programs
from tests.support.kernel import private_environment

PATIENCE_MS = 90_000
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
    "docmanager-extension/plugin": {"autosave": False},
}
_PANEL = "window.jupyterapp.shell.currentWidget"


class Notebook:
    """A notebook that is open in a page. `requests` holds every address the page asked for."""

    def __init__(self, lab, path, page):
        self.path, self.page, self.requests, self._lab = path, page, [], lab
        page.on("request", lambda request: self.requests.append(request.url))

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def command(self, name, **arguments):
        """Runs a JupyterLab command, and waits for it."""
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def start(self, index):
        """Starts a cell, and does not wait for it."""
        self.page.evaluate(
            f"""index => {{
                {_PANEL}.content.activeCellIndex = index;
                window.cellEnded = false;
                const end = () => {{ window.cellEnded = true }};
                jupyterapp.commands.execute("notebook:run-cell").then(end, end);
            }}""",
            index,
        )

    def wait(self):
        """Waits for the cell that was started last."""
        self.page.wait_for_function("window.cellEnded")

    def run(self, *indexes):
        for index in indexes:
            self.start(index)
            self.wait()

    def restart(self):
        self.page.evaluate(f"async () => {{ await {_PANEL}.sessionContext.restartKernel() }}")

    def answer(self, text):
        """Types into the prompt of `input()` once it is there."""
        box = self.page.locator("input.jp-Stdin-input").element_handle()
        box.fill(text)
        box.press("Enter")
        box.wait_for_element_state("hidden")

    def save(self):
        """Saves, and returns the notebook as it is on disk."""
        self.page.evaluate(f"async () => {{ await {_PANEL}.context.save() }}")
        return nbformat.read(self.path, as_version=4)

    def screenshot(self, path, cell=None):
        (self.page if cell is None else self.cell(cell)).screenshot(path=path)

    def close(self):
        """Closes the page and ends its kernel."""
        if not self.page.is_closed():
            self.page.evaluate(
                "async () => { await jupyterapp.serviceManager.sessions.shutdownAll() }"
            )
            self.page.close()

    def reopen(self, trusted=True):
        """Closes this, and opens the saved file with no kernel; untrusted, as a stranger's."""
        self.close()
        path = self.path
        if not trusted:
            # Trust is a signature of the content, so any change made outside Jupyter voids it.
            notebook = nbformat.read(path, as_version=4)
            notebook.metadata["title"] = secrets.token_hex(4)
            path = path.with_stem(f"{path.stem}-untrusted")
            nbformat.write(notebook, path)
        return self._lab.open(path, kernel=False)


class Lab:
    """One server, with `root` as its top folder, and one browser."""

    def __init__(self, chromium):
        self.chromium = chromium
        self.home = Path(tempfile.mkdtemp(prefix="paladin-lab-"))
        self.root = self.home / "notebooks"
        self.root.mkdir()
        self.browser = None
        self._opened = []
        self._token = secrets.token_hex(16)
        self._server = self._start_server()
        atexit.register(self.close)
        self.url = self._wait_for_server()

    def write(self, name, cells):
        """Makes a notebook of code cells under `root`, and returns its path."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [nbformat.v4.new_code_cell(source) for source in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), path)
        return path

    def open(self, path, kernel=True, widgets=True):
        """Opens a notebook under `root`, and waits for its kernel if it is to have one."""
        page = self.browser.new_page(viewport={"width": 1100, "height": 1400})
        page.set_default_timeout(PATIENCE_MS)
        if not widgets:
            page.route("**/extensions/@jupyter-widgets/**", lambda route: route.abort())
        notebook = Notebook(self, path, page)
        self._opened.append(notebook)
        page.goto(f"{self.url}lab/workspaces/{secrets.token_hex(4)}?token={self._token}")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft() }")
        notebook.command(
            "docmanager:open",
            path=path.relative_to(self.root).as_posix(),
            kernelPreference={"shouldStart": kernel, "canStart": kernel},
        )
        notebook.cell(0).wait_for()
        page.locator("#jupyterlab-splash").wait_for(state="detached")
        if kernel:
            page.wait_for_function(f"{_PANEL}.sessionContext.session?.kernel?.status == 'idle'")
        return notebook

    def close_notebooks(self):
        while self._opened:
            self._opened.pop().close()

    def close(self):
        self._server.terminate()
        try:
            self._server.wait(20)
        except subprocess.TimeoutExpired:
            self._server.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def _start_server(self):
        for plugin, settings in _SETTINGS.items():
            path = self.home / f"config/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(settings))
        options = [
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            "--port=0",
            "--expose-app-in-browser",
            f"--ServerApp.root_dir={self.root}",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
            "--LanguageServerManager.autodetect=False",
        ]
        with (self.home / "server.log").open("w") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options],
                env=private_environment(self.home, {"JUPYTER_TOKEN": self._token}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _wait_for_server(self):
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while self._server.poll() is None and time.monotonic() < deadline:
            # The server opens this file before it writes it, so it may be seen empty.
            for info in self.home.glob("runtime/jpserver-*.json"):
                if (text := info.read_text()).endswith("}"):
                    return json.loads(text)["url"]
            time.sleep(0.1)
        raise RuntimeError(f"JupyterLab did not start:\n{(self.home / 'server.log').read_text()}")


@functools.cache
def _shared_lab():
    names = ("chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    return Lab(found or programs.missing("Chromium is not installed"))


@pytest.fixture
def lab():
    """The session's one server, with a browser. Notebooks opened by a test are closed after it."""
    shared = _shared_lab()
    expect.set_options(timeout=PATIENCE_MS)
    # Playwright keeps an event loop running on this thread, which would break later async tests.
    with sync_playwright() as playwright:
        shared.browser = playwright.chromium.launch(executable_path=shared.chromium)
        try:
            yield shared
        finally:
            shared.close_notebooks()
            shared.browser.close()
