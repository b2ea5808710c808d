import pytest
from playwright.sync_api import expect

from tests.support.chat_server import Say
from tests.support.lab import lab  # noqa: F401

pytestmark = pytest.mark.browser


def test_code_takes_the_place_of_its_magic_and_run_all_adds_no_cell(lab, server):  # noqa: F811
    server.add(
        Say(calls=[("python", {"code": "n = 6 * 7"})]),
        "It is 42.",
        "The key is `eur`, not `euro`.\n\n```python\nprint(prices['eur'])\n```",
    )
    cells = [
        f"%load_ext paladin_nb\n%paladin model compatible:m --base-url {server.url}\n"
        "%paladin approve auto\nprices = {'eur': 17}",
        "%%paladin\nMultiply",
        "%paladin export",
        "kept = 1\n%paladin export",
        "print(prices['euro'])",
        "# My note\n%paladin fix",
    ]
    notebook = lab.open(lab.write("fix/a.ipynb", cells))
    notebook.run(*range(6))
    expect(notebook.output(5)).to_contain_text("has not been run")
    saved = [cell.source for cell in notebook.save().cells]
    assert saved[2].startswith("# %paladin export\n\n# Question: Multiply\n\nn = 6 * 7")
    assert saved[5].startswith("# My note\n# %paladin fix\n# Cause: The key is `eur`")
    notebook.run(*range(6))
    expect(notebook.output(5)).to_have_text("17")
    assert [cell.source for cell in notebook.save().cells] == saved
    assert (len(saved), saved[3:5]) == (6, cells[3:5])
