"""A model's code in a real kernel does what the same code would in a cell."""

import json

import pytest
from IPython.core.inputtransformer2 import TransformerManager

from tests.notebook.shell import Parsed
from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import Kernel

PLOTLY = "application/vnd.plotly.v1+json"
SALES = "import pandas as pd\nsales = pd.DataFrame({'town': ['Ayr', 'Ely'], 'sold': [731, 52]})"
BAR = "import plotly.express as px\npx.bar(sales, x='town', y='sold')"
ALTAIR = "import altair as alt\nalt.Chart(sales).mark_bar().encode(x='town', y='sold')"
MARKDOWN = "from IPython.display import Markdown, clear_output, display\n"
ASK = "%%paladin\nGo."
RUN = "import paladin_nb as pal\npal.run(pal.Paladin(system_prompt='.', tools=['python']), 'Go');"


def coding(code):
    return Say(calls=[("python", {"code": code})]), "Done."


@pytest.fixture
def run(ready, server):
    """Has the agent run some code. Gives the cell, and what the model was told."""

    def run(code, cell=ASK, **options):
        server.add(*coding(code))
        cell = ready.run(cell, **options)
        assert cell.error is None, cell.error
        return cell, server.requests[-1]["messages"][-1]["content"]

    ready.run(SALES)
    return run


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("%time n = 6\nprint(n * 7)", "Wall time"),
        ("%%time\nn = 6\nprint(n * 7)", "Wall time"),
        ("!echo $((6 * 7))", "42"),
        pytest.param(
            "n = 6\nlines = !echo {n * 7}\nlines[0]",
            "42",
            marks=pytest.mark.skipif(
                "!" in TransformerManager().transform_cell("a = !b"),
                reason="IPython 7 cannot read this in any cell from Python 3.12 on",
            ),
        ),
        ("%%bash\necho $((6 * 7))", "42"),
        ("import asyncio\nawait asyncio.sleep(0, 6) * 7", "42"),
        ("```python\n!echo $((6 * 7))\n```", "42"),
        ("import os\nos.system('echo $((6 * 7))');", "42"),
        (
            "from threading import *\nt = Thread(None, print, args=[6 * 7])\nt.start(); t.join()",
            "42",
        ),
        ("import logging\nlogging.getLogger('a').error(6 * 7)", "42"),
    ],
)
def test_the_model_and_the_reader_get_its_output_once(run, code, told):
    cell, content = run(code)
    assert told in content
    assert "42" in content.split()
    assert cell.text.splitlines().count("42") == 1
    assert len(cell.outputs) == 1


def test_the_approval_shows_magics_as_written(run):
    cell, _ = run("%time n = 6\n!ls", "%%paladin --approve ask\nGo.", answers=["y"])
    shown = [o["data"].get("text/plain", "") for o in cell.shown_at_prompts[0] if "data" in o]
    assert any("%time n = 6\n!ls" in text for text in shown)
    assert "get_ipython" not in json.dumps(cell.shown_at_prompts)


@pytest.mark.parametrize("code", ["%time 1 / 0", "%%time\n1 / 0", "%no_such_magic"])
def test_an_error_in_a_magic_is_an_error_for_the_model(run, code):
    cell, told = run(code)
    assert "Error: " in told
    assert "✗ failed" in cell.text


def test_the_model_is_told_of_a_command_that_failed_silently(run):
    assert "exit status 3" in run("!exit 3")[1]
    assert "exit status" not in run("1")[1] + run("!true")[1]


def test_an_export_of_magics_and_charts_runs_and_shows_the_same(ready, server, run):
    codes = ["%%time\nn = 6", "%%bash\necho hi", f"{BAR}  # Last.", "m = n * 7"]
    server.add(*(coding(code)[0] for code in codes), "Done.")
    ready.run(ASK)
    [replacement] = ready.run("%paladin export").reply["payload"]
    ready.run("del n, m")
    cell = ready.run(replacement["text"])
    assert (cell.error, len(cell.data(PLOTLY)), ready.value("m")) == (None, 1, 42)
    assert replacement["text"].count("only in a notebook") == 2


