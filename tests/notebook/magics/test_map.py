"""`%%paladin map` in a real kernel."""

import os
import threading

import pytest

from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.kernel import Kernel
from tests.support.maps import prompt_in

SET_UP = """\
import pandas, paladin_nb as pal
reviews = pandas.DataFrame({"text": [f"review {n}" for n in range(12)]})
tagger = pal.Paladin(name="tagger", system_prompt="Tag it.")
"""
MAP = "%%paladin map tagger reviews --into tagged {}\n{{text}}"


def shout(body):
    return prompt_in(body).upper()


@pytest.fixture
def kernel(ready):
    assert ready.run(SET_UP).error is None
    return ready


def summary(cell):
    return next(output for output in cell.outputs if "paladin" in output.get("metadata", {}))


def test_the_options_shape_the_frame_and_a_limit_shows_an_estimate(kernel, server):
    server.add(*['{"value": 4}'] * 2)
    options = "--limit 2 --output int --prefix n_ --concurrency 1 --model compatible:other"
    cell = kernel.run(MAP.format(options))
    assert kernel.value("tagged.drop(columns='text').to_dict('list')") == {
        "n_output": [4, 4],
        "n_error": [None, None],
        "n_tokens": [15, 15],
    }
    assert [body["model"] for body in server.requests] == ["other", "other"]
    assert "first 2 of 12 rows · 2 answered" in cell.text
    assert "The other 10 rows would take about 150 tokens (cost unknown)." in cell.text


def test_the_summary_counts_doubts_and_names_their_rows(kernel):
    # IPython 7 adds a folder to the path that has a `tests` of its own.
    kernel.run("import sys; sys.path = [each for each in sys.path if 'IPython' not in each]")
    kernel.run("from tests.support import maps")
    kernel.run("tagger = tagger.replace(model=maps.doubting('review 1', 'review 11'))")
    cell = kernel.run(MAP.format(""))
    assert "12 answered · 2 in doubt" in cell.text
    assert "2 rows in doubt (1, 11): Unsure." in cell.text
    assert kernel.value("[*tagged.doubts.dropna().index]") == [1, 11]


@pytest.mark.parametrize("rows", [2, 30])
def test_a_failure_is_printed_once(kernel, server, rows):
    server.add(*[Fail(422, "No such luck")] * rows)
    kernel.run(f"reviews = pandas.DataFrame({{'text': range({rows})}})")
    cell = kernel.run(MAP.format("--concurrency 1"))
    assert f"{cell.html} {cell.stderr} {cell.error}".count("No such luck") == 1
    assert f"{cell.text} {cell.error}".count("No such luck") == 1


def test_the_summary_groups_failures_by_cause_and_keeps_text_as_text(kernel, server):
    def answer(body):
        number = int(prompt_in(body).split()[1])
        if number in (3, 5, 8):
            return Fail(400, f"<img src=x> context length exceeded by {number * 99} in r{number}")
        return Fail(400, "Malformed.") if number == 7 else "<script>alert(1)</script>"

    server.add(*[answer] * 12)
    cell = kernel.run(MAP.format(""))
    assert cell.error is None
    assert len(cell.outputs) == 1
    assert "12 rows · 8 answered · 4 failed" in cell.text
    assert "3 rows failed (3, 5, 8): compatible:m cannot take a request this long" in cell.text
    assert "Row 7 failed: compatible:m rejected the request" in cell.text
    assert "&lt;script" in cell.html
    assert "<script" not in cell.html
    assert "<img" not in cell.html


def test_an_interrupt_binds_the_finished_rows_after_showing_progress(kernel, server):
    server.add(*[shout] * 4, Say("never", hold=threading.Event()))
    cell = kernel.run(
        MAP.format("--concurrency 1"),
        answers=[],
        interrupt_when=lambda cell: "4 of 12 rows done" in cell.html and len(server.requests) > 4,
    )
    live = [m["content"].get("data", {}).get("text/html", "") for m in cell.messages]
    last = [html for html in live if "rows done" in html][-1]
    for shown in ("0 failed", "0 replayed", " rows/", " left", "60 tokens so far", "REVIEW 3"):
        assert shown in last
    assert cell.error.startswith("KeyboardInterrupt")
    assert [output["output_type"] for output in cell.outputs] == ["display_data", "error"]
    assert "4 answered · 8 not run" in cell.text
    assert kernel.value("tagged.output.dropna().tolist()") == [f"REVIEW {n}" for n in range(4)]
    assert server.hung_up.wait(30)


def test_always_approves_a_tool_for_every_row(kernel, server):
    def answer(body):
        last = body["messages"][-1]
        return last["content"] if last["role"] == "tool" else Say(calls=[("python", {"code": "7"})])

    server.add(*[answer] * 6)
    kernel.run("%paladin approve ask\ntagger = tagger.replace(tools=['python'])")
    cell = kernel.run(MAP.format("--limit 3"), answers=["a"])
    assert len(cell.prompts) == len(cell.outputs) == 1
    assert kernel.value("tagged.output.tolist()") == ["7"] * 3


def test_the_python_call_leaves_the_cells_own_output(kernel, server):
    server.add(shout)
    cell = kernel.run("print('mine')\n_ = await pal.amap_rows(tagger, reviews, '{text}', limit=1)")
    assert cell.text.startswith("mine\ntagger · first 1 of 12 rows")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("map tagger review\n{text}", "no variable named 'review'. Did you mean 'reviews'?"),
        ("map tager reviews\n{text}", "Did you mean 'tagger'?"),
        ("map tagger tagger\n{text}", "not a Paladin"),
        ("map tagger reviews\n{txt}", "Did you mean 'text'?"),
        ("map tagger reviews\n", "no {column} field"),
        ("map tagger\n{text}", "required: FRAME"),
        ("map tagger reviews --client tagger\n{text}", "must be a dask.distributed.Client"),
        ("map tagger reviews --into reviews\n{text}", "would replace reviews"),
    ],
)
def test_a_mistake_gives_one_line(kernel, cell, message):
    [output] = kernel.run(f"%%paladin {cell}").outputs
    [line] = output["traceback"]
    assert message in line


