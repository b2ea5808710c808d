import socket
import threading

import pytest

from tests.support.chat_server import Say
from tests.support.kernel import Kernel
from tests.support.magics import FORMS


def code(*snippets):
    return Say(calls=[("python", {"code": snippet}) for snippet in snippets])


def said(server, role="user"):
    return [m["content"] for m in server.requests[-1]["messages"] if m["role"] == role]


@pytest.fixture(scope="module")
def with_names(tmp_path_factory):
    """A kernel for tests that change nothing, with an agent, a function and two values."""
    with Kernel(tmp_path_factory.mktemp("names"), {"PALADIN_MODEL": "compatible:m"}) as kernel:
        kernel.run("%load_ext paladin_nb\nn, penguins = 1, []\ndef lookup(): ...")
        assert kernel.run("%%paladin define analyst\nx").error is None
        yield kernel


def test_loading_imports_no_heavy_library(tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext paladin_nb\n%paladin\nimport sys")
        loaded = set(kernel.value("[*sys.modules]"))
    assert "paladin_nb" in loaded
    assert not loaded & {"openai", "anthropic", "mcp", "pandas", "numpy", "xllamacpp", "ipywidgets"}


def test_a_cell_answers_from_the_data_and_binds_its_result(ready, server):
    server.add(code("df.plot()\nmean = df.a.mean()"), "The mean is **2**.")
    ready.run("import pandas as pd; df = pd.DataFrame({'a': [1, 3]})")
    cell = ready.run("%%paladin --into result\nMean of df?")
    assert "<strong>2</strong>" in cell.html
    assert len(cell.data("image/png")) == 1
    assert ready.value("[mean, result.output]") == [2, "The mean is **2**."]
    assert "`df` is a pandas DataFrame with 2 rows" in said(server)[0]


@pytest.mark.parametrize("ending", ["plt.show()", "display(plt.gcf())", "plt.gcf()"])
def test_a_figure_appears_once_however_it_is_shown(ready, server, ending):
    server.add(code(f"import matplotlib.pyplot as plt\nplt.plot([1, 2])\n{ending}"), "Drawn.")
    assert len(ready.run("%%paladin\nDraw").data("image/png")) == 1


def test_the_line_and_the_body_are_taken_as_typed(ready, server):
    server.add("ok")
    body = ">>> explain {k: v for k, v in d.items()}\n... $x\nIn [1]: why?"
    ready.run("x = 'five'")
    ready.run("%%paladin define a --description $x{x}?\nYou know {x}.")
    assert ready.run(f"%%paladin a\n{body}\n{{x}}").error is None
    assert (said(server), said(server, "system")) == ([f"{body}\nfive"], ["You know five."])
    assert ready.value("a.description") == "$x{x}?"


def test_define_passes_on_every_option_and_replaces_only_agents(ready, server):
    ready.run("def f(n: int): ...\nfrom pydantic import BaseModel\nclass Out(BaseModel): n: int")
    line = (
        f"define a --model compatible:own --base-url {server.url} --tools f,python --max-loops 3 "
        "--timeout 50 --stop END --stop 'ALL DONE' --temperature 0.5 --output Out --memory off "
        "--conversation c --max-tokens 77 --reasoning low --option seed=1 --option user=ann "
        """--option 'stop=["X"]' --option logprobs=False --header X-Team=blue """
        "--header 'X-Site: a=B' --header X-Api-Key=GATEWAY --header X-Too=$GATEWAY"
    )
    ready.run("%%paladin define a\nOld.")
    ready.run("import os; os.environ['GATEWAY'] = 'for-the-gateway'")
    assert ready.run(f"%%paladin {line}\nNew.").error is None
    fields = ready.value("[a.max_loops.limit, a.timeout, a.stop_words, a.memory, a.conversation]")
    assert fields == [3, 50, ["END", "ALL DONE"], False, "c"]
    server.add(Say(calls=[("f", {"n": 1})]), '{"n": 4}')
    ready.run("%%paladin a --into r\nGo")
    request = server.requests[0]
    assert (request["model"], request["temperature"], len(request["tools"])) == ("own", 0.5, 2)
    sent = ("max_tokens", "reasoning_effort", "seed", "user", "stop", "logprobs")
    assert [request[key] for key in sent] == [77, "low", 1, "ann", ["X"], False]
    headers = [server.headers[0][name] for name in ("x-team", "x-site", "x-api-key", "x-too")]
    assert headers == ["blue", "a=B", "for-the-gateway", "for-the-gateway"]
    assert ready.value("r.value.n") == 4
    assert "already a function" in ready.run("%%paladin define f\nx").error
    assert ready.value("callable(f)")


def test_a_cell_s_options_beat_the_settings(ready, server):
    server.add(code("ran = 1"), '{"value": 3}')
    ready.run("%%paladin --model compatible:other --approve deny --output int --into r\nGo")
    assert server.requests[0]["model"] == "other"
    assert ready.value("[r.value, 'ran' in globals()]") == [3, False]


def test_into_does_not_replace_the_user_s_frame(ready):
    ready.run("import pandas as pd; df = pd.DataFrame({'a': [1]})")
    assert "already a DataFrame" in ready.run("%%paladin --into df\nGo").error
    assert ready.value("df.shape") == [1, 1]


def test_share_schema_withholds_values(ready, server):
    server.add("ok")
    ready.run("names = ['Private']\n%paladin share schema")
    ready.run("%%paladin\nCount `names`")
    assert said(server) == ["`names` is a list of length 1.\n\nCount `names`"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%paladin --intoo r\nGo", "Did you mean '--into'"),
        ("%%paladin --into\nGo", "expected one argument"),
        ("%%paladin --into 1x\nGo", "cannot be a variable"),
        ("%%paladin analyst --into analyst\nGo", "which --into would replace"),
        ("%%paladin define b --tools python, n\nx", "no spaces"),
        ("%%paladin analist\nGo", "Did you mean 'analyst'"),
        ("%%paladin defin\nGo", "Did you mean 'define'"),
        ("%%paladin n\nGo", "n is a int, not an agent"),
        ("%%paladin What is the mean?", "on the lines below"),
        ("%%paladin", "task is blank"),
        ("%%paladin --model opnai:x\nGo", "Did you mean 'openai'"),
        ("%%paladin --output Nope\nGo", "is not a type"),
        ("%%paladin define map\nx", "Choose another name"),
        ("%%paladin define b --tools pyton\nx", "Did you mean 'python'"),
        ("%%paladin define b --max-loops many\nx", "whole number"),
        ("%%paladin define b --temperature 3\nx", "from 0 to 2"),
        ("%%paladin define b --reasoning hihg\nx", "Did you mean 'high'"),
        ("%%paladin define b --option text.verbosity=low\nx", "NAME=VALUE"),
        ("%%paladin define b --option seed\nx", "NAME=VALUE"),
        ('%%paladin define b --option stop=["END"]\nx', "single quotes"),
        ("%%paladin define b --header X-Api-Key=abc123\nx", "would be saved"),
        ("%%paladin define b --base-url localhost:8000\nx", "not an http or https"),
        ("%paladin model compatible:m --base-url localhost:8000", "not an http or https"),
        ("%%paladin define b --stop 'END\nx", "never closed"),
        ("%%paladin define b", "system_prompt is blank"),
        ("%paladin aprove auto", "Did you mean 'approve'"),
        ("%paladin approve yes", "not one of ask, auto, deny"),
        ("%paladin budget --tokens lots", "--tokens"),
        ("%paladin export nothing", "not the result of a run"),
    ],
)
def test_a_mistake_gives_one_line(with_names, cell, message):
    [output] = with_names.run(cell).outputs
    [line] = output["traceback"]
    assert message in line
    assert "\n" not in line


