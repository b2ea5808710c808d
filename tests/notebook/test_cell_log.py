import json
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from tests.notebook.shell import analyst
from tests.support.kernel import Kernel, private_environment


@pytest.fixture
def ask(ready, server):
    """Runs a task, and gives what the model was sent and the result's doubts."""

    def run(task, options="", **more):
        server.add("Done.")
        cell = ready.run(f"%%paladin --into r {options}\n{task}", **more)
        assert cell.error is None, cell.error
        return server.requests[-1]["messages"][-1]["content"], ready.value("r.doubts")

    return run


def settings(server):
    return {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}


def test_the_last_cells_are_sent_in_order_with_all_that_they_showed(ready, ask):
    ready.run("too_early = 1")
    ready.run(
        "from IPython.display import HTML, clear_output\nprint(1000 + 1); clear_output()\n"
        "print(1000 + 2); display(HTML(f'<b>{1000 + 3}</b>'))\n!echo $((1000 + 4))\n1000 + 5"
    )
    ready.run("display(2000 + 1, display_id=True).update(1000 + 6)\nprint('10' + '07', end='')")
    ready.run("import warnings; warnings.warn(str(1000 + 8))\nraise OSError(1000 + 9)")
    ready.run("%paladin usage")
    sent, doubts = ask("Why?", "--cells 3")
    places = [sent.index(str(number)) for number in (1002, 1003, 1004, 1005, 1007, 1008, 1009)]
    assert places == sorted(places)
    assert "1006" in sent
    assert [text for text in ("too_early", "1001", "2001", "ipykernel") if text in sent] == []
    assert (sent.endswith("\n\nWhy?"), doubts) == (True, [])


@pytest.mark.parametrize("cell_id", [None, "asking"])
def test_a_cell_that_is_run_again_does_not_see_itself(ready, server, cell_id):
    server.add("Done.", "Done.")
    ready.run("%%paladin define lone --memory off\nBe brief.")
    ready.run("print('seen')")
    for _ in range(2):
        ready.run("%%paladin lone --cells 1\nWhy?", cell_id=cell_id)
    assert server.requests[0] == server.requests[1]


def test_a_cell_counts_once_and_a_deleted_one_not_at_all(ready, ask):
    for code, id in (("kept = 1", "a"), ("old = 1", "b"), ("new = 1", "b"), ("gone = 1", "c")):
        ready.run(code, cell_id=id)
    sent, _ = ask("Why?", "--cells 2", cell_id="d", deleted_cells=["c"])
    assert [name for name in ("kept", "old", "new", "gone") if f"{name} = " in sent] == [
        "kept",
        "new",
    ]


def test_a_long_output_keeps_its_true_end_and_is_a_doubt(ready, ask):
    ready.run("print('short' * 2)")
    ready.run("print('line\\n' * 400_000 + 'total', 6 * 7)")
    sent, [doubt] = ask("Why?", "--cells 2")
    assert ("shortshort" in sent, "total 42" in sent, len(sent) < 12_500) == (True, True, True)
    assert "was cut to its start and its end" in doubt


def test_a_figure_that_is_not_sent_is_a_doubt(ready, ask):
    ready.run("%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    assert ask("What is in it?", "--cells 1")[1] == [
        "The model did not see the figures of the earlier cells."
    ]


def test_schema_leaves_outputs_and_values_out(ready, ask, server):
    ready.run("%paladin share schema\nimport pandas as pd\nname = 'Zel' + 'da'")
    ready.run("print(name); int(name)")
    ready.run("pd.DataFrame({'who': [name]})")
    sent, [doubt] = ask("Explain {Out[-1]}", "--cells 2")
    assert "Zelda" not in json.dumps(server.requests)
    assert ("int(name)" in sent, "ValueError" in sent, "'who' (text)" in sent) == (True,) * 3
    assert "did not see the value of {Out[-1]}" in doubt


def test_a_secret_in_a_cell_or_its_output_is_masked(ready, ask, server):
    key = "sk-proj-" + "a1B2c3D4" * 5
    ready.run(f"print('{key}')\n'{key}'")
    assert "[hidden]" in ask("{In[-1]} {Out[-1]}", "--cells 1")[0]
    assert key not in json.dumps(server.requests)