def test_frames_are_completed(kernel):
    assert kernel.complete("%%paladin map tagger re") == ["reviews"]


def test_a_killed_kernel_resumes_and_a_replay_shows_the_same_summary(tmp_path):
    alive = threading.Event()

    def answer(body):
        if prompt_in(body) == "review 9":
            return Fail(413, "Too large.")
        return Say(shout(body), hold=alive if prompt_in(body) == "review 5" else None)

    def opened(kernel):
        assert kernel.run(f"%load_ext paladin_nb\n{SET_UP}").error is None
        return kernel

    with ChatServer(answer) as server:
        env = {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}
        with Kernel(tmp_path, env) as kernel:
            opened(kernel).client.execute(MAP.format("--concurrency 1"))
            server.wait_for_requests(6, timeout=120)
            os.kill(kernel.pid, 9)
        alive.set()
        with Kernel(tmp_path, env) as kernel:
            live = opened(kernel).run(MAP.format(""), answers=[])
            assert len(server.requests) == 6 + 7
            replayed = kernel.run("%paladin replay strict") and kernel.run(MAP.format(""))
            assert len(server.requests) == 6 + 7
            kernel.run("%paladin replay auto")
            kernel.run(MAP.format("--fresh --limit 2"))
            assert len(server.requests) == 6 + 7 + 2
    assert [each["data"] for each in live.outputs] == [each["data"] for each in replayed.outputs]
    facts = [summary(cell)["metadata"]["paladin"] for cell in (live, replayed)]
    assert [(each["replayed"], each["replayed_rows"]) for each in facts] == [(False, 5), (True, 12)]
    assert facts[0]["records"] == facts[1]["records"]
    assert [(tmp_path / "paladin_records" / id).is_file() for id in facts[0]["records"]] == [
        True
    ] * 2


@pytest.mark.parametrize("line", ["%%paladin map tagger reviews", "%%paladin tagger"])
def test_into_takes_no_name_that_holds_the_user_s_own_value(kernel, server, line):
    for value in ("reviews.copy()", "[1]", "reviews.text", "0", "'text'", "len"):
        kernel.run(f"mine = before = {value}")
        assert "--into would replace" in kernel.run(f"{line} --into mine\n{{text}}").error
        assert kernel.value("mine is before")
    assert server.requests == []


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_into_replaces_none_a_result_and_a_map_s_frame(kernel, server, library):
    server.add(*[shout] * 5)
    kernel.run(f"import {library}; one = {library}.DataFrame({{'text': ['a']}}); out = None")
    ask, map_ = "%%paladin tagger --into out\nHi", "%%paladin map tagger one --into out\n{text}"
    for cell in (ask, map_, map_, "out = pal.map_rows(tagger, one, '{text}')", ask):
        assert kernel.run(cell).error is None


@pytest.mark.parametrize("failure", [Fail(400, "Malformed."), Fail(401, "Bad key.")])
def test_a_map_that_answers_no_row_keeps_the_earlier_result_and_says_so(kernel, server, failure):
    server.add(shout, failure)
    kernel.run(MAP.format("--limit 1"))
    assert "tagged still holds its earlier result" in kernel.run(MAP.format("--limit 1")).stderr
    assert kernel.value("tagged.output.tolist()") == ["REVIEW 0"]


def test_with_no_into_the_frame_is_the_cell_s_value(kernel, server):
    server.add(shout, shout)
    cell = kernel.run("%%paladin map tagger reviews --limit 1\n{text}")
    assert [each["output_type"] for each in cell.outputs] == ["display_data", "execute_result"]
    assert kernel.value("_.output.tolist()") == ["REVIEW 0"]


def test_expect_shows_a_report_under_the_summary(kernel, server):
    server.add(*[lambda body: "<b>odd</b>" if prompt_in(body)[-1] in "1357" else "even"] * 12)
    kernel.run("reviews['gold'] = ['Even', '<b>odd</b>'] * 5 + [None, None]")
    cell = kernel.run(MAP.format("--expect gold"))
    report = cell.outputs[1]["data"]
    assert "output against gold · 90.0% right · 95% interval 59.6% to 98.2%" in report["text/plain"]
    assert "15 tokens a row" in report["text/plain"]
    assert "review 9  <b>odd</b>  ✗ even" in report["text/plain"]
    assert "random sample" in report["text/html"]
    assert "<b>" not in report["text/html"]
    both = kernel.run("pal.compare({'a': tagged, 'b': tagged.assign(output='even')}, 'gold')")
    assert "The difference between a and b could be chance (p = 0.125)" in both.html


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--expect txt", "Did you mean 'text'?"),
        ("--expect text", "gives the answer away"),
        ("--expect gold --output Two", "--column, one of a, b"),
        ("--column a", "--expect"),
    ],
)
def test_expect_is_checked_before_any_call(kernel, server, line, message):
    kernel.run("import pydantic; Two = pydantic.create_model('Two', a=(int, ...), b=(int, ...))")
    kernel.run("reviews['gold'] = 1")
    assert message in kernel.run(MAP.format(line)).error
    assert server.requests == []