@pytest.mark.parametrize("command", FORMS, ids=lambda command: command.usage)
def test_every_form_has_help(shared_kernel, command):
    cell = shared_kernel.run(f"{command.usage} --help")
    assert cell.stdout.startswith(f"usage: {command.usage}")
    assert all(option.name in cell.stdout for option in command.options if option.is_flag)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("%%paladin an", "analyst"),
        ("%%paladin analyst --in", "--into"),
        ("%%paladin --model oll", "ollama:"),
        ("%%paladin define b --tools python,look", "lookup"),
        ("%paladin app", "approve"),
        ("%paladin approve d", "deny"),
        ("%paladin replay pr", "prune"),
        ("%%paladin\nDescribe `peng", "penguins"),
    ],
)
def test_tab_completes(with_names, typed, offered):
    assert with_names.complete(typed) == [offered]


def test_the_status_says_where_things_stand(ready):
    ready.run("%%paladin define analyst\nx")
    ready.run("%paladin budget --tokens 900000 --dollars 2")
    text = ready.run("%paladin").stdout
    ready.run("%paladin budget --tokens off --dollars off")
    for part in ("compatible:m", "analyst", "python", "not sandboxed", "900,000 tokens and $2"):
        assert part in text


def test_a_limit_shows_and_binds_what_there_is_and_then_raises(ready, server):
    server.add(Say("So far", calls=[("python", {"code": "1"})]))
    ready.run("%%paladin define a --tools python --max-loops 1\nx")
    cell = ready.run("%%paladin a --into r\nGo")
    assert "--max-loops" in cell.error
    assert "So far" in cell.html
    assert ready.value("r.output") == "So far"


