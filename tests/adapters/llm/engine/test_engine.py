"""The real engine with the smallest real model. What it writes is poor, but must be well formed."""

import asyncio
import json
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import aclosing
from pathlib import Path

import gguf
import jsonschema_rs
import pandas
import psutil
import pytest

import paladin_nb as pal
from paladin_nb.adapters.llm.local import LocalLlm
from tests.support.engine import one_thread as one_thread, weights as weights
from tests.support.kernel import REPOSITORY
from tests.support.llm import as_a_model_sees, python_tool, user_message
from tests.support.weights import engines

pytestmark = pytest.mark.engine

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ANALYST, PYTHON = pal.ANALYST.system_prompt, python_tool()
STORY = "Write a very long story about a lighthouse."
YES_OR_NO = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
WEATHER = pal.Armament(
    name="weather.now",
    description="The weather in a city.",
    parameters={
        "type": "object",
        "properties": {"city": {"type": "string", "maxLength": 20}, "unit": {"enum": ["C", "F"]}},
        "required": ["city", "unit"],
    },
)
TEMPLATE_WITH_TOOLS = """
{%- if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def asking(task, system="Help the user.", **options):
    return pal.LlmRequest(system, (user_message(task),), **options)


async def ask(request, model=MODEL):
    *deltas, reply = [event async for event in LocalLlm(model).stream(request)]
    return deltas, reply


async def test_the_converted_model_answers_and_streams():
    deltas, reply = await ask(asking("What is the capital of France? Answer in one word."))
    assert "Paris" in reply.message.content
    assert "".join(delta.text for delta in deltas).rstrip() == reply.message.content
    assert (reply.model, reply.usage.dollars) == ("SmolLM2-135M-Instruct", 0.0)
    assert reply.usage.prompt_tokens > reply.usage.completion_tokens > 0


async def test_the_server_is_on_loopback_and_wants_a_key_that_is_kept_hidden():
    async with engines.using(MODEL) as engine:
        key = engine.chat().endpoint.api_key
    assert engine.address.startswith("http://127.0.0.1:")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="401"):
        direct.open(f"{engine.address}/v1/chat/completions", b"{}")
    process = psutil.Process(engine.child.pid)
    assert key not in str(process.cmdline()) + str(process.environ()) + as_a_model_sees(key)


async def test_a_question_about_a_table_streams_two_programs_that_are_run_in_one_call():
    async def look(read):
        return read({"pets": pandas.DataFrame({"age": [1, 2]})}, True)

    # With an output type and no stray word, so small a model has no way round writing them.
    schema = {"type": "object", "properties": {"age": {"type": "number"}}}
    request = asking("What is the age of pets?", ANALYST, tools=(PYTHON,), output_schema=schema)
    *deltas, reply = [event async for event in LocalLlm(MODEL, look).stream(request)]
    (call,) = reply.message.calls
    assert len(deltas) > 3
    assert all(isinstance(delta, pal.CallDelta) for delta in deltas)
    assert "db.sql(" in call.parsed()["code"]
    assert "def with_pandas(" in call.parsed()["code"]
    assert reply.usage.cache_read_tokens > 2000  # The worked examples had been read beforehand.


async def test_a_call_fits_its_schema():
    _, reply = await ask(asking("Call weather.now for Rome, in C.", tools=(WEATHER,)))
    assert reply.message.calls
    for call in reply.message.calls:
        assert call.name == "weather.now"
        jsonschema_rs.validate(WEATHER.parameters, call.parsed())


async def test_a_request_may_follow_a_stream_at_once_although_the_server_hangs_up():
    async with engines.using(MODEL) as engine:
        llm = engine.chat()
        for _ in range(8):
            *_, reply = [event async for event in llm.stream(asking(STORY, max_tokens=2))]
            assert reply.usage.completion_tokens == 2


async def test_parallel_typed_answers_fit_a_schema_that_the_task_does_not_hint_at():
    schema = {
        "type": "object",
        "$defs": {"Mood": {"enum": ["glad", "sad"]}},
        "properties": {
            "moods": {"type": "array", "items": {"$ref": "#/$defs/Mood"}, "maxItems": 2},
            "stars": {"oneOf": [{"type": "integer", "minimum": 7, "maximum": 9}, {"type": "null"}]},
            "word": {"type": "string", "maxLength": 6, "pattern": "^(?!zz)"},
        },
        "required": ["moods", "stars", "word"],
    }
    tasks = ["Say hello.", "Count to three.", "Name a <|im_end|> tree."]
    for _, reply in await asyncio.gather(*(ask(asking(t, output_schema=schema)) for t in tasks)):
        jsonschema_rs.validate(schema, json.loads(reply.message.content))


async def test_replies_vary_with_a_temperature_and_not_without():
    engines.stop()  # What parallel requests leave in the slots depends on their timing.
    word = {"type": "string", "pattern": "^[a-z]{8,12}$"}
    schema = {"type": "object", "properties": {"word": word}, "required": ["word"]}

    async def varies(temperature, tries):
        request = asking("Make up a word.", output_schema=schema, temperature=temperature)
        first = (await ask(request))[1].message.content
        for _ in range(tries):
            if (await ask(request))[1].message.content != first:
                return True
        return False

    assert not await varies(None, tries=2)
    assert await varies(2.0, tries=40)  # The samples are not seeded, and may agree by chance.


def test_the_command_prepares_a_model_and_its_reading_of_the_examples(weights):
    command = [sys.executable, "-m", "paladin_nb.adapters.llm.local", MODEL]
    for old in Path(weights.folder).glob("*.prefix"):
        old.unlink()
    assert "SmolLM2-135M-Instruct is ready" in subprocess.check_output(command, text=True)
    assert len([*Path(weights.folder).glob("*.prefix")]) == 1


async def test_a_task_past_the_context_is_refused_and_old_turns_are_dropped_with_a_note():
    long = user_message("1 2 3 " * 3000)
    with pytest.raises(pal.ContextOverflow):
        await ask(pal.LlmRequest("", (long,)))
    history = ((long, pal.Message(role="assistant", content="Yes.")),)
    _, reply = await ask(asking("Is grass green?", history=history, output_schema=YES_OR_NO))
    assert "1 earlier turn" in reply.notes[0]


async def test_an_engine_that_dies_mid_reply_is_named_and_started_again(weights):
    async with aclosing(LocalLlm(MODEL).stream(asking(STORY))) as events:
        await anext(events)
        engines.running[weights.path].child.kill()
        with pytest.raises(pal.LlmError, match="engine of SmolLM2-135M-Instruct ended") as raised:
            [event async for event in events]
    assert raised.value.is_retryable
    _, reply = await ask(asking("Is grass green?", output_schema=YES_OR_NO))
    assert "ok" in json.loads(reply.message.content)


async def test_abandoned_replies_free_their_slots():
    for _ in range(6):
        async with aclosing(LocalLlm(MODEL).stream(asking(STORY))) as events:
            await anext(events)
    _, reply = await ask(asking("Is grass green?", output_schema=YES_OR_NO))
    assert reply.finish == "stop"


def test_a_gguf_file_loads_directly_and_its_engine_ends_when_the_kernel_is_killed(
    weights, tmp_path
):
    code = (
        "import asyncio, sys\n"
        "from tests.support.weights import engines\n"
        "async def main():\n"
        "    async with engines.using(sys.argv[1]) as engine:\n"
        "        print(engine.child.pid, engine.weights.path, flush=True)\n"
        "        input()\n"
        "asyncio.run(main())"
    )
    env = psutil.Process().environ() | {"XDG_CACHE_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    command, pipe = [sys.executable, "-c", code, weights.path], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, env=env, cwd=REPOSITORY
    ) as kernel:
        pid, path = kernel.stdout.readline().strip().split(" ", 1)
        engine = psutil.Process(int(pid))
        kernel.kill()
    assert path == weights.path
    _, alive = psutil.wait_procs([engine], timeout=10)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


async def test_a_gguf_file_that_llama_cpp_cannot_load_gets_one_line(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    writer = gguf.GGUFWriter(tmp_path / "odd.gguf", "abacus")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    with pytest.raises(pal.ModelUnavailable, match=r"could not load odd \(.*abacus.*\)\. Check"):
        await ask(asking("Hello"), str(tmp_path / "odd.gguf"))


async def test_a_template_with_tools_is_bound_by_the_same_grammars(weights, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = str(tmp_path / "tooled.gguf")
    editor = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", weights.path, model]
    await asyncio.to_thread(
        subprocess.check_call, [*editor, "--chat-template", TEMPLATE_WITH_TOOLS]
    )
    _, reply = await ask(asking("Call weather.now for Rome, in C.", tools=(WEATHER,)), model)
    assert "tojson" in engines.running[model].template
    jsonschema_rs.validate(WEATHER.parameters, reply.message.calls[0].parsed())
