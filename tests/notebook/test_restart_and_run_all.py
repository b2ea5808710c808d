"""A notebook is approved by hand and saved in JupyterLab, and then run again by someone else."""

import shutil
import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import Kernel, private_environment
from tests.support.lab import lab  # noqa: F401
from tests.support.manual import DOCS, examples

pytestmark = pytest.mark.browser

CSV = "eur\n1\n2\n3\n4\n"
CELLS = [
    "%load_ext paladin_nb\nimport pandas as pd\nsales = pd.read_csv('sales.csv')",
    "%%paladin\nTotal of `sales`? Plot it.",
    "%%paladin\nDouble it.",
    "import sys\nassert 'total' in globals()",
]
_recorded = {}


@pytest.fixture
def clone(request, tmp_path, tmp_path_factory):
    """A copy of the notebook, its data and its records. The model's server is gone."""
    if not _recorded:
        folder = record(request.getfixturevalue("lab"))
        _recorded["folder"] = shutil.copytree(folder, tmp_path_factory.mktemp("saved") / "repo")
    return shutil.copytree(
        _recorded["folder"], tmp_path / "clone", ignore=shutil.ignore_patterns(".*")
    )


def record(jupyter):
    code = Say(calls=[("python", {"code": "sales.plot()\ntotal = sales.eur.sum()"})])
    with ChatServer(code, "The total is 10.", "Maybe.", "That makes 20.") as server:
        path = jupyter.write("rerun/a.ipynb", CELLS)
        path.with_name("sales.csv").write_text(CSV)
        path.with_name(".env").write_text(
            f"PALADIN_MODEL=compatible:m\nPALADIN_BASE_URL={server.url}"
        )
        notebook = jupyter.open(path)
        notebook.run(0)
        notebook.start(1)
        notebook.answer("y")
        notebook.wait()
        notebook.page.evaluate(
            "jupyterapp.shell.currentWidget.model.cells.get(2).sharedModel.setSource('%%paladin\\nHm?')"
        )
        notebook.run(2)
        notebook.page.evaluate(
            "text => jupyterapp.shell.currentWidget.model.cells.get(2).sharedModel.setSource(text)",
            CELLS[2],
        )
        notebook.run(2, 3)
        expect(notebook.output(2)).to_contain_text("recorded")
        notebook.save()
    return path.parent


def environment(folder):
    """No key and no weights, and any attempt to fetch some fails."""
    return {
        "PALADIN_APPROVE": "auto",
        "PALADIN_REPLAY": "strict",
        "HF_HUB_OFFLINE": "1",
        "XDG_CACHE_HOME": folder / ".cache",
    }


def python(folder, *arguments):
    env = private_environment(folder / ".home", environment(folder))
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_it_passes_nbval(clone):
    done = python(clone, "pytest", "--nbval", "a.ipynb")
    assert "4 passed" in done.stdout, done.stdout


def test_a_changed_answer_fails_nbval(clone):
    path = clone / "a.ipynb"
    path.write_text(path.read_text().replace("That makes 20.", "That makes 21."))
    assert "1 failed, 3 passed" in python(clone, "pytest", "--nbval", "a.ipynb").stdout


def test_a_changed_value_fails_nbval_and_shows_the_result_that_differs(clone):
    (clone / "sales.csv").write_text(CSV.replace("4", "40"))
    done = python(clone, "pytest", "--nbval", "a.ipynb")
    assert done.returncode == 1
    assert "+returned: 46" in done.stdout


def test_a_python_call_approved_by_hand_passes_nbval_as_the_manual_sets_it_up(lab):  # noqa: F811
    cell = (
        "%load_ext paladin_nb\nimport paladin_nb as pal\n"
        "from paladin_nb.testing import ScriptedLlm, call\nprint('before')\n"
        "model = ScriptedLlm(call('python', code='print(6 * 7)'), 'Done.')\n"
        "print(pal.run(pal.ANALYST.replace(model=model), 'Go.').output)"
    )
    path = lab.write("by_hand/a.ipynb", [cell])
    notebook = lab.open(path)
    notebook.start(0)
    notebook.answer("y")
    notebook.wait()
    expect(notebook.output(0)).to_contain_text("Done.")
    assert "stdin" in [output.get("name") for output in notebook.save().cells[0].outputs]
    [conftest] = examples(DOCS / "records.md", "python")
    path.with_name("conftest.py").write_text(conftest)
    done = python(path.parent, "pytest", "--nbval", "a.ipynb")
    assert "1 passed" in done.stdout, done.stdout


@pytest.mark.parametrize(
    "command",
    [
        ["nbconvert", "--execute", "--to", "notebook", "--output", "out.ipynb", "a.ipynb"],
        ["papermill", "a.ipynb", "out.ipynb"],
    ],
    ids=lambda command: command[0],
)
def test_other_runners_give_the_saved_outputs(clone, command):
    done = python(clone, *command)
    assert done.returncode == 0, done.stderr

    def shown(name):
        cells = nbformat.read(clone / name, as_version=4).cells
        outputs = [output.data for cell in cells for output in cell.outputs if output.get("data")]
        return [(data.get("text/html"), "image/png" in data) for data in outputs]

    assert shown("out.ipynb") == shown("a.ipynb")
    assert [has_figure for _, has_figure in shown("out.ipynb")] == [False, True, False]


def test_a_full_replay_imports_no_sdk_and_opens_no_connection(clone):
    watch = "import sys; seen = []\n"
    watch += "sys.addaudithook(lambda event, _: event == 'socket.connect' and seen.append(1))"
    with Kernel(clone, environment(clone)) as kernel:
        assert [kernel.run(cell).error for cell in [watch, *CELLS]] == [None] * 5
        assert kernel.value("len(seen)") == 0
        loaded = set(kernel.value("[*sys.modules]"))
    assert not loaded & {"openai", "anthropic", "xllamacpp", "huggingface_hub", "mcp"}


def test_the_records_take_the_place_of_their_magic_and_the_file_replays_alone(lab, tmp_path):  # noqa: F811
    with ChatServer("The total is 10.") as server:
        cells = ["%load_ext paladin_nb", "%paladin records embed", "%%paladin\nWhat is 4 + 6?"]
        path = lab.write("embedded/a.ipynb", cells)
        path.with_name(".env").write_text(
            f"PALADIN_MODEL=compatible:m\nPALADIN_BASE_URL={server.url}"
        )
        notebook = lab.open(path)
        for number in (0, 2, 1):
            notebook.run(number)
        expect(notebook.output(1)).to_contain_text("1 record file for this cell")
        assert notebook.save().cells[1].source.startswith("%%paladin --records\n")
    (alone := tmp_path / "alone").mkdir()
    shutil.copy(path, alone)
    done = python(alone, "pytest", "--nbval", "a.ipynb")
    assert "3 passed" in done.stdout, done.stdout
