import json

import pytest

from tests.support.chat_server import Say
from tests.support.kernel import Kernel

NOT_RUN = "A model wrote this code. It has not been run or checked."


def fixed(code, cause="The name is misspelt."):
    return f"{cause}\n\n```python\n{code}\n```"


def sent(server):
    return server.requests[-1]["messages"][-1]["content"]


def placed(cell):
    """The text that replaces the cell."""
    assert cell.error is None, cell.error
    [payload] = cell.reply["payload"]
    assert payload["replace"]
    return payload["text"]


def test_the_correction_takes_the_magic_s_place_and_is_not_run(ready, server):
    server.add(fixed("total = df['eur'].sum()"))
    ready.run("import pandas as pd\ndf = pd.DataFrame({'eur': [17]})\nunnamed = [1]")
    ready.run("total = df['euro'].sum()")
    cell = ready.run("# Why?\n\n%paladin fix")
    assert placed(cell) == (
        f"# Why?\n\n# %paladin fix\n# Cause: The name is misspelt.\n# {NOT_RUN}\n\n"
        "total = df['eur'].sum()"
    )
    for shown in ("The name is misspelt.", "total = df['eur'].sum()", NOT_RUN):
        assert shown in cell.text
    for told in ("total = df['euro'].sum()", "KeyError: 'euro'", "`df` is a pandas", "17"):
        assert told in sent(server)
    assert "unnamed" not in sent(server)
    assert ready.value("'total' in globals()") is False


@pytest.mark.parametrize(
    ("cells", "told"),
    [
        (["for i in [1]\n    i"], ["SyntaxError: expected", "in line 1: for i in [1]"]),
        (["if 1:\n    a = 1\n  b = 2"], ["IndentationError"]),
        (
            ["def half(n):\n    two = 0\n    return n / two", "half(3)"],
            ["in half, line 3: return n / two", "    two = 0", "ZeroDivisionError"],
        ),
        (
            ["try:\n    {}['k']\nexcept KeyError as e:\n    raise ValueError('no k') from e"],
            ["KeyError: 'k'", "ValueError: no k"],
        ),
        (["raise ExceptionGroup('both', [OSError('a'), TypeError('b')])"], ["OSError: a", "both"]),
        (["%%time\nx = 1 / 0"], ["%%time\nx = 1 / 0", "ZeroDivisionError"]),
        (["%%capture\nx = 1 / 0"], ["%%capture\nx = 1 / 0", "ZeroDivisionError"]),
        (["!echo hi\n%time [][1]"], ["!echo hi\n%time [][1]", "IndexError"]),
        (["%tiem 1"], ["UsageError"]),
        (["import asyncio\nawait asyncio.sleep(0)\n[][1]"], ["IndexError"]),
        (["def f(): f()\nf()"], ["RecursionError"]),
        (["1 / 0", "x = 2"], ["ZeroDivisionError"]),
    ],
)
def test_each_kind_of_failure_is_sent_briefly(ready, server, cells, told):
    server.add(fixed("print(1)"))
    for cell in cells:
        ready.run(cell)
    assert placed(ready.run("%paladin fix")).endswith("\nprint(1)")
    assert [text for text in told if text not in sent(server)] == []
    assert len(sent(server)) < 700


def test_our_own_failures_and_interrupts_are_passed_over(ready, server):
    server.add(Say("cut", finish="length"), fixed("print(1)"), fixed("print(2)"))
    ready.run("print(nothing)")
    for code in ("%%paladin\nGo", "%paladin fxi", "%paladn fix", "%%paladin fix\n", "%paladin -x"):
        assert ready.run(code).error
    # ipykernel may let the whole sleep pass before it cancels the cell.
    for wait in ("while True: pass", "import asyncio; await asyncio.sleep(5)"):
        ready.run(f"print('on', flush=True)\n{wait}", interrupt_when=lambda cell: cell.stdout)
    for _ in range(2):
        placed(ready.run("%paladin fix"))
        assert "print(nothing)" in sent(server)


def test_with_no_failure_one_line_says_why_there_is_nothing_to_fix(tmp_path):
    def refusal():
        [line] = kernel.run("%paladin fix").outputs[-1]["traceback"]
        return line

    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext paladin_nb")
        assert "No cell has failed" in refusal()
        kernel.run("print(1, flush=True)\nwhile 1: pass", interrupt_when=lambda cell: cell.stdout)
        assert "interrupted" in refusal()
        kernel.run("1 / 0", cell_id="a")
        kernel.run("1 / 2", cell_id="a")
        assert "has since run with no error" in refusal()
        for code in ("late", "late = 1", "late"):
            kernel.run(code)
        assert "has since run with no error" in refusal()


@pytest.mark.parametrize("source", ["x = 1\nx.nothing", "x = = 1"])
def test_a_cell_that_failed_before_the_extension_was_loaded_is_fixed(tmp_path, server, source):
    server.add(fixed("x = 2"))
    with Kernel(tmp_path, {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}) as k:
        for code in (source, "y = 1", "%load_ext paladin_nb"):
            k.run(code)
        placed(k.run("%paladin fix"))
    assert f"```python\n{source}\n```" in sent(server)