def test_it_is_no_cell_of_the_user_s(run, ready):
    before = ready.value("len(In)")
    run("6 * 7")
    assert ready.value("len(In)") == before + 2
    assert 42 not in ready.value("[v for v in Out.values() if isinstance(v, int)]")


@pytest.mark.parametrize("cell", [ASK, RUN])
@pytest.mark.parametrize("code", [BAR, f"{BAR}.show()"])
def test_a_plotly_chart_is_shown_once_and_the_model_gets_its_numbers(run, code, cell):
    cell, told = run(code, cell)
    [chart] = cell.data(PLOTLY)
    assert chart["data"][0]["x"] == ["Ayr", "Ely"]
    assert '"y": [731, 52]' in told
    assert len(told) < 1000


@pytest.mark.parametrize(
    ("code", "kind", "shown", "text"),
    [
        (ALTAIR, "text/html", "vegaEmbed", '"sold": 731'),
        ("sales.style.highlight_max('sold')", "text/html", "yellow", "Ayr | 731"),
        (
            f"{MARKDOWN}display(Markdown('**Ayr** ' + 'leads'))",
            "text/markdown",
            "** leads",
            "leads",
        ),
        (f"{MARKDOWN}display(sales)", "text/html", "<td>731</td>", "Ayr   731"),
    ],
)
def test_a_rich_display_follows_the_card_and_the_model_gets_text(run, code, kind, shown, text):
    cell, told = run(code)
    card, output = cell.outputs
    assert shown in output["data"][kind]
    assert text in told
    assert "Output 1, below" in card["data"]["text/plain"]
    assert not any(each in card["data"]["text/plain"] for each in ("731", " object>", "Styler"))


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("from sklearn.linear_model import Ridge\nRidge(alpha=2)", "Ridge(alpha=2)"),
        ("import ipywidgets\nipywidgets.IntSlider(3)", "An interactive widget."),
        ("from IPython.display import Math\nMath('x^2')", "$\\displaystyle x^2$"),
    ],
)
def test_the_model_gets_the_most_telling_text_of_a_display(run, code, text):
    assert run(code)[1] == f"[Shown to the user. As text:]\n{text}"


def test_help_goes_to_the_model_and_opens_no_pager(run):
    cell, told = run("len?")
    assert "Docstring: Return the number of items" in told
    assert cell.reply["payload"] == []


def test_displays_and_figures_keep_their_order(run):
    code = "for town in sales.town:\n display(Markdown(town)); plt.title(town); plt.show()"
    cell, _ = run(f"{MARKDOWN}import matplotlib.pyplot as plt\n{code}")
    shown = [o["data"].get("text/markdown") or o["data"]["text/plain"] for o in cell.outputs[1:]]
    assert shown == ["Ayr", "<Figure 1>", "Ely", "<Figure 2>"]


def test_an_updated_or_cleared_display_ends_as_in_a_cell(run):
    code = (
        "display(Markdown('gone')); clear_output()\n"
        "display(Markdown('old'), display_id=True).update(Markdown('new'))"
    )
    cell, told = run(MARKDOWN + code)
    assert cell.data("text/markdown") == ["new"]
    assert "new" in told
    assert "IPython.core" not in told + cell.outputs[0]["data"]["text/plain"]


def test_what_is_printed_or_said_stays_text(ready, server):
    server.add(coding("print('<img src=x>')")[0], "<script>1</script>")
    tags = {tag for tag, _ in Parsed(ready.run(ASK).html).tags}
    assert not tags & {"img", "script"}


def test_a_key_in_a_display_is_hidden(run):
    cell, told = run(f"{MARKDOWN}display(Markdown('sk-' + 'a1B2' * 9))")
    assert cell.data("text/markdown") == ["[hidden]"]
    assert "a1B2a1B2" not in told


