"""A task about anything but tables: one block of Python, whose output is the answer."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from paladin_nb.adapters.llm.local import calls, grammars, prompts
from paladin_nb.adapters.llm.local.analysis.imports import own_names, with_imports
from paladin_nb.adapters.llm.local.look import Look
from paladin_nb.adapters.llm.local.writer import Line, Writer
from paladin_nb.core.llm import CallDelta, LlmRequest
from paladin_nb.core.messages import Message
from paladin_nb.core.prompts import ANALYST
from paladin_nb.core.tools import PYTHON_TOOL, shorten

_MOST_FAILURES = 3
_LONGEST_ANSWER = 2000
_LONGEST_START = 1500


async def run_once(writer: Writer, request: LlmRequest, question: str, look: Look) -> Message:
    results = [each for each in request.turn if each.tool_name == PYTHON_TOOL]
    if results and not results[-1].failed:
        return await _answer(writer, request, results[-1])
    if len(results) >= _MOST_FAILURES:
        return calls.give_up(writer, request, calls.why_failed(results[-1]))
    task, named = request.turn[0], [each.all_facts for each in request.turn[0].attachments]
    # Code would need a library to read a PDF, and the model has its text.
    if named and all("gap" in each or "cause" in each for each in named):
        return await calls.answer(writer, request)
    starts = {a.name: f"{a.text[:_LONGEST_START]}…" for a in task.attachments if a.has_long_text}
    lines = _lines(
        writer.fit(replace(request, turn=(task.retold(starts), *request.turn[1:]))), question
    )
    if len(results) == 1:  # Shown its failure a second time, the model would only copy it.
        fix = prompts.FIX.format(fault=results[0].content)
        lines += [("assistant", _fenced(request.turn[-2])), ("user", fix)]
    is_prose = all(each.get("format") == "text" for each in named)
    may_chat = is_prose and not (results or request.output_schema)
    grammar = grammars.program({prompts.RUN: "pandas"}, [prompts.CHAT] * may_chat)
    reply = await writer.write(lines, grammar, tries=len(results) // 2, show=showing_code(writer))
    if reply == prompts.CHAT:
        return await calls.answer(writer, request)
    if not writer.is_whole:
        return calls.give_up(writer, request, "The model's code ran on without end.")
    return running(writer, with_imports(code_in(reply), await look(own_names)))


def code_in(reply: str) -> str:
    return reply.split("\n", 2)[-1].removesuffix("\n```")


def running(writer: Writer, code: str) -> Message:
    writer.is_whole = True
    return Message(role="assistant", calls=(calls.new_call(PYTHON_TOOL, {"code": code}),))


def showing_code(writer: Writer) -> Callable[[str], None]:
    """Shows what is in the fences of a text, while it is written, as a call to `python`."""
    text, shown = "", 0

    def show(more: str) -> None:
        nonlocal text, shown
        text += more
        code = "\n".join(re.findall(r"```\w+\n([^`]*)", text))
        if fresh := json.dumps(code[shown:], ensure_ascii=False)[1:-1]:
            writer.emit(CallDelta(0, PYTHON_TOOL, '{"code": "' * (not shown) + fresh))
        shown = len(code)

    return show


def _lines(request: LlmRequest, question: str) -> list[Line]:
    lines = [*prompts.ONE_PROGRAM, ("user", "" if request.system == ANALYST else request.system)]
    for turn in request.history:
        code = [each for each in turn if any(call.name == PYTHON_TOOL for call in each.calls)]
        said = _fenced(code[-1]) if code else prompts.CHAT
        lines += [("user", turn[0].content), ("assistant", said)]
    others = calls.outcomes([each for each in request.turn if each.tool_name != PYTHON_TOOL])
    task = "\n\n".join([*(each.text for each in request.turn[0].attachments), *others, question])
    if schema := request.output_schema:
        task += prompts.FIELDS.format(fields=", ".join(schema.get("properties", ())))
    return [*lines, ("user", task)]


def _fenced(message: Message) -> str:
    code = message.calls[0].parsed_or_empty().get("code", "")
    return prompts.RUN + prompts.block("pandas", str(code))


async def _answer(writer: Writer, request: LlmRequest, result: Message) -> Message:
    output, has_figure = calls.text_of(result), calls.facts_of(result).get("figures")
    if output:
        writer.doubts.append("One program computed this, and nothing confirms it. Read its code.")
    if request.output_schema:
        if not output:
            return calls.give_up(writer, request, "The code printed nothing.")
        turn = (request.turn[0], *request.turn[request.turn.index(result) - 1 :])
        return await calls.answer(writer, replace(request, turn=turn))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", output))])
    parts = [f"{fence}\n{shorten(output, _LONGEST_ANSWER)}\n{fence}"] * bool(output)
    parts += ["I drew a figure. I cannot see it."] * bool(has_figure)
    return writer.say("\n\n".join(parts) or "The code ran, and printed nothing.")