def test_an_unreachable_server_is_one_line_and_the_conversation_survives(ready, server):
    server.add("first", "second")
    ready.run("%%paladin\nOne")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ready.run(f"%paladin model --base-url http://127.0.0.1:{closed.getsockname()[1]}/v1")
        [line] = ready.run("%%paladin\nLost").outputs[-1]["traceback"]
    assert "127.0.0.1" in line
    ready.run(f"%paladin model --base-url {server.url}")
    ready.run("%%paladin\nTwo")
    assert said(server) == ["One", "Two"]


def test_the_kernel_survives_exit_and_input_in_a_model_s_code(ready, server):
    server.add(code("exit()", "quit()", "input()"), "ok")
    cell = ready.run("%%paladin\nGo", answers=[])
    assert (cell.error, cell.reply["payload"]) == (None, [])
    assert [text.split(":")[1].strip() for text in said(server, "tool")] == [
        "SystemExit",
        "SystemExit",
        "EOFError",
    ]


def test_a_connection_that_is_kept_keeps_no_widget(ready, server):
    def widgets():
        ready.run("import gc, ipywidgets; gc.collect()")
        return ready.value("sum(issubclass(type(o), ipywidgets.Widget) for o in gc.get_objects())")

    server.add(code("6 * 7"), "42")
    before = widgets()
    cell = ready.run("%%paladin\nGo", answers=[])
    assert any(message["msg_type"] == "comm_open" for message in cell.messages)
    assert widgets() <= before


def test_an_interrupt_mid_stream_closes_the_connection(ready, server):
    server.add(Say("Half", hold=threading.Event()), "ok")
    cell = ready.run("%%paladin\nOne", interrupt_when=lambda cell: server.requests)
    assert cell.error.startswith("KeyboardInterrupt")
    assert server.hung_up.wait(30)
    assert ready.run("%%paladin\nTwo").error is None