@pytest.mark.parametrize(
    ("before", "agg"),
    [
        ("", "import matplotlib; matplotlib.use('Agg')"),
        ("import matplotlib.pyplot as plt; plt.plot([1]);", "plt.switch_backend('Agg')"),
        ("%matplotlib inline", "%matplotlib agg"),
    ],
)
def test_code_that_chooses_agg_shows_its_figure_and_the_user_s_still_show(tmp_path, before, agg):
    plot = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show(); plt.close()"
    code = f"{agg}\ndef main(): {plot}\nmain()"
    with ChatServer(*coding(code)) as server, started(tmp_path, server) as kernel:
        kernel.run(before)
        assert len(kernel.run(ASK).data("image/png")) == 1
        assert len(kernel.run("import matplotlib.pyplot as p; p.plot([3]);").data("image/png")) == 1
        assert "inline" in kernel.value("p.get_backend()")


@pytest.mark.parametrize("cell", [ASK, RUN])
@pytest.mark.parametrize("prints", ["print(6 * 7_000)", "os.system('echo $((6 * 7000))')"])
def test_prints_show_while_the_code_runs(ready, server, prints, cell):
    server.add(coding(f"import os, time\n{prints}\ntime.sleep(100)")[0])

    def is_shown(cell):
        return any("42000" in json.dumps(message["content"]) for message in cell.messages)

    ended = ready.run(cell, answers=[], interrupt_when=is_shown, timeout=30)
    assert "42000" in ended.text


@pytest.mark.parametrize("cell", [ASK, RUN])
def test_the_reader_is_told_of_a_changed_frame(run, cell):
    cell, told = run("del sales['sold']", cell)
    change = "The code changed `sales` in place: it lost the column 'sold'."
    assert cell.text.count(change) == told.count(change) == 1


def test_given_variables_keep_magics_from_the_notebook_s(run):
    _, told = run("%time print(sales)", RUN.replace("'Go'", "'Go', variables={}"))
    assert "SyntaxError" in told


def started(folder, server, **more):
    env = {"PALADIN_APPROVE": "auto", "PALADIN_MODEL": "compatible:m", **more}
    kernel = Kernel(folder, {**env, "PALADIN_BASE_URL": server.url})
    kernel.run(f"%load_ext paladin_nb\n{SALES}")
    return kernel


def test_displays_replay_as_they_were_saved_and_miss_when_their_data_changes(tmp_path):
    codes = [f"{BAR}.show()", ALTAIR, "sales.style.highlight_max('sold')", "%time n = 6"]
    cells = [f"%%paladin\nTask {n}." for n in range(len(codes))]
    with ChatServer(*(step for code in codes for step in coding(code))) as server:
        with started(tmp_path, server) as kernel:
            live = [kernel.run(cell, cell_id=cell) for cell in cells]
        with started(tmp_path, server, PALADIN_REPLAY="strict") as kernel:
            replayed = [kernel.run(cell, cell_id=cell) for cell in cells]
            kernel.run("sales.loc[1, 'sold'] = 5000")
            changed = kernel.run(cells[0], cell_id=cells[0])
    assert [cell.error for cell in live + replayed] == [None] * 8
    assert [cell.data(PLOTLY) for cell in live] == [cell.data(PLOTLY) for cell in replayed]
    assert [cell.html for cell in live[1:3]] == [cell.html for cell in replayed[1:3]]
    assert changed.error.startswith("ReplayMiss")


# As google.colab registers it, for every string and frame.
COLAB_HINTS = """
from IPython.core.formatters import BaseFormatter
hints = BaseFormatter()
hints._return_type = dict
hints.for_type(str, lambda _: {"type": "string"})
hints.for_type(pd.DataFrame, lambda _: {"type": "dataframe", "summary": "Two towns."})
formatters = get_ipython().display_formatter.formatters
formatters["application/vnd.google.colaboratory.intrinsic+json"] = hints
"""


def test_what_colab_tells_its_page_about_a_value_is_not_taken_for_the_value(ready, run, server):
    def told():
        ready.run("'Ay' + 'r'")
        cell, content = run("display(sales, 'El' + 'y')\n'To' + 'wn'", "%%paladin --cells 1\nGo.")
        return server.requests[-1]["messages"][-3]["content"], content, len(cell.outputs)

    elsewhere = told()
    assert ready.run(COLAB_HINTS).error is None
    try:
        assert told() == elsewhere
    finally:
        ready.run("formatters.popitem();")
