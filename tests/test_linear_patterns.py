"""No text, however odd, takes more than linear time to read.

The texts are so long that quadratic work would take minutes, and a watchdog ends it.
"""

import json
import re
import signal
from contextlib import suppress

import pandas
import pytest
from pydantic import BaseModel

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support import pumping
from tests.support.pumping import Pump, check, find, pumps_for, watchdog

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a CPU timer"),
]

Address = find("Address")
ChatReader = find("ChatReader")
TextSplitter = find("TextSplitter")
Endpoint = find("Endpoint")
Template = find("Template")
MARKDOWN, Text = find("MARKDOWN", "Text")
MAX_FLOW_CHARACTERS = find("MAX_FLOW_CHARACTERS")
answer_type = find("answer_type")
cause_of = find("cause_of")
code_html = find("code_html")
fill, _ = find("fill", "marks")
mentioned, quoted, unspaced = find("mentioned", "quoted", "unspaced")
markdown_html = find("markdown_html")
may_become_call, written_calls = find("may_become_call", "written_calls")
parse_flow = find("parse_flow")
read_column = find("read_column")
read_results = find("read_results")
unsupported_numbers = find("unsupported_numbers")

SIZE = 500_000
RUNS = [*" \n\t`~[]{}()$1\"'|\\a", "```\n", "```json\n", " \n", "1,", "{x}", "{{x}}", "` "]


class Finding(BaseModel):
    count: int


def test_an_opening_fence_and_2000_newlines_is_just_a_wrong_answer():
    runaway = "```json" + "\n" * 2000
    model = ScriptedLlm(runaway, runaway, '```json\n\n{"count": 2}\n```\n')
    with model, watchdog("A typed answer"):
        result = pal.run(pal.Paladin(system_prompt="Count.", model=model, output=Finding), "Go")
    assert (result.value, result.output) == (Finding(count=2), '{"count": 2}')


@pytest.mark.parametrize("module", pumping.modules_with_patterns())
def test_every_pattern_is_linear(module):
    for pattern, method in pumping.patterns_in(module):
        check(f"{pattern}.{method}", pumping.reader(pattern, method), pumps_for(pattern), SIZE)


