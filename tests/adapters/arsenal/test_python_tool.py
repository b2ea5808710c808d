import asyncio

import pandas as pd
import polars as pl
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import results_seen, run_code, scripted
from tests.support.records import model, restart


@pytest.fixture(autouse=True)
def birds(namespace):
    namespace["birds"] = pd.DataFrame({"kind": ["a", "b"], "mass_g": [1.0, 4.0]})


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("print('mean:')\nbirds.mass_g.mean()", "mean:\n2.5"),
        ("result = birds.mass_g.max()", "4.0"),
        ("{'n': birds.mass_g.count()}", "{'n': 2}"),
        ("from __future__ import annotations\ndef f(x: Later): pass\n1", "1"),
        ("import math", "Done. There was no output."),
        ("def f(): return birds.shape\nf()", "(2, 2)"),
        ("import warnings; warnings.warn('careful')", "UserWarning: careful"),
    ],
)
def test_it_returns_prints_and_the_last_value(code, text):
    assert run_code(code) == text


def test_it_binds_in_the_namespace_and_says_when_it_replaces_the_user_s_variable(namespace):
    assert "replaced" not in run_code("total = 1") + run_code("total = 2")
    assert namespace["total"] == 2
    assert "replaced the user's variable `birds`" in run_code("birds = birds.head(1)")
    namespace["theirs"] = 1
    assert "deleted the user's variable `theirs`" in run_code("del theirs")


def test_a_syntax_error_anywhere_runs_nothing(namespace):
    assert "SyntaxError" in run_code("ran = True\nreturn 1")
    assert "ran" not in namespace


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("birds['mass']", "`birds` has a column 'mass_g'"),
        ("birds.groupby('kind')['Mass_G'].mean()", "`birds` has a column 'mass_g'"),
        ("birds['zzz']", "are ['kind', 'mass_g']"),
        ("fast['mass']", "`fast` has a column 'mass_g'"),
        ("bird.shape", "there is a variable `birds`"),
        ("df.shape", "there is a variable `birds`"),
        ("open('data.csv')", "already loaded as `birds`, `fast`"),
        ("a = 1\nb = a / 0", "line 2: b = a / 0"),
    ],
)
def test_an_error_comes_with_a_hint(code, hint, namespace):
    namespace["fast"] = pl.DataFrame({"mass_g": [1]})
    assert hint in run_code(code)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("exit()", "SystemExit"),
        ("import sys; sys.exit(3)", "SystemExit: 3"),
        ("input('?')", "input() cannot"),
    ],
)
def test_exit_and_input_are_errors_for_the_model(code, error):
    assert error in run_code(code)


def test_a_figure_is_captured_once_and_closed_and_the_user_s_is_left_alone():
    import matplotlib.pyplot as plt

    theirs = plt.figure()
    agent = scripted(call("python", code="birds.plot()"), "ok", tools=["python"])
    pal.run(agent, "Go")
    [message] = results_seen(agent)
    assert (len(message.images), message.content) == (1, "[A figure was shown to the user.]")
    assert plt.get_fignums() == [theirs.number]
    plt.close(theirs)


def test_endless_printing_is_bounded():
    assert "2,000,002 more characters were printed" in run_code("print('x' * 3_000_001)")


def test_a_cut_keeps_the_true_end_and_is_a_doubt():
    code = "for n in range(200_000): print('line', n)\nprint('total', 42)"
    agent = scripted(call("python", code=code), "ok", tools=["python"])
    result = pal.run(agent, "Go")
    [message] = results_seen(agent)
    assert message.content.startswith("line 0\n")
    assert "line 199999\ntotal 42\n" in message.content
    assert len(message.content) <= 20_000
    assert ["too long" in doubt for doubt in result.doubts] == [True]


@pytest.mark.parametrize(
    "code",
    [
        "```python\nn = 6\nn * 7\n```",
        "\n```py\nn = 6\nn * 7\n```\n",
        "```\nn = 6\nn * 7```",
        "~~~python\r\nn = 6\r\nn * 7\r\n~~~",
        "```python\nn = 6\nn * 7",
        "  ```python\n  n = 6\n  n * 7\n  ```",
        "    n = 6\n    n * 7",
        "```python\nn = 6\nn * 7\n```\nThis multiplies.",
        "```python\nn = 6\n```\nThen:\n```python\nn * 7\n```\n```text\n41\n```",
    ],
)
def test_code_in_a_fence_or_indented_runs(code):
    assert run_code(code) == "42"


