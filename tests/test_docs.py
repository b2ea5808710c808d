import re
from pathlib import Path

import nbformat
import pytest

import paladin_nb as pal
from scripts.course import COURSE, LESSONS
from tests.support.chat_server import ChatServer
from tests.support.documents import reports
from tests.support.kernel import REPOSITORY, Kernel
from tests.support.manual import DOCS, PAGES, examples, magic_help

# What the examples take for granted.
SETUP = """
%load_ext paladin_nb
import pandas as pd
import paladin_nb as pal

penguins = pd.DataFrame({"bill_length_mm": [39.1], "body_mass_g": [3750]})
reviews = pd.DataFrame({"product": ["kettle"], "text": ["Boils fast."], "gold": ["positive"]})
for name in "billing tech drafter stats_check style_check editor writer critic".split():
    globals()[name] = pal.Paladin(name=name, system_prompt="Be brief.")

def lookup(city: str) -> str:
    return city
"""
MCP_CONFIG = '{"servers": {"files": {"command": "never-started"}}}'
ANSWER = '{"mood": "positive", "stars": 5}'
IN_PROCESS_CLUSTER = "Client(processes=False, n_workers=1, dashboard_address=None)"


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [REPOSITORY / "README.md", *PAGES], ids=name_of)
def test_the_examples_run_in_order_as_cells(page, tmp_path):
    reports()
    Path("sales.csv").write_text("region,revenue\nNorth,12\n")
    Path(".vscode").mkdir()
    Path(".vscode/mcp.json").write_text(MCP_CONFIG)
    with ChatServer(lambda body: ANSWER) as server:
        settings = {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}
        with Kernel(tmp_path, settings) as kernel:
            for code in [SETUP, *examples(page, "python", "ipython")]:
                cell = kernel.run(re.sub(r"\bClient\([^)]*\)", IN_PROCESS_CLUSTER, code))
                assert cell.error is None, code


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_page_leads_with_an_example_that_is_run(page):
    opening = page.read_text("utf-8").partition("\n## ")[0]
    assert any(code in opening for code in examples(page, "python", "ipython"))


def test_the_readme_quotes_the_quickstart_s_recorded_answer():
    readme = REPOSITORY / "README.md"
    [question] = examples(readme, "ipython")
    cells = nbformat.read(LESSONS[0], as_version=4).cells
    [output] = next(cell for cell in cells if cell.source == question.strip()).outputs
    quoted = " ".join(re.findall(r"^> (.+)", readme.read_text("utf-8"), re.MULTILINE))
    assert "SQL and pandas agree" in quoted
    assert quoted in " ".join(output.data["text/plain"].split())


def test_the_yaml_example_loads():
    [team] = examples(DOCS / "teams.md", "yaml")
    Path("team.yaml").write_text(team)
    Path("drafter.yaml").write_text("name: drafter\nsystem_prompt: Write a draft.")
    assert pal.load("team.yaml").members["editor"].model == "ollama:qwen3:4b"


def test_the_magic_reference_has_every_form_with_exactly_the_options_in_its_help():
    text = (DOCS / "magics.md").read_text("utf-8").replace(r"\|", "|")
    documented = {
        re.match(r"\| `(%+paladin(?: [a-z]+)*)", row)[1]: set(re.findall(r"`(--[^`]+)`", row))
        for row in text.splitlines()
        if row.startswith("| `%")
    }
    assert documented == {
        form: set(re.findall(r"^  (--\S+(?: \S+)?)", help, re.MULTILINE))
        for form, help in magic_help().items()
    }


def test_every_exported_name_is_in_the_manual():
    words = {word for page in PAGES for word in re.findall(r"\w+", page.read_text("utf-8"))}
    assert set(pal.__all__) - words == set()


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    "page", [*sorted(REPOSITORY.glob("*.md")), COURSE / "README.md", *PAGES, *LESSONS], ids=name_of
)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []
