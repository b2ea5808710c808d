import runpy
from pathlib import Path

import nbformat
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import scripted


def rate():
    return 3


@pytest.fixture
def result(namespace):
    steps = [
        call("python", code=code) for code in ("a = 2", "b = a + 1; c = 1 / 0", "oops", "c = a * b")
    ]
    answer = "It is 6.\rraise SystemExit\nimport os"
    return pal.run(
        scripted(*steps, call("rate"), answer, tools=["python", rate]), "coding: nope\nWhat is c?"
    )


def test_exported_code_gives_the_same_variables(result, namespace):
    source = pal.export(result, "run.py")
    exported = runpy.run_path("run.py")
    assert (
        {n: exported[n] for n in "abc"}
        == {n: namespace[n] for n in "abc"}
        == {"a": 2, "b": 3, "c": 6}
    )
    assert "os" not in exported
    assert "paladin" not in source
    assert "oops" not in source
    for comment in ("# What is c?", "# Answer: It is 6.", "# The tool rate was called"):
        assert comment in source


def test_a_notebook_is_valid_and_has_the_same_code(result):
    source = pal.export(result, "run.ipynb")
    notebook = nbformat.read("run.ipynb", as_version=4)
    nbformat.validate(notebook)
    assert "\n\n".join(cell.source for cell in notebook.cells) + "\n" == source


@pytest.mark.parametrize(
    ("name", "reason"),
    [("mine.py", "exists"), ("a.txt", "Name a"), ("no/a.py", "cannot be written")],
)
def test_a_bad_destination_is_refused_and_nothing_is_lost(result, name, reason):
    Path("mine.py").write_text("mine")
    with pytest.raises(pal.ConfigurationError, match=reason):
        pal.export(result, name)
    assert Path("mine.py").read_text() == "mine"


@pytest.mark.parametrize("name", ["run.py", "run.ipynb"])
def test_a_full_disk_leaves_nothing_in_the_way_of_the_next_try(result, name):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(pal.ConfigurationError, match="cannot be written"):
            pal.export(result, name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not Path(name).exists()
    pal.export(result, name)
    assert "c = a * b" in Path(name).read_text()
