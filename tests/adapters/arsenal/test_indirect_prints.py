import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.agents import run_code
from tests.support.kernel import private_environment

WAYS = {
    "a shell": "import os\nos.system('echo 2');",
    "a subprocess": "import subprocess\nsubprocess.run(['echo', '2']);",
    "a descriptor": "import os\nos.write(1, b'2\\n');",
    "native code": "import ctypes\nctypes.CDLL(None).puts(b'2');",
    "a thread": "from threading import *\nt = Thread(None, print, args=[2])\nt.start(); t.join()",
    "a pool": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "with ThreadPoolExecutor(2) as pool: pool.submit(print, 2)"
    ),
    "a fork": (
        "import multiprocessing, warnings\nwarnings.simplefilter('ignore')\n"
        "p = multiprocessing.get_context('fork').Process(target=print, args=[2])\n"
        "p.start(); p.join()"
    ),
}
SCRIPT = """
import sys
import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call

pal.configure(approve="auto")
model = ScriptedLlm(call("python", code=sys.argv[1]), "ok")
stdout = sys.stdout
result = pal.run(pal.Paladin(system_prompt="Hi.", model=model, tools=["python"]), "Go")
assert sys.stdout is stdout
print("told", result.steps[0].output.split())
"""


def script(code, folder):
    command, env = [sys.executable, "-c", SCRIPT, code], private_environment(folder)
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def test_the_model_and_the_reader_get_each_print_once_and_in_order(tmp_path):
    code = "\n".join(f"print(1)\n{way}\nprint(3)" for way in WAYS.values())
    lines = ["1", "2", "3"] * len(WAYS)
    assert script(code, tmp_path).communicate()[0].splitlines() == [*lines, f"told {lines}"]


def test_a_script_shows_prints_while_the_code_runs(tmp_path):
    wait = "while not os.path.exists('go'): time.sleep(0.01)"
    code = f"import os, time\nprint('begun')\n{wait}\nprint('ended')"
    with script(code, tmp_path) as process:
        assert process.stdout.readline() == "begun\n"
        (tmp_path / "go").touch()
        assert process.stdout.read() == "ended\ntold ['begun', 'ended']\n"


def test_a_child_s_error_output_reaches_the_model(namespace):
    assert run_code("import os\nos.system('echo no such table >&2');").endswith("no such table")


def test_a_thread_s_error_reaches_the_model(namespace):
    code = "from threading import *\nt = Thread(None, lambda: 1 / 0)\nt.start(); t.join()"
    assert "a thread failed with ZeroDivisionError" in run_code(code)


def test_the_user_s_pool_prints_for_the_code_only_while_it_works_for_it(namespace, capsys):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        namespace["pool"] = pool
        assert run_code("pool.submit(print, 'ours').result()") == "ours"
        pool.submit(print, "theirs").result()
    assert capsys.readouterr().out == "ours\ntheirs\n"


def test_what_the_user_s_thread_prints_meanwhile_stays_theirs(namespace, capfd):
    begun = threading.Event()
    theirs = threading.Thread(target=lambda: begun.wait() and print("private", flush=True))
    theirs.start()
    namespace.update(begun=begun, theirs=theirs)
    assert run_code("begun.set(); theirs.join(); print('ours')") == "ours"
    assert "private" in capfd.readouterr().out


def test_a_thread_that_outlives_the_call_prints_to_the_user(namespace, capsys):
    run_code(
        "import threading\ngo = threading.Event()\n"
        "late = threading.Thread(target=lambda: go.wait() and print('late'))\nlate.start()"
    )
    namespace["go"].set()
    namespace["late"].join()
    assert capsys.readouterr().out == "late\n"


@pytest.mark.parametrize("ending", ["pass", "1 / 0", "exit()"])
def test_stdout_is_put_back(ending, tmp_path):
    """In a new process, since a tool that another test abandoned may still hold this one's."""
    with script(ending, tmp_path) as process:
        printed, _ = process.communicate()
    assert (process.returncode, "told" in printed) == (0, True)


@pytest.mark.parametrize("ending", ["pass", "1 / 0", "exit()"])
def test_nothing_stays_patched(ending, namespace):
    before = threading.Thread.start, ThreadPoolExecutor.submit, input
    run_code(ending)
    assert (threading.Thread.start, ThreadPoolExecutor.submit, input) == before
