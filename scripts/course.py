"""The lessons in notebooks/, their public address, and the solutions in their text.

`python -m scripts.course` writes the address into each lesson's first cells.
"""

from pathlib import Path

import nbformat
from markdown_it import MarkdownIt

# The repository on GitHub, as https://github.com/OWNER/NAME. It is typed here and nowhere else.
# Colab opens a notebook without its folder, so each lesson has to carry a copy.
ADDRESS = ""

COURSE = Path(__file__).parents[1] / "notebooks"
LESSONS = sorted(COURSE.glob("[0-9][0-9]_*.ipynb"))
_FETCH = """\
# On Colab, this cell fetches the course's data and records, and installs paladin_nb.
import os
from importlib.util import find_spec
from pathlib import Path

ADDRESS = "{address}"

if not Path("data/penguins.csv").exists():
    if not Path("course").exists():
        assert ADDRESS, "The course's files are missing. Set ADDRESS to its repository's URL."
        !git clone --quiet --depth 1 "{{ADDRESS}}" course
    os.chdir("course/notebooks")
if not find_spec("paladin_nb"):
    %pip install --quiet ..
"""
_OPEN_IN = "\n\nOpen this lesson in "


def addressed(path, address):
    """The lesson, with the links under its introduction and its first code cell written anew."""
    lesson = nbformat.read(path, as_version=4)
    introduction, fetch = lesson.cells[:2]
    fetch.source = _FETCH.format(address=address).strip()
    introduction.source = introduction.source.partition(_OPEN_IN)[0]
    if repository := address.removeprefix("https://github.com/"):
        file = f"{COURSE.name}/{path.name}"
        introduction.source += (
            f"{_OPEN_IN}[Colab](https://colab.research.google.com/github/{repository}/blob/main/{file})"
            f" or [Binder](https://mybinder.org/v2/gh/{repository}/HEAD?urlpath=lab/tree/{file})."
        )
    return lesson


def solutions(lesson):
    """Each exercise's solution, as the cells that a student pastes at the end of the lesson.

    A solution is the fenced code in a `<details>` block. Words after a fence's language are tags.
    """
    prose = "\n".join(cell.source for cell in lesson.cells if cell.cell_type == "markdown")
    return [
        [
            nbformat.v4.new_code_cell(fence.content.strip(), metadata={"tags": words[1:]})
            for fence in MarkdownIt().parse(block.partition("</details>")[0])
            if fence.type == "fence" and (words := fence.info.split())
        ]
        for block in prose.split("<details>")[1:]
    ]


if __name__ == "__main__":
    for path in LESSONS:
        nbformat.write(addressed(path, ADDRESS), path)