def test_patterns_are_found_with_the_way_they_are_used(tmp_path, monkeypatch):
    assert any(name.startswith("paladin_nb.battalions") for name in pumping.modules_with_patterns())
    (tmp_path / "sample_patterns.py").write_text(
        "import re\nWORD = re.compile('a+')\n"
        "def read(text):\n    return WORD.match(text), re.sub('b+', '', text)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    found = [(each.pattern, method) for each, method in pumping.patterns_in("sample_patterns")]
    assert found == [("a+", "match"), ("b+", "sub")]


@pytest.mark.parametrize("source", [r"\s+$", r"\(HTTP \d.*\)", r"x(a+)+b", r"^ *\|? *-"])
def test_a_pattern_that_is_not_linear_is_caught(source, monkeypatch):
    monkeypatch.setattr(pumping, "CPU_SECONDS", 0.1)
    pattern = re.compile(source)
    with pytest.raises(pytest.fail.Exception, match="of CPU"):
        check(source, pumping.reader(pattern, "search"), pumps_for(pattern), SIZE)


def test_the_complaints_that_are_sought_in_a_rejection_are_linear():
    formats = [each._extras for each in find("ADAPTERS").values()]
    assert len(formats) >= 3
    for extra in (extra for extras in formats for extra in extras):
        pattern = re.compile(extra.complaint)
        check(pattern, pattern.search, pumps_for(pattern), SIZE)


def read_task(text):
    return fill(text, {"x": 1}), mentioned(text, {"x": 1}), quoted(text), unspaced(text, {})


def read_numbers(text):
    request = pal.LlmRequest("", (pal.Message(role="user", content=text.replace("7", "8")),))
    return unsupported_numbers(text, request)


# Each reader, what its texts may begin with, and the runs that mean something to it alone.
READERS = {
    "typed answer": (
        answer_type(Finding).read,
        ["```json", "```\n{}\n", '{"count": '],
        ["\n```", '{"a":'],
    ),
    "task": (read_task, ["```\n", "{", "`x"], ["{x", "~~~\n"]),
    "template": (lambda text: Template(text, ["x"]).fill, ["{x}", "{"], ["{x", '{"a"}']),
    "flow": (
        lambda text: parse_flow(text[:MAX_FLOW_CHARACTERS]),
        ["a -> b if ", "a -> b if /"],
        ["a,", "a->", "a\n", "#"],
    ),
    "written calls": (
        lambda text: (may_become_call(text), written_calls(text, ())),
        ["```json", '{"name": "'],
        ["<tool_call>", "{}", "[]"],
    ),
    "cause of a failure": (cause_of, ["(HTTP 400"], ["(HTTP 400"]),
    "printed results": (read_results, ["SQL ", "SQL [1, "], ["\nSQL "]),
    "cell of a table": (lambda text: read_column(pandas.Series([text])), ["$1"], ["1 (", "1:"]),
    "store's URL": (Address.parse, ["redis://", "sqlite:///a?timeout="], ["@", ":", "%", "&"]),
    "driver's message": (Address("redis", "", 1, password="a a").conceal, ["://"], ["a ", "://"]),
}


@pytest.mark.parametrize("name", READERS)
def test_a_reader_is_linear_on_long_runs(name):
    read, prefixes, own_runs = READERS[name]

    def read_or_refuse(text):
        with suppress(ValueError, pal.ConfigurationError):
            read(text)

    pumps = [
        Pump(prefix, unit, suffix)
        for prefix in ("", *prefixes)
        for unit in (*RUNS, *own_runs)
        for suffix in ("", "`!")
    ]
    check(name, read_or_refuse, pumps, SIZE // 2)


@pytest.mark.parametrize(
    ("read", "make"),
    [
        (read_task, lambda: " ".join("a" + "`" * n for n in range(1, 1500)) + "." * 800_000),
        (cause_of, lambda: "(HTTP 400" * 200_000),
        (read_numbers, lambda: " ".join(f"7{n}" for n in range(40_000))),
        (READERS["template"][0], lambda: "{x}" + f"{{{{{'é€' * 20}}}}}" * 100_000),
    ],
    ids=[
        "unclosed code spans",
        "statuses",
        "numbers",
        "escaped braces",
    ],
)
def test_a_reader_is_linear_on_its_worst_text(read, make, request):
    text = make()
    with watchdog(request.node.name):
        read(text)


def test_a_call_whose_name_comes_with_every_fragment_is_read_in_linear_time():
    reader = ChatReader(pal.LlmRequest("", ()), Endpoint("compatible", "m", "http://localhost"))
    fragments = ['{"rows": [', *["{", '"a": 1', "},"] * 15_000, "{}]}"]
    with watchdog("A call in fragments"):
        for fragment in fragments:
            part = {"function": {"name": "f", "arguments": fragment}}
            reader.read({"choices": [{"delta": {"tool_calls": [part]}}]})
    [call] = reader.conclude()[-1].message.calls
    assert len(json.loads(call.arguments)["rows"]) == 15_001


@pytest.mark.parametrize(
    ("pump", "size"),
    [
        *((Pump("a", unit, "a"), SIZE) for unit in ' `[$1"|*&<\\'),
        (Pump("```json", "\n"), 100_000),
        (Pump("", "$$a\n# a\n"), 30_000),
        (Pump("", "> # a\nb\n"), 20_000),
        (Pump("", "|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n"), 20_000),
    ],
    ids=lambda value: f"{value!r:.50}",
)
def test_markdown_is_rendered_in_linear_time(pump, size):
    with watchdog(f"Markdown of {pump!r:.80}"):
        assert markdown_html(pump.text(size))


def test_references_do_not_multiply_a_long_address():
    text = f"[a]: https://example.org/{'a' * 10_000}\n\n" + "[a] " * 1000
    assert len(markdown_html(text)) < 10 * len(text)


def test_a_long_ordinary_reply_is_still_rendered():
    html = markdown_html("| a | b |\n|-|-|\n" + "| 1 | |\n" * 2000 + "\n" + "> - a\n" * 2000)
    assert (html.count("<tr"), html.count("<li"), html.count("<blockquote")) == (2001, 2000, 1)


def test_markdown_that_is_too_costly_is_shown_as_the_text_it_is():
    html = markdown_html("<b>" + "*" * SIZE)
    assert html.endswith(f"&lt;b&gt;{'*' * SIZE}</pre>")


@pytest.mark.parametrize(
    ("language", "pump"),
    [
        ("c", Pump("int f()", "\n", "!")),
        ("r", Pump('"', "a")),
        ("js", Pump("", '\\"\n')),
        ("diff", Pump("", " ", "!")),
        ("python", Pump("", " \n", "!")),
        ("json", Pump('"', "\\")),
    ],
)
def test_code_is_highlighted_in_linear_time(language, pump):
    with watchdog(f"{language} of {pump}"):
        assert code_html(pump.text(190_000), language)


def test_code_with_a_long_blank_is_left_uncoloured():
    assert "<span" not in code_html("int " + " " * 7000 + "!", "c")


@pytest.mark.parametrize("pump", [Pump("", " "), Pump("```\n", "a\n\n"), Pump("", "|-\n")])
def test_growing_text_is_cut_in_linear_time(pump):
    with watchdog(f"Cutting {pump}"):
        assert TextSplitter(MARKDOWN).advance(Text(pump.text(SIZE), MARKDOWN))[0]