def test_a_kernel_with_other_counts_in_another_folder_replays_strictly(tmp_path, server):
    server.add(fixed("load('a.json')"))
    settings = {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}
    cells = [
        "%load_ext paladin_nb",
        "import os\ndef load(name):\n    try:\n        from json import nothing\n"
        "    finally:\n        open(os.path.abspath(name))",
        "load('b.json')",
    ]
    results = []
    for mode, padding in (("auto", []), ("strict", ["1", "2"])):
        (folder := tmp_path / mode).mkdir()
        more = {"PALADIN_REPLAY": mode, "PALADIN_RECORDS": tmp_path / "records"}
        with Kernel(folder, settings | more) as kernel:
            for code in [*padding, *cells]:
                kernel.run(code)
            results += [kernel.run("%paladin fix") for _ in range(2)]
    assert len({(placed(cell), cell.html) for cell in results}) == len(server.requests) == 1
    for noise in ("\x1b", "In[", "ipykernel", str(tmp_path), json.__file__):
        assert noise not in sent(server)


def test_a_secret_is_masked_and_the_user_is_told_to_put_it_back(ready, server):
    key = "sk-proj-" + "a1B2c3D4" * 5
    server.add(fixed("int('[hidden]', 36)"))
    ready.run(f"int('{key}')")
    assert "Put the secret back" in placed(ready.run("%paladin fix"))
    assert key not in json.dumps(server.requests)


@pytest.mark.parametrize(
    ("code", "told", "has_doubt"),
    [
        ("float(names[0])", "ValueError", True),
        ("raise RuntimeError(f'bad {names}')", "RuntimeError", True),
        ("eval(names[0])", "NameError", True),
        ("import ast; ast.literal_eval(names[0] + ' x')", "SyntaxError", True),
        ("{1: names}['age']", "KeyError: 'age'", False),
        ("len(names", "SyntaxError: ", False),
        ("len(nmes)", "NameError: name 'nmes' is not defined", False),
    ],
)
def test_under_schema_a_message_is_sent_only_if_the_code_holds_it(
    ready, server, code, told, has_doubt
):
    server.add(fixed("print(1)"))
    ready.run("%paladin share schema\nnames = ['Zelda']")
    ready.run(code)
    text = placed(ready.run("%paladin fix"))
    assert told in sent(server)
    assert "Zelda" not in json.dumps(server.requests)
    assert ("# Doubt: The model did not see the error's message" in text) == has_doubt


def test_a_named_agent_gives_its_prompt_and_none_of_its_tools(ready, server):
    call = Say(calls=[("python", {"code": "ran = True"})])
    server.add(call, fixed("1 / 2"), call, call)
    ready.run("%%paladin define tutor --tools python --output int\nUse short names.")
    ready.run("1 / 0")
    assert placed(ready.run("%paladin fix tutor")).endswith("1 / 2")
    assert "Use short names." in server.requests[0]["messages"][0]["content"]
    assert "kept calling tools" in ready.run("%paladin fix tutor").error
    assert not any(request.get("tools") for request in server.requests)
    assert ready.value("'ran' in globals()") is False
    ready.run("%%paladin team pair\ntutor")
    assert "is a team" in ready.run("%paladin fix pair").error


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Divide by something else.", "has no code"),
        ("Sorry", "has no code"),
        (fixed("# Use another number."), "has no code"),
        ("```bash\npip install x\n```", "has no code"),
        (fixed("x = 1/0  # Fixed."), "unchanged"),
        (fixed("x = (1 / 2"), "does not parse"),
        (fixed("return 1"), "does not parse"),
        (fixed("pip install x"), "does not parse"),
        (fixed("%%time\nx = = 1"), "does not parse"),
        ("So:\n```python\nx = 1", "in the middle of its code"),
        (Say(fixed("x = 1"), finish="length"), "cut off"),
    ],
)
def test_a_reply_that_is_no_fix_is_not_offered(ready, server, reply, reason):
    server.add(reply)
    ready.run("x = 1 / 0")
    cell = ready.run("%paladin fix")
    assert reason in cell.error
    assert cell.reply["payload"] == []


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("x = 1 / 2", "x = 1 / 2"),
        ("Wrong:\n```python\nx = 1 / 0\n```\nRight:\n```python\nx = 2\n```", "x = 2"),
        ("```py\nprint(2)\n```\nIt prints:\n```\n2\n```", "print(2)"),
        ("1. Use:\n   ```\n   if 1:\n       x = 2\n   ```", "if 1:\n    x = 2"),
        ("````python\nx = '''\n```\n'''\n````", "x = '''\n```\n'''"),
        (fixed("%time x = 2\n!ls\nawait f()"), "%time x = 2\n!ls\nawait f()"),
    ],
)
def test_the_code_is_found_however_the_reply_is_laid_out(ready, server, reply, code):
    server.add(reply)
    ready.run("x = 1 / 0")
    assert placed(ready.run("%paladin fix")).endswith(f"{NOT_RUN}\n\n{code}")


