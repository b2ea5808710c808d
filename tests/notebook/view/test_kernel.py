import json

import pytest

from tests.notebook.shell import WIDGET, Parsed
from tests.support.kernel import Kernel

SETUP = """
%load_ext paladin_nb
import json, time
from IPython.display import clear_output
import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call

def agent(*steps, delay=0, **options):
    model = ScriptedLlm(*steps, delay=delay)
    return pal.Paladin(name="ada", system_prompt="Help.", model=model, tools=["python"], **options)

def recorded(said, delay, **more):
    reply = pal.Reply(pal.Message(role="assistant", content=said), **more)
    return agent().replace(model=ScriptedLlm(reply, delay=delay, recorded=True))

def answers_in(ids):
    files = (json.load(open(f"paladin_records/{id}")) for id in ids)
    return [record["content"]["message"]["content"] for record in files]
"""
PLOT = "import matplotlib.pyplot as plt; plt.plot([1]); print('drawn')"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("view")) as kernel:
        assert kernel.run(SETUP).error is None
        yield kernel


@pytest.fixture
def kernel(started):
    started.run("%paladin approve auto")
    return started


def ask(kernel, steps, options="", **run):
    assert kernel.run(f"ada = agent({steps}, memory=False)").error is None
    return kernel.run(f"%%paladin ada {options}\nWhich?", **run)


def sent(cell, kind):
    return [message["content"] for message in cell.messages if message["msg_type"] == kind]


def test_the_live_view_gives_way_to_what_a_headless_run_shows(kernel):
    steps = f"call('python', code={PLOT!r}), 'A line.'"
    watched, headless = ask(kernel, steps, "--approve ask", answers=["y"]), ask(kernel, steps)
    assert any(WIDGET in output["data"] for output in sent(watched, "display_data"))
    assert len(sent(watched, "comm_open")) == len(sent(watched, "comm_close"))
    assert [output["data"] for output in watched.outputs] == [o["data"] for o in headless.outputs]
    assert [sorted(output["data"]) for output in headless.outputs] == [
        ["text/html", "text/plain"],
        ["image/png", "text/plain"],
    ]
    assert {m["msg_type"] for m in headless.messages} == {"status", "execute_input", "display_data"}


def test_approval_shows_all_of_the_code_with_hidden_characters_spelled_out(kernel):
    code = "x = '://a:'; y = '@'  # \u202e\r\x1b[2K\n" + "z = 1\n" * 5000 + "last = 1"
    cell = ask(kernel, f"call('python', code={code!r}), 'No.'", "--approve ask", answers=["?", "n"])
    assert len(cell.prompts) == 2
    spelled = code.replace("\u202e\r\x1b", r"\u202e\r\x1b")
    request = next(o["data"] for o in sent(cell, "display_data") if "wants" in str(o["data"]))
    assert Parsed(request["text/html"]).text == f"ada wants to run this code:{spelled}"
    assert spelled in request["text/plain"]
    assert "wants to" not in cell.html


def test_under_capture_the_prompt_itself_shows_the_code(kernel):
    code = (
        "%%capture\n%paladin approve ask\npal.run(agent(call('python', code='6 * 7'), 'Ok.'), 'Go')"
    )
    [prompt] = kernel.run(code, answers=["y"]).prompts
    assert prompt.startswith("ada wants to run this code:\n\n6 * 7")


def test_an_interrupt_at_the_prompt_leaves_a_static_output(kernel):
    cell = ask(kernel, "call('python', code='1')", "--approve ask", answers=[KeyboardInterrupt])
    assert cell.error.startswith("KeyboardInterrupt")
    assert "■ interrupted" in cell.text
    assert cell.data(WIDGET) == []


def test_a_call_shows_as_running_while_its_code_holds_the_kernel(kernel):
    def is_running(cell):
        return "running…" in json.dumps([m["content"] for m in cell.messages], ensure_ascii=False)

    steps = "call('python', code='while True: time.sleep(0.01)')"
    cell = ask(kernel, steps, answers=[], interrupt_when=is_running)
    assert cell.error.startswith("KeyboardInterrupt")


def test_a_secret_is_asked_for_only_where_someone_can_answer(kernel, server):
    server.add("Hello.")
    code = "%%paladin --model deepseek:m\nHi"
    kernel.run(f"%env DEEPSEEK_BASE_URL={server.url}")
    unasked, asked = kernel.run(code), kernel.run(code, answers=["typed-key-1234"])
    assert "DEEPSEEK_API_KEY" in unasked.error
    assert (len(asked.prompts), asked.error) == (1, None)
    assert server.headers[-1]["authorization"] == "Bearer typed-key-1234"


def test_a_loop_of_runs_leaves_the_users_output_and_one_list_of_records(kernel):
    code = """
print("mine")
for n in range(100):
    pal.run(recorded(f"r{n}", 0.7 * (n in (1, 2)), notes=("Cut.",)), "Loop")
print("mine too")"""
    cell = kernel.run(code, answers=[])
    assert (cell.stdout, cell.stderr) == ("mine\nmine too\n", "ada: Cut.\n")
    assert sent(cell, "clear_output") == []
    assert len(sent(cell, "comm_open")) == len(sent(cell, "comm_close")) > 0
    displays = [output for output in cell.outputs if "data" in output]
    assert [output["data"] for output in displays] == [{}] * 4
    ids = displays[-1]["metadata"]["paladin"]["records"]
    assert kernel.value(f"answers_in({ids})") == [f"r{n}" for n in range(100)]


def test_the_live_view_and_the_records_outlast_the_users_clear_output(kernel):
    code = "for n in 'ab':\n    pal.run(recorded(n, 0.7), 'Clear')\n    clear_output()"
    cell = kernel.run(code, answers=[])
    assert sum(WIDGET in output["data"] for output in sent(cell, "display_data")) == 2
    [ids] = [output["metadata"]["paladin"]["records"] for output in cell.outputs]
    assert kernel.value(f"answers_in({ids})") == ["a", "b"]


def test_a_python_call_leaves_prints_figures_and_a_limit(kernel):
    cell = kernel.run(f"r = pal.run(agent(call('python', code={PLOT!r}), max_loops=1), 'Go')")
    assert cell.stdout == "drawn\n"
    assert len(cell.data("image/png")) == 1
    assert "ada: Loop limit reached." in cell.stderr
    assert cell.html == ""


def test_a_result_displays_its_answer_and_footer_alone(kernel):
    ask(kernel, f"call('python', code={PLOT!r}), 'A **line**.'", "--into result")
    cell = kernel.run("result")
    assert cell.text.startswith("A **line**.\n\nscripted · 2 loops · ")
    assert "<strong>line</strong>" in cell.html
    assert len(cell.outputs) == 1
    assert "drawn" not in cell.html
    assert kernel.run("pal.PaladinResult(output='Bare.', execution_time_ms=5)").text == "Bare."
