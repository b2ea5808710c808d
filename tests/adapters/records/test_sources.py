"""A record holds only for the server, the function and the folder that it came from."""

import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.chat_server import ChatServer
from tests.support.kernel import Kernel
from tests.support.mcp_servers import Plain, closing_servers  # noqa: F401
from tests.support.records import model, notes, restart, save_version_1

CLERK = pal.Paladin(name="clerk", system_prompt="Be brief.", model="compatible:m")


def test_an_address_that_the_notebook_names_counts_and_one_from_the_environment_does_not(
    monkeypatch,
):
    with ChatServer("from a") as a, ChatServer("from b") as b:
        for server, said in [(a, "from a"), (b, "from b"), (a, "from a")]:
            restart()
            assert pal.run(CLERK.replace(base_url=server.url), "Who?").output == said
    restart("strict")
    assert pal.run(CLERK.replace(base_url=f"{a.url}/"), "Who?").output == "from a"
    restart("strict")
    monkeypatch.setenv("PALADIN_BASE_URL", f"{a.url}/elsewhere")
    assert pal.run(CLERK, "Who?").output == "from b"
    restart("strict")
    pal.configure(base_url=f"{a.url}/elsewhere")
    with pytest.raises(pal.ReplayMiss, match=r"address changed from http.* to http.*/elsewhere"):
        pal.run(CLERK, "Who?")


def ask_server(server, mode, *steps):
    restart(mode)
    return pal.run(CLERK.replace(model=model(*steps), tools=[server]), "Echo")


@pytest.mark.parametrize(
    ("arguments", "options", "says"),
    [
        (["other"], {}, r"(?s)server changed.*\+python .* other"),
        ([], {"env": {"REGION": "south"}}, "variables or headers changed"),
        ([], {"cwd": "/"}, "variables or headers changed"),
    ],
)
def test_another_server_of_the_same_name_is_asked(arguments, options, says, tmp_path):
    plain = Plain(tmp_path)
    ask_server(plain.server(), "auto", call("plain__echo", text="x"), "It said x.")
    with pytest.raises(pal.ReplayMiss, match=says):
        ask_server(plain.server(*arguments, **options), "strict")
    assert ask_server(plain.server(*arguments, **options), "auto").output == "It said x."
    assert plain.lines.count("call echo") == 2


def test_a_server_is_the_same_with_another_key_python_or_timeout(tmp_path, monkeypatch):
    plain = Plain(tmp_path)
    theirs = plain.server("--api-key", "k3y-0f-the-auth0r", env={"API_TOKEN": "t0ken-number-1"})
    ask_server(theirs, "auto", call("plain__echo", text="x"), "It said x.")
    monkeypatch.setattr(sys, "executable", "/elsewhere/bin/python3.13")
    mine = plain.server("--api-key", "k3y-0f-a-re4der", env={"API_TOKEN": "t0ken-2b"}, timeout=5)
    assert ask_server(mine, "strict").output == "It said x."


STOCK = '''
import functools
import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
calls = []

def scaled(function):
    @functools.wraps(function)
    def wrapper():
        return function() * 1
    return wrapper

@scaled
def spare(extra=0):
    return 2 + extra

class Shelf:
    def count(self):
        return 10

@pal.tool(replay="record")
def stock(item: str):
    """How many there are."""
    calls.append(item)
    return 5 + spare() + Shelf().count()
'''
ASK = """
llm = ScriptedLlm(otherwise=lambda r: r.turn[-1].content if r.turn[1:] else call("stock", item="x"), recorded=True)
answer = pal.run(pal.Paladin(system_prompt="Be brief.", model=llm, tools=[stock]), "Count").output
"""  # noqa: E501


def test_a_recorded_result_holds_for_as_long_as_its_function_s_code_does(tmp_path):
    def answer(source):
        assert kernel.run(source).error is None
        return kernel.run(ASK).error or kernel.value("[answer, len(calls)]")

    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext paladin_nb")
        assert answer(STOCK) == ["17", 1]
        restyled = STOCK.replace("return 5 +", "# Why\n\n    return (5)  +")
        assert answer(restyled.replace('"record"', "'record', timeout=9")) == ["17", 0]
        for old, new, total in [
            ("5 +", "6 +", "18"),
            ("n 2", "n 4", "19"),
            ("n 10", "n 20", "27"),
            ("extra=0", "extra=3", "20"),
            ("* 1", "* 3", "21"),
        ]:
            kernel.run("%paladin replay strict")
            assert "the function's code changed" in answer(STOCK.replace(old, new))
            kernel.run("%paladin replay auto")
            assert answer(STOCK.replace(old, new)) == [total, 1]