def test_a_function_that_is_only_repeated_is_no_fix(ready, server):
    function = "def half(n):\n    return n / 0"
    server.add(*(fixed(f"{each}\n\nhalf(1)") for each in (function, function.replace("0", "2"))))
    ready.run(function)
    ready.run("half(1)")
    assert "unchanged" in ready.run("%paladin fix").error
    assert "n / 2" in placed(ready.run("%paladin fix"))


def test_the_cause_stays_in_its_comment(ready, server):
    cause = "".join(f"It is so{end}escaped = 1 " for end in ("\n", "\r", "\f", "\u2028", "\0"))
    server.add(fixed("x = 2", cause))
    ready.run("x = 1 / 0")
    text = placed(ready.run("%paladin fix"))
    assert [line for line in text.splitlines() if line[:1] not in "#"] == ["x = 2"]
    assert ready.run(text).error is None


def test_a_cell_magic_stays_on_the_first_line(ready, server):
    server.add(fixed("%%time\nx = 2"), fixed("%%html\n<b>2</b>"))
    ready.run("%%time\nx = 1 / 0")
    text = placed(ready.run("%paladin fix"))
    assert text.startswith("%%time\n# %paladin fix\n")
    assert ready.run(text).error is None
    cell = ready.run("%paladin fix")
    assert (cell.reply["payload"], "no place for a comment" in cell.stdout) == ([], True)


def test_code_for_a_task_takes_the_cell_s_place_with_the_request_as_a_comment(ready, server):
    server.add(fixed("total = df.eur.sum()", "Here:"), "Nothing.")
    ready.run("import pandas as pd\ndf = pd.DataFrame({'eur': [17]})")
    text = placed(ready.run("%%paladin --code\n# Goal\nSum it,\n\nexactly."))
    assert text == (
        f"# %%paladin --code\n# # Goal\n# Sum it,\n#\n# exactly.\n# {NOT_RUN}\n\n"
        "total = df.eur.sum()"
    )
    assert "'eur'" in sent(server)
    assert not server.requests[0].get("tools")
    assert ready.value("'total' in globals()") is False
    ready.run("%%paladin --cells 9\nWhat did I ask?")
    assert "Sum it" not in json.dumps(server.requests[-1])


@pytest.mark.parametrize(
    ("code", "is_warned"),
    [
        ("data = {'eur': [1]}\ndf = pd.DataFrame(data)\ndf.sum()", True),
        ("df = df.dropna()", False),
        ("clean = df.dropna()\ndf = clean", False),
    ],
)
def test_code_that_makes_the_user_s_frame_anew_carries_a_warning(ready, server, code, is_warned):
    server.add(fixed(code))
    ready.run("import pandas as pd\ndf = pd.DataFrame({'eur': [17]})")
    text = placed(ready.run("%%paladin --code\nClean df"))
    assert ("# Warning: this replaces your df with other data." in text) == is_warned


@pytest.mark.parametrize("option", ["--into r", "--output int"])
def test_an_option_that_needs_an_answer_is_refused_with_code(ready, option):
    assert "do not go together" in ready.run(f"%%paladin --code {option}\nSum").error


@pytest.mark.parametrize(
    "source",
    [
        "keep = 1\n%paladin export",
        "%paladin export\n%paladin export",
        "for _ in 'a':\n    %paladin export",
        "later()",
        "keep = 1\n%paladin fix",
        "get_ipython().run_cell_magic('paladin', '--code', 'Add')",
    ],
)
def test_a_cell_with_other_code_is_left_and_no_cell_is_added(ready, server, source):
    server.add(Say(calls=[("python", {"code": "n = 6 * 7"})]), "42", fixed("n = 6 * 7"))
    ready.run("def later():\n    %paladin export")
    ready.run("%%paladin\nMultiply")
    ready.run("1 / 0")
    cell = ready.run(source)
    assert (cell.error, cell.reply["payload"]) == (None, [])
    assert "n = 6 * 7" in cell.text
    assert "holds other code" in cell.stdout


def test_an_agent_s_code_cannot_replace_the_cell_that_runs_it(ready, server):
    server.add("42", Say(calls=[("python", {"code": "%paladin export r"})]), "Done.")
    ready.run("%%paladin --into r\nMultiply")
    cell = ready.run("%%paladin\nExport it")
    assert (cell.error, cell.reply["payload"]) == (None, [])
    assert "# Answer: 42" in sent(server)


def test_export_after_a_fix_is_of_the_run_before_it(ready, server):
    server.add(Say(calls=[("python", {"code": "n = 6 * 7"})]), "42", fixed("1 / 2"))
    for code in ("%%paladin\nMultiply", "1 / 0", "%paladin fix"):
        ready.run(code)
    assert "n = 6 * 7" in placed(ready.run("%paladin export"))


def test_tab_offers_the_new_forms(ready):
    assert ready.complete("%paladin fi") == ["fix"]
    assert {*ready.complete("%%paladin --c")} == {"--code", "--cells"}