def test_a_fence_inside_a_string_stays():
    assert run_code("print('''\n```python\nx\n```''')") == "\n```python\nx\n```"


def test_top_level_await_works_in_a_script(namespace):
    code = "import asyncio\nprint('before')\nn = await asyncio.sleep(0, 6)\nn * 7"
    assert run_code(code) == "before\n42"
    assert namespace["n"] == 6


async def test_top_level_await_uses_the_caller_s_loop(namespace):
    namespace["ready"] = ready = asyncio.get_running_loop().create_future()
    ready.get_loop().call_later(0.05, ready.set_result, 42)
    agent = scripted(call("python", code="await ready"), "ok", tools=["python"])
    assert (await pal.arun(agent, "Go")).steps[0].output == "42"


def test_a_magic_is_a_syntax_error_in_a_script():
    assert "SyntaxError" in run_code("%time n = 6")


@pytest.mark.parametrize("show", ["plt.show()", "plt.gcf().show()", "plt.show(block=False)"])
def test_each_figure_that_is_shown_and_closed_appears(show):
    loop = f"for n in (1, 2):\n plt.bar([0], [n]); {show}; plt.close()"
    code = f"import matplotlib.pyplot as plt\n{loop}"
    agent = scripted(call("python", code=code), "ok", tools=["python"])
    pal.run(agent, "Go")
    [message] = results_seen(agent)
    assert (len(message.images), message.content) == (2, "[2 figures were shown to the user.]")


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "code", ["print(wide)", "wide", "print(f'all: {wide}')", "wide.head(3)", "{1: wide}"]
)
def test_the_model_sees_the_columns_that_a_library_elides(library, code, namespace):
    namespace["wide"] = library.DataFrame({f"c{n}": [1000 + n] * 3 for n in range(30)})
    told = run_code(code)
    assert all(f"c{n}" in told and str(1000 + n) in told for n in range(30))
    assert "1015" not in str(namespace["wide"]), "the user's display options are as they were"


@pytest.mark.parametrize("library", [pd, pl])
def test_it_sees_elided_rows_and_long_texts_while_they_fit(library, namespace):
    texts = [f"{'word ' * 20}end{n}" for n in range(100)]
    namespace["notes"] = library.DataFrame({"text": texts})
    assert all(text in run_code("print(notes)") for text in texts[::25])


@pytest.mark.parametrize("code", ["print(t)", "t", "t['a']"])
def test_it_sees_the_rows_of_a_narrow_table(code, namespace):
    namespace["t"] = pd.DataFrame({"a": range(100)})
    assert run_code(code).split().count("50") == 2


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("code", ["print(t)", "t['id']"])
def test_it_sees_the_digits_that_scientific_notation_drops(library, code, namespace):
    namespace["t"] = library.DataFrame({"id": [40012345678901.0, 1234567.89, None]})
    assert all(number in run_code(code) for number in ("40012345678901", "1234567.89"))


def test_of_a_frame_too_large_to_send_it_sees_every_column_and_the_true_shape(namespace):
    namespace["big"] = pd.DataFrame({f"c{n}": range(100_000) for n in range(30)})
    told = run_code("print(big)")
    assert all(f"c{n}" in told for n in range(30))
    assert "[100000 rows x 30 columns]" in told
    assert "cut" not in told


def test_a_change_in_an_elided_column_misses_the_record(namespace):
    def ask(*steps):
        agent = pal.Paladin(system_prompt="Hi.", model=model(*steps), tools=["python"])
        return pal.run(agent, "Go").output

    namespace["wide"] = pd.DataFrame({f"c{n}": [1000 + n] for n in range(30)})
    restart()
    ask(call("python", code="print(wide)"), "ok")
    restart("strict")
    assert ask() == "ok"
    namespace["wide"].loc[0, "c15"] = 7
    restart("strict")
    with pytest.raises(pal.ReplayMiss):
        ask()