@pytest.mark.parametrize(
    "cell",
    ["%%paladin a\nGo", "import paladin_nb as pal\nawait pal.arun(a.replace(memory=True), 'Go')"],
)
def test_an_interrupt_in_the_second_call_keeps_the_first_and_skips_the_third(
    ready, server, tmp_path, cell
):
    flag = tmp_path / "running"
    server.add(
        code("6 * 7", f"open({str(flag)!r}, 'w').close()\nwhile True: pass", "third = 1"), "ok"
    )
    ready.run("%%paladin define a --tools python\nx")
    assert ready.run(cell, interrupt_when=lambda cell: flag.exists(), timeout=50).error
    assert ready.run("%%paladin a\nAgain").error is None
    assert [text[:6] for text in said(server, "tool")] == ["42", "Error:", "Error:"]
    assert not ready.value("'third' in globals()")


def test_a_run_inside_a_tool_shows_its_code_before_asking(ready, server):
    server.add(Say(calls=[("ask", {})]), code("inner = 'visible'"), "inner done", "outer done")
    ready.run("import paladin_nb as pal\ndef ask(): return pal.run(pal.ANALYST, 'Go').output")
    ready.run("%%paladin define a --tools ask\nx")
    cell = ready.run("%%paladin a --approve ask\nGo", answers=["y"])
    assert "visible" in str(cell.shown_at_prompts)
    assert said(server, "tool") == ["inner done"]


class TestMemoryFollowsCells:
    @pytest.fixture(autouse=True)
    def answers(self, server):
        server.add(*["ok"] * 6)

    def test_a_cell_that_runs_again_replaces_its_turn_and_sees_only_earlier_ones(
        self, ready, server
    ):
        for id, text in [("a", "A"), ("b", "B"), ("c", "C"), ("b", "new B")]:
            ready.run(f"%%paladin\n{text}", cell_id=id)
        assert said(server) == ["A", "new B"]
        ready.run("%%paladin\nD", cell_id="d")
        assert said(server) == ["A", "new B", "C", "D"]

    def test_a_deleted_or_rewritten_cell_s_turn_goes(self, ready, server):
        for id in "abc":
            ready.run(f"%%paladin\n{id}", cell_id=id)
        ready.run("1 + 1", cell_id="b", deleted_cells=["a"])
        ready.run("%%paladin\nd", cell_id="d")
        assert said(server) == ["c", "d"]

    def test_a_re_run_that_gets_no_reply_leaves_the_turn_in_its_place(self, ready, server):
        for id in "ab":
            ready.run(f"%%paladin\n{id}", cell_id=id)
        assert ready.run("%%paladin --model local:./no.gguf\nlost", cell_id="a").error
        ready.run("%%paladin\nc", cell_id="c")
        assert said(server) == ["a", "b", "c"]

    def test_with_no_cell_id_turns_are_appended_until_cleared(self, ready, server):
        ready.run("%%paladin\nOne")
        ready.run("%%paladin\nOne")
        assert said(server) == ["One", "One"]
        assert "remembers 2 turns" in ready.run("%paladin memory").stdout
        assert "remembers 0 turns" in ready.run("%paladin memory --clear\n%paladin memory").stdout

    @pytest.mark.parametrize(
        ("option", "seen"),
        [("", 1), ("--conversation paladin --memory off", 1), ("--conversation paladin", 2)],
    )
    def test_agents_share_a_conversation_only_by_name(self, ready, server, option, seen):
        ready.run("%%paladin\nOne")
        ready.run(f"%%paladin define other {option}\nx")
        ready.run("%%paladin other\nTwo")
        assert len(said(server)) == seen


def test_export_puts_the_last_run_in_the_cell_s_place_or_in_a_file(ready, server, tmp_path):
    server.add(code("total = 6 * 7"), "42")
    ready.run("%%paladin --into r\nMultiply")
    cell, source = (
        ready.run("%paladin export"),
        "# Question: Multiply\n\ntotal = 6 * 7\n\n# Answer: 42",
    )
    [payload] = cell.reply["payload"]
    assert (payload["text"], payload["replace"]) == (f"# %paladin export\n\n{source}", True)
    assert cell.stdout.strip() == source
    ready.run(f"%paladin export r --to '{tmp_path / 'my run.py'}'")
    assert (tmp_path / "my run.py").read_text().strip() == source