def test_a_function_with_no_source_is_known_by_its_bytecode():
    def total(source, mode, *steps):
        restart(mode)
        exec(source, scope := {})
        tool = partial(scope["stock"], item="x")
        return pal.run(CLERK.replace(model=model(*steps), tools=[tool]), "Count").steps[0].output

    assert total(STOCK, "auto", call("stock"), "Counted.") == total(STOCK, "strict") == "17"
    with pytest.raises(pal.ReplayMiss, match="code changed"):
        total(STOCK.replace("5 +", "5 -"), "strict")


def copy_project(tmp_path_factory, monkeypatch, name):
    copy = shutil.copytree(Path.cwd(), tmp_path_factory.mktemp("copies") / name)
    monkeypatch.chdir(copy)
    return copy


def analyse(mode, *steps):
    restart(mode)
    return pal.run(pal.ANALYST.replace(model=model(*steps)), "Double it")


def doubling(folder):
    code = (
        f"n = int(open('{folder}/in.txt').read())\nopen('{folder}/out.txt', 'w').write(str(2 * n))"
    )
    return call("python", code=f"{code}\nprint(n, '{folder}-old')")


@pytest.mark.parametrize("name", ["copy", "project (copy) é"])
def test_a_copy_of_the_project_reads_and_writes_its_own_files(
    name, namespace, tmp_path, tmp_path_factory, monkeypatch
):
    Path("in.txt").write_text("1")
    analyse("auto", doubling(tmp_path), f"Wrote {tmp_path}/out.txt.")
    Path("out.txt").unlink()
    copy = copy_project(tmp_path_factory, monkeypatch, name)
    assert analyse("strict").output == f"Wrote {copy}/out.txt."
    Path("in.txt").write_text("4")
    with pytest.raises(pal.ReplayMiss, match=r"\+printed: 4"):
        analyse("strict")
    assert (Path("out.txt").read_text(), (tmp_path / "out.txt").exists()) == ("8", False)


def test_a_version_1_record_is_moved_too(namespace, tmp_path):
    opening = {"task": "Double it", "agent": {"name": "paladin", "system_prompt": "built-in"}}
    opening["agent"]["tools"] = {"python": "built-in"}
    save_version_1(opening, calls=[doubling("/old/project")], folder="/old/project")
    Path("in.txt").write_text("1")
    assert notes(analyse("auto", "Done.")) == []
    assert Path("out.txt").read_text() == "2"


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("Bo's", "open('{}/x', 'w')"),
        ("a{b}", "open(f'{}/x', 'w')"),
        ("my project", "import os; os.system('touch {}/x')"),
    ],
)
def test_a_path_that_would_be_read_as_code_is_a_miss(
    name, code, namespace, tmp_path, tmp_path_factory, monkeypatch
):
    analyse("auto", call("python", code=f"{code.format(tmp_path)}\nNone"), "Done.")
    (tmp_path / "x").unlink()
    copy_project(tmp_path_factory, monkeypatch, name)
    with pytest.raises(pal.ReplayMiss, match="path of another folder"):
        analyse("strict")
    assert not (tmp_path / "x").exists()


def test_the_notebook_s_folder_is_moved_after_the_kernel_has_left_it(tmp_path):
    def run(folder, *steps):
        with Kernel(folder, {"PALADIN_APPROVE": "auto"}) as kernel:
            kernel.run("%load_ext paladin_nb\n%cd data\nfrom tests.support.records import *")
            ask = f"pal.run(pal.ANALYST.replace(model=model(*{steps})), 'Go')"
            assert kernel.run(f"from paladin_nb import ToolCall\n{ask}").error is None

    (first := tmp_path / "first").mkdir()
    (first / "data").mkdir()
    run(first, call("python", code=f"open('{first}/made', 'w').close()"), "Done.")
    (first / "made").unlink()
    run(shutil.copytree(first, tmp_path / "second"))
    assert [path.parent.name for path in tmp_path.glob("*/made")] == ["second"]
