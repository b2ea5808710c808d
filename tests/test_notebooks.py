"""The shipped notebooks replay as a stranger would run them: no key, no weights, no network."""

import shutil
import subprocess
import sys

import nbformat
import pytest

from tests.support.kernel import REPOSITORY, private_environment
from tests.support.lab import lab  # noqa: F401

NOTEBOOKS = sorted((REPOSITORY / "notebooks").glob("*.ipynb"))


def test_every_notebook_passes_strict_nbval(tmp_path):
    clone = shutil.copytree(REPOSITORY / "notebooks", tmp_path / "clone")
    settings = {
        "PALADIN_APPROVE": "auto",
        "PALADIN_REPLAY": "strict",
        "HF_HUB_OFFLINE": "1",
        "XDG_CACHE_HOME": tmp_path / "cache",
    }
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--nbval", *(path.name for path in NOTEBOOKS)],
        cwd=clone,
        env=private_environment(tmp_path, settings),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_says_which_model_it_was_recorded_from_and_hides_nothing_from_nbval(path):
    cells = nbformat.read(path, as_version=4).cells
    assert "recorded from SmolLM2" in cells[0].source
    assert "nbval_" not in str(cells).lower().replace("nbval-", "nbval_")


@pytest.mark.browser
def test_the_quickstart_replays_in_jupyterlab(lab):  # noqa: F811
    folder = shutil.copytree(REPOSITORY / "notebooks", lab.root / "course")
    (folder / ".env").write_text("PALADIN_REPLAY=strict")
    notebook = lab.open(folder / "01_quickstart.ipynb")
    notebook.command("notebook:clear-all-cell-outputs")
    notebook.run(1)
    notebook.start(3)
    notebook.answer("y")
    notebook.wait()
    assert "5076.02" in notebook.output(3).inner_text()
    assert notebook.output(3).locator("img").count() == 1