def test_in_and_out_give_a_cell_s_source_as_typed_and_its_value(ready, ask):
    n = ready.run("%time x = 6\nx * 7").reply["execution_count"]
    ready.run("'{x}'")
    sent, _ = ask(f"{{In[{n}]}}|{{Out[{n}]}}|{{Out[-2]}}|{{Out[-1]}}|{{{{In[1]}}}}|`{{In[1]}}`")
    assert sent == "%time x = 6\nx * 7|42|42|{x}|{In[1]}|`{In[1]}`"


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("%%paladin\n{In[9999]}", "{In[9999]} names no cell"),
        ("%%paladin\n{In[0]}", "names no cell"),
        ("%%paladin\n{In[-999]}", "too far back"),
        ("%%paladin\n{Out[-1]}", "{Out[-1]} has no value"),
        ("%%paladin --cells 0\nWhy?", "from 1 to 50"),
        ("%%paladin --cells many\nWhy?", "from 1 to 50"),
        ("%%paladin --cells 1\n", "blank"),
    ],
)
def test_what_names_no_cell_is_refused_in_one_line(ready, cell, reason):
    ready.run("x = 1")
    [line] = ready.run(cell).outputs[-1]["traceback"]
    assert reason in line


def test_cells_from_before_the_extension_are_sent_without_outputs(tmp_path, server):
    server.add("Done.")
    with Kernel(tmp_path, settings(server)) as kernel:
        for code in ("print(6 * 7)", "%load_ext paladin_nb"):
            kernel.run(code)
        assert "before paladin_nb was loaded" in kernel.run("%%paladin --cells 5\nWhy?").text
    assert "print(6 * 7)" in server.requests[0]["messages"][-1]["content"]


def test_a_kernel_with_other_counts_replays_until_an_output_changes(tmp_path, server):
    server.add("First.", "Inner.", "Second.")

    def run(mode, padding, data, **front_end):
        (tmp_path / "data.txt").write_text(data)
        with Kernel(tmp_path, settings(server) | {"PALADIN_REPLAY": mode}) as kernel:
            for code in ["%load_ext paladin_nb", *padding, "%%paladin\nHello"]:
                kernel.run(code, **front_end)
            kernel.run("import paladin_nb as pal\npal.run(pal.ANALYST, 'Hi')", **front_end)
            code = "%time print(open('data.txt').read(), object())\n6 * 7"
            n = kernel.run(code).reply["execution_count"]
            return kernel.run(f"%%paladin --cells 3\n{{In[{n}]}} gave {{Out[{n}]}}")

    assert "Second." in run("auto", [], "a", answers=[]).text
    assert "First." in server.requests[-1]["messages"][-1]["content"]
    assert "Second." in run("strict", ["1", "2"], "a").text
    assert "ReplayMiss" in run("strict", [], "b").error


@pytest.mark.slow
def test_a_notebook_that_refers_to_its_cells_passes_nbval(tmp_path, server):
    server.add("Done.", "```python\nprint(42)\n```")
    sources = [
        "x = 6",
        "%load_ext paladin_nb",
        "print(x)\nx * 7",
        "%%paladin --cells 2\n{In[3]} {Out[3]} {Out[-1]}",
        "%%paladin --code\nPrint it.",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    env = private_environment(tmp_path / "home", settings(server))
    NotebookClient(notebook, kernel_name="python3").execute(cwd=str(tmp_path), env=env)
    assert "print(42)" in notebook.cells[-1].outputs[0].data["text/plain"]
    nbformat.write(notebook, tmp_path / "a.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "a.ipynb"]
    strict = env | {"PALADIN_REPLAY": "strict"}
    done = subprocess.run(command, cwd=tmp_path, env=strict, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_terminal_s_prompts_and_tracebacks_are_not_taken_for_output(shell):
    shell.as_terminal()
    shell.run("6 * 7")
    shell.run("1 / 0")
    shell.run("%%paladin a --cells 2\nWhy?", a=(agent := analyst("Done.")))
    sent = agent.model.requests[0].turn[0].content
    assert (sent.count("42"), sent.count("ZeroDivisionError"), "Out[" in sent) == (1, 1, False)
