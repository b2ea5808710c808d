"""The shipped notebooks replay as a stranger would run them: no key, no weights, no network."""

import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbconvert import HTMLExporter

from tests.notebook.shell import Parsed
from tests.support.kernel import REPOSITORY, Kernel, private_environment
from tests.support.lab import lab  # noqa: F401

COURSE = REPOSITORY / "notebooks"
NOTEBOOKS = sorted(COURSE.glob("*.ipynb"))
each_lesson = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def source(path, kind):
    cells = nbformat.read(path, as_version=4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == kind)


def links(markdown):
    return re.findall(r"\]\((?!https:)([^)#]+)", markdown)


@pytest.mark.slow
def test_every_notebook_passes_strict_nbval(tmp_path):
    clone = shutil.copytree(COURSE, tmp_path / "clone")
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


@each_lesson
def test_a_notebook_says_which_model_it_was_recorded_from_and_hides_nothing_from_nbval(path):
    cells = nbformat.read(path, as_version=4).cells
    assert "recorded from SmolLM2" in cells[0].source
    assert "nbval_" not in str(cells).lower().replace("nbval-", "nbval_")
    if "ScriptedLlm" in source(path, "code"):
        assert "scripted model" in cells[0].source


@each_lesson
def test_a_lesson_has_a_goal_an_exercise_a_credit_and_a_way_on(path):
    prose = source(path, "markdown")
    following = [*NOTEBOOKS, COURSE / "README.md"][NOTEBOOKS.index(path) + 1]
    assert "**Goal:**" in prose
    assert "## Your turn" in prose
    assert links(prose)[-2:] == ["data/README.md", following.name]
    assert all((COURSE / link).exists() for link in links(prose))


def test_every_lesson_is_listed_and_every_data_set_is_credited():
    listed = links((COURSE / "README.md").read_text(encoding="utf-8"))
    assert [link for link in listed if link.endswith(".ipynb")] == [each.name for each in NOTEBOOKS]
    credits = (COURSE / "data/README.md").read_text(encoding="utf-8")
    assert all(f"`{each.name}`" in credits for each in COURSE.glob("data/*.csv"))


def test_no_record_is_shipped_that_no_lesson_uses(tmp_path):
    with Kernel(shutil.copytree(COURSE, tmp_path / "clone")) as kernel:
        cell = kernel.run("%load_ext paladin_nb\n%paladin replay prune")
    assert cell.text == "Every record is in use."


@pytest.mark.browser
def test_the_quickstart_replays_in_jupyterlab(lab):  # noqa: F811
    folder = shutil.copytree(COURSE, lab.root / "course")
    (folder / ".env").write_text("PALADIN_REPLAY=strict")
    notebook = lab.open(folder / "01_quickstart.ipynb")
    notebook.command("notebook:clear-all-cell-outputs")
    notebook.run(1)
    notebook.start(3)
    notebook.answer("y")
    notebook.wait()
    assert "5076.02" in notebook.output(3).inner_text()
    assert notebook.output(3).locator("img").count() == 1


@pytest.mark.browser
def test_code_keeps_its_columns_in_a_page_from_nbconvert(lab):  # noqa: F811
    html, _ = HTMLExporter().from_filename(str(NOTEBOOKS[0]))
    page = lab.browser.new_page()
    page.route("**", lambda route: route.abort())
    page.set_content(html)
    font = page.locator(".paladin pre").first.evaluate("pre => getComputedStyle(pre).fontFamily")
    assert font.endswith("monospace")


@each_lesson
def test_an_export_that_sanitizes_prints_none_of_our_markup(path):
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        # A frame's own table is pandas' markup.
        outputs = (each for each in cell.get("outputs", ()) if "dataframe" not in str(each))
        cell.update(source="", **({"outputs": [*outputs]} if "outputs" in cell else {}))
    plain, sanitized = (
        Parsed(HTMLExporter(sanitize_html=each).from_notebook_node(notebook)[0]).text
        for each in (False, True)
    )
    assert re.findall(r"</\w+>", sanitized) == re.findall(r"</\w+>", plain)
