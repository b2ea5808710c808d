"""The shipped notebooks replay as a stranger would run them: no key, no weights, no network."""

import functools
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter

from paladin_nb.adapters.records.notebooks import ids_in_cell
from scripts.course import ADDRESS, COURSE, LESSONS, addressed, solutions
from tests.notebook.shell import Parsed
from tests.support.kernel import REPOSITORY, Kernel, private_environment
from tests.support.lab import lab  # noqa: F401

# The code and the records of the course as it was released with version 1 records.
VERSION_1 = REPOSITORY / "tests/fixtures/course_v1"
REPLAYING = {"PALADIN_APPROVE": "auto", "PALADIN_REPLAY": "strict", "HF_HUB_OFFLINE": "1"}
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(lesson):
    return [cell for cell in lesson.cells if cell.cell_type == "code"]


def run(kernel, cells):
    """The ids of the records that were replayed."""
    used = set()
    for cell in cells:
        ran = kernel.run(cell.source, cell_id=cell.id)
        should_fail = "raises-exception" in cell.metadata.get("tags", ())
        assert bool(ran.error) == should_fail, f"{cell.source}\n{ran.error}"
        used.update(ids_in_cell({"outputs": ran.outputs}))
    return used


@functools.cache
def work_through(path):
    """Runs each cell twice, then all of them again, and then the solutions, in one kernel."""
    lesson = read(path)
    cells = [cell for cell in code_cells(lesson) for _ in range(2)] + code_cells(lesson)
    cells += [cell for solution in solutions(lesson) for cell in solution]
    with tempfile.TemporaryDirectory() as folder:
        clone = shutil.copytree(COURSE, Path(folder, "clone"))
        with Kernel(clone, REPLAYING) as kernel:
            return run(kernel, cells)


def source(path, kind):
    cells = read(path).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == kind)


def links(markdown):
    return re.findall(r"\]\((?!https:)([^)#]+)", markdown)


@pytest.mark.slow
def test_every_notebook_passes_strict_nbval(tmp_path):
    clone = shutil.copytree(COURSE, tmp_path / "clone")
    settings = {**REPLAYING, "XDG_CACHE_HOME": tmp_path / "cache"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--nbval", *(path.name for path in LESSONS)],
        cwd=clone,
        env=private_environment(tmp_path, settings),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


@each_lesson
def test_a_notebook_says_which_model_it_was_recorded_from_and_hides_nothing_from_nbval(path):
    cells = read(path).cells
    assert "recorded from SmolLM3-3B" in cells[0].source
    assert "nbval_" not in str(cells).lower().replace("nbval-", "nbval_")
    if "ScriptedLlm" in source(path, "code"):
        assert "scripted model" in cells[0].source


@each_lesson
def test_a_lesson_has_a_goal_an_exercise_a_credit_and_a_way_on(path):
    prose = source(path, "markdown")
    following = [*LESSONS, COURSE / "README.md"][LESSONS.index(path) + 1]
    assert "**Goal:**" in prose
    assert "## Your turn" in prose
    assert links(prose)[-2:] == ["data/README.md", following.name]
    assert all((COURSE / link).exists() for link in links(prose))


@each_lesson
def test_a_lesson_shows_no_path_of_the_machine_that_recorded_it(path):
    assert "site-packages" not in path.read_text("utf-8")


def test_every_lesson_is_listed_and_every_data_set_is_credited():
    listed = links((COURSE / "README.md").read_text(encoding="utf-8"))
    assert [link for link in listed if link.endswith(".ipynb")] == [each.name for each in LESSONS]
    credits = (COURSE / "data/README.md").read_text(encoding="utf-8")
    assert all(f"`{each.name}`" in credits for each in COURSE.glob("data/*.csv"))


@each_lesson
def test_each_exercise_has_a_solution_with_code(path):
    exercises = re.findall(r"^\*\*\d\.", source(path, "markdown"), re.MULTILINE)
    assert exercises
    assert [bool(cells) for cells in solutions(read(path))] == [True] * len(exercises)


@pytest.mark.slow
@each_lesson
def test_each_cell_can_run_twice_and_the_solutions_then_work(path):
    saved = {id for cell in read(path).cells for id in ids_in_cell(cell)}
    assert work_through(path) >= saved != set()


@pytest.mark.slow
def test_no_record_is_shipped_that_no_lesson_or_solution_uses():
    records = COURSE / "paladin_records"
    shipped = {file.relative_to(records).as_posix() for file in records.glob("*/*")}
    assert shipped == set().union(*map(work_through, LESSONS))


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.ipynb")), ids=lambda path: path.stem)
def test_the_first_released_course_replays_from_its_own_records(path, tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "clone")
    shutil.copytree(COURSE / "data", folder / "data")
    with Kernel(folder, REPLAYING) as kernel:
        assert run(kernel, code_cells(read(path)))


@each_lesson
def test_a_lesson_carries_the_course_s_one_address(path):
    assert read(path) == addressed(path, ADDRESS)


def test_an_address_gives_a_lesson_its_links_and_can_be_changed(tmp_path):
    path = tmp_path / LESSONS[0].name
    nbformat.write(addressed(LESSONS[0], "https://github.com/first/name"), path)
    text = str(addressed(path, "https://github.com/owner/name"))
    assert f"google.com/github/owner/name/blob/main/notebooks/{path.name})" in text
    assert f"gh/owner/name/HEAD?urlpath=lab/tree/notebooks/{path.name})" in text
    assert "first/name" not in text
    assert addressed(path, ADDRESS) == read(LESSONS[0])


def test_a_lesson_with_no_folder_and_no_address_says_what_it_needs(tmp_path):
    with Kernel(tmp_path) as kernel:
        cell = kernel.run(code_cells(addressed(LESSONS[0], ""))[0].source)
    assert "Set ADDRESS to its repository's URL" in cell.error


@pytest.mark.browser
def test_the_quickstart_replays_in_jupyterlab(lab):  # noqa: F811
    folder = shutil.copytree(COURSE, lab.root / "course")
    (folder / ".env").write_text("PALADIN_REPLAY=strict")
    notebook = lab.open(folder / "01_quickstart.ipynb")
    notebook.command("notebook:clear-all-cell-outputs")
    notebook.run(1, 2)
    notebook.start(4)
    notebook.answer("y")
    notebook.wait()
    assert "SQL and pandas agree" in notebook.output(4).inner_text()


@pytest.mark.browser
def test_code_keeps_its_columns_in_a_page_from_nbconvert(lab):  # noqa: F811
    html, _ = HTMLExporter().from_filename(str(LESSONS[0]))
    page = lab.browser.new_page()
    page.route("**", lambda route: route.abort())
    page.set_content(html)
    font = page.locator(".paladin pre").first.evaluate("pre => getComputedStyle(pre).fontFamily")
    assert font.endswith("monospace")


@each_lesson
def test_an_export_that_sanitizes_prints_none_of_our_markup(path):
    notebook = read(path)
    for cell in notebook.cells:
        # A frame's own table is pandas' markup.
        outputs = (each for each in cell.get("outputs", ()) if "dataframe" not in str(each))
        cell.update(source="", **({"outputs": [*outputs]} if "outputs" in cell else {}))
    plain, sanitized = (
        Parsed(HTMLExporter(sanitize_html=each).from_notebook_node(notebook)[0]).text
        for each in (False, True)
    )
    assert re.findall(r"</\w+>", sanitized) == re.findall(r"</\w+>", plain)
