import re

import pytest

from paladin_nb.notebook.commands import CELL, LINE
from tests.support.kernel import REPOSITORY

DOCS = REPOSITORY / "docs"


def forms(command):
    return [command, *(each for form in command.forms.values() for each in forms(form))]


def test_the_magic_reference_has_every_form_with_exactly_its_flags():
    rows = [
        row for row in (DOCS / "magics.md").read_text("utf-8").splitlines() if row[:4] == "| `%"
    ]
    documented = {
        re.match(r"\| `(%+paladin(?: [a-z]+)*)", row)[1]: set(re.findall(r"--[a-z][a-z-]+", row))
        for row in rows
    }
    assert documented == {
        form.usage: {option.name for option in form.options if option.is_flag}
        for form in forms(CELL) + forms(LINE)
    }


def test_the_examples_of_the_python_interface_run():
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text("utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"__name__": __name__})


@pytest.mark.parametrize(
    "page", [REPOSITORY / "README.md", *DOCS.glob("*.md")], ids=lambda page: page.name
)
def test_links_to_files_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
