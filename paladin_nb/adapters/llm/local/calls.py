"""Calls to an agent's functions, and the answers that the model writes itself.

Left to itself a small model repeats a call, calls when it has the answer, and answers when it has
no result. So each reply is narrowed to what makes sense at that point, whatever the chat template.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from paladin_nb.adapters.llm.local import grammars, prompts
from paladin_nb.adapters.llm.local.grammars import CALLS_TAG
from paladin_nb.adapters.llm.local.grounding import (
    invented_arguments,
    uncomputed_numbers,
    unsupported_numbers,
)
from paladin_nb.adapters.llm.local.passages import SEARCHED, answer_from, question_of
from paladin_nb.adapters.llm.local.schemas import sketch
from paladin_nb.adapters.llm.local.writer import Line, Writer
from paladin_nb.core.citations import DOCUMENTS
from paladin_nb.core.errors import LlmError
from paladin_nb.core.handoffs import TOOL_PREFIX
from paladin_nb.core.llm import CallDelta, LlmRequest, Restart, TextDelta
from paladin_nb.core.messages import Message, ToolCall, all_facts
from paladin_nb.core.planning import sound_by_construction
from paladin_nb.core.prompts import GAVE_UP, UNANSWERED
from paladin_nb.core.tools import BUILT_IN, PYTHON_TOOL, REFUSED, Armament

Turn = Sequence[Message]

_MOST_ROUNDS = 4
_MOST_SENTENCES = 3
_LONGEST_FORWARDED = 400
# Penalizes a long run of words that has been written before, which is how a small model rambles.
# A digit ends a run and is never penalized, or a result that is quoted would come out altered.
_NO_RAMBLING = {
    "dry_multiplier": 0.8,
    "dry_allowed_length": 12,
    "dry_penalty_last_n": 256,
    "dry_sequence_breakers": [*"0123456789.\n"],
}
# A small model calls a tool whether it fits or not. But where none fits, the word that opens its
# refusal often has a chance of over 1 in 100, and where one does, well under. This lifts it by 100.
_IF_IN_DOUBT = {"temperature": 0.0, "logit_bias": [[word, 4.6] for word in grammars.DECLINING]}


async def call_or_answer(writer: Writer, request: LlmRequest) -> Message | None:
    """None if the next step is the `python` tool's."""
    results = [message for message in request.turn if message.role == "tool"]
    functions = [t for t in request.tools if (t.name, t.source) != (PYTHON_TOOL, BUILT_IN)]
    has_python = len(functions) < len(request.tools)
    if has_python and (not functions or any(each.tool_name == PYTHON_TOOL for each in results)):
        return None
    rounds = sum(bool(message.calls) for message in request.turn)
    # With a specialist's answer in hand, a small model would still go on to ask all the others.
    is_answered = any(m.tool_name.startswith(TOOL_PREFIX) and not m.failed for m in results)
    is_over = rounds >= _MOST_ROUNDS or corrections(request) or any(map(is_refused, results))
    if is_answered and len(results) == 1 and _was_forwarded(request):
        return writer.say(results[0].content)
    only_searches = all(tool.source == DOCUMENTS for tool in request.tools)
    if not functions or is_answered or is_over or (only_searches and results):
        return await answer(writer, request)
    if only_searches:  # The question's own words find more than those that a small model picks.
        query = {"query": question_of(request), "limit": SEARCHED}
        return Message(role="assistant", calls=tuple(new_call(t.name, query) for t in functions))
    python = Armament(name=PYTHON_TOOL, description=prompts.PYTHON_AS_FUNCTION)
    listed = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in [*functions, *[python] * has_python]
    ]
    form = _tagged(writer, prompts.CALLS)
    rules = prompts.FUNCTIONS.format(tools=json.dumps(listed, ensure_ascii=False), form=form)
    told = _told(writer.fit(request), partial(_as_functions, writer))
    lines = [("system", f"{request.system}\n\n{rules}".strip()), *told]
    grammar = grammars.calls([_forwarding(t, request) for t in functions], or_python=has_python)
    text = await _whole(writer, lines, grammar, sum(each.failed for each in results))
    text = text.removeprefix(CALLS_TAG)
    if text == '[{"name": "python"':
        return None
    calls = _new_calls(text, request.turn) if writer.is_whole else ()
    invented = invented_arguments(calls, request)
    if not (calls or results):
        writer.doubts.append("No tool was called, so nothing backs this answer.")
    if not calls or (not results and await _are_made_up(writer, invented, lines)):
        return await answer(writer, request)
    for index, call in enumerate(calls):
        if numbers := [
            f"{n}={v}" for n, v in invented[index].items() if isinstance(v, int | float)
        ]:
            writer.doubts.append(f"The model chose {', '.join(numbers)} for {call.name} by itself.")
        writer.emit(CallDelta(index, call.name, call.arguments))
    return Message(role="assistant", calls=calls)


async def answer(writer: Writer, request: LlmRequest) -> Message:
    """A reply with no tool in sight. With no result to go on, the model would make one up."""
    results = [message for message in request.turn if message.role == "tool"]
    usable = [each for each in results if not each.failed]
    if results and not usable:
        return give_up(writer, request, why_failed(results[-1]))
    if failed := {each.tool_name for each in results} - {each.tool_name for each in usable}:
        writer.doubts.append(f"The answer lacks the result of {', '.join(sorted(failed))}.")
    schema = request.output_schema
    if any(facts_of(each).get("figures") for each in usable) and not any(map(text_of, usable)):
        return give_up(writer, request, prompts.UNSEEN)
    libraries = {tool.name for tool in request.tools if tool.source == DOCUMENTS}
    if usable and not schema and all(each.tool_name in libraries for each in usable):
        return await answer_from(writer, request, usable)
    if subtask_of(request.turn[0]):
        found = "\n".join(outcomes([each for each in request.turn if not each.failed]))
        if 0 < len(found) <= _LONGEST_FORWARDED:
            return writer.say(found)  # Retold, a result is often left out, or another is made up.
    lines = [("system", request.system), *_told(writer.fit(request), _as_words)]
    if schema:
        lines.insert(1, ("system", prompts.AS_JSON.format(sketch=sketch(schema))))
        grammar, options = grammars.typed(sound_by_construction(schema)), None
    else:
        # One for each line of a result, and one for each full stop in it, as in "Dr. Who".
        texts = [each.content.strip() for each in results]
        sentences = sum(1 + text.count("\n") + text.count(". ") for text in texts)
        grammar = grammars.answer(min(sentences, _MOST_SENTENCES)) if results else ""
        options = _NO_RAMBLING

    def show(text: str) -> None:
        writer.emit(TextDelta(text))

    text = await _whole(writer, lines, grammar, corrections(request), show=show, options=options)
    writer.doubts += _doubts_of_numbers(text, request)
    return Message(role="assistant", content=text.rstrip())


def _doubts_of_numbers(text: str, request: LlmRequest) -> Iterator[str]:
    has_results = request.turn[0].sums_up or any(m.role == "tool" for m in request.messages)
    has_functions = any(tool.source != BUILT_IN for tool in request.tools)
    if (has_results or has_functions) and (numbers := unsupported_numbers(text, request)):
        yield f"Not in any tool's output, so check it: {', '.join(numbers[:5])}."
    elif not request.tools and (numbers := uncomputed_numbers(text, request)):
        yield f"No code computed this, so check it: {', '.join(numbers[:5])}."


def give_up(writer: Writer, request: LlmRequest, why: str) -> Message:
    """Says that there is no answer. No value of an output type can say that."""
    if request.output_schema:
        raise LlmError(f"There is no typed answer. {why}")
    writer.doubts.append(UNANSWERED)
    return writer.say(f"{GAVE_UP} {why}")


def why_failed(result: Message) -> str:
    if facts_of(result).get("raised") == REFUSED:
        return f"You refused the call to {result.tool_name}."
    cause = str(facts_of(result).get("raised") or result.content).partition("\n")[0]
    return f"The call to {result.tool_name} failed: {cause[:300]}"


def facts_of(result: Message) -> dict[str, Any]:
    facts = all_facts(result.facts)
    return facts if isinstance(facts, dict) else {"returned": result.raw}


def subtask_of(task: Message) -> dict[str, Any]:
    """Its `step` and the `answers` that it needs, if the task is one of a plan's."""
    return task.raw if isinstance(task.raw, dict) and "step" in task.raw else {}


def text_of(result: Message) -> str:
    """What a tool printed and returned, without our remarks."""
    parts = (facts_of(result).get(part, "") for part in ("printed", "returned"))
    return "\n".join(filter(None, (part.rstrip("\n") for part in parts)))


def is_refused(result: Message) -> bool:
    """Whether the user said no, and not why. Trying another call would only ask them again."""
    return facts_of(result).get("raised") == REFUSED and "reason" not in facts_of(result)


def corrections(request: LlmRequest) -> int:
    return sum(message.role == "user" for message in request.turn[1:])


def new_call(name: str, arguments: object) -> ToolCall:
    text = json.dumps(arguments, ensure_ascii=False)
    return ToolCall(id=f"call_{uuid4().hex[:12]}", name=name, arguments=text)


async def _whole(writer: Writer, lines: list[Line], grammar: str, tries: int, **more: Any) -> str:
    text = await writer.write(lines, grammar, tries=tries, **more)
    if writer.is_whole or not grammar:
        return text
    writer.emit(Restart("The reply ran on without end."))
    return await writer.write(lines, grammar, tries=tries + 1, **more)


def _forwarding(tool: Armament, request: LlmRequest) -> Armament:
    """A handoff passes on a short task as it is. Put in a small model's words, it is garbled."""
    task = request.turn[0].own_text
    is_handoff = tool.source == BUILT_IN and tool.name.startswith(TOOL_PREFIX)
    if not is_handoff or len(task) > _LONGEST_FORWARDED:
        return tool
    parameters = {**tool.parameters, "properties": {"task": {"type": "string", "enum": [task]}}}
    return tool.model_copy(update={"parameters": parameters})


def _was_forwarded(request: LlmRequest) -> bool:
    """Whether a specialist answered the very task. Retold by a small model, that is garbled too."""
    tasks = [call.parsed_or_empty().get("task") for each in request.turn for call in each.calls]
    return tasks == [request.turn[0].own_text] and not request.output_schema


def _new_calls(text: str, turn: Turn) -> tuple[ToolCall, ...]:
    """The calls in the text, but for repeats: a tool must not act twice for one wish."""
    if not text.startswith("["):
        return ()
    made = [(call.name, call.parsed_or_empty()) for message in turn for call in message.calls]
    before = len(made)
    for call in json.loads(text):
        if (call["name"], call["arguments"]) not in made:
            made.append((call["name"], call["arguments"]))
    return tuple(new_call(name, arguments) for name, arguments in made[before:])


async def _are_made_up(writer: Writer, invented: list[dict[str, Any]], lines: list[Line]) -> bool:
    """Whether each call has an argument with no source, and the model had any doubt of calling."""
    if not all(invented):
        return False
    opening = await writer.write(lines, grammars.call_or_not(), options=_IF_IN_DOUBT)
    if opening in grammars.DECLINING:
        names = ", ".join(dict.fromkeys(name for each in invented for name in each))
        writer.doubts.append(f"No tool was called, since the task gives no {names}.")
    return opening in grammars.DECLINING


def _told(request: LlmRequest, style: Callable[[Turn], Iterable[Line]]) -> list[Line]:
    """Of an earlier turn's code, the answer says all that matters."""
    history = [
        [m for m in turn if PYTHON_TOOL not in (m.tool_name, *(call.name for call in m.calls))]
        if all(call.name == PYTHON_TOOL for m in turn for call in m.calls)
        else turn
        for turn in request.history
    ]
    return [line for turn in (*history, request.turn) for line in style(turn)]


def _tagged(writer: Writer, calls: str) -> str:
    """SmolLM2 was trained on a list in this tag. To a template that has the tag, it means one call.

    Asked for a list in it, such a model is torn between the two, and often makes no call.
    """
    return calls if CALLS_TAG in writer.template else f"{CALLS_TAG}{calls}</tool_call>"


def _as_functions(writer: Writer, turn: Turn) -> Iterator[Line]:
    for message in turn:
        if message.role == "tool":
            yield "user", prompts.TOOL_RESPONSE.format(output=message.content)
        elif message.calls:
            calls = [{"name": c.name, "arguments": c.parsed_or_empty()} for c in message.calls]
            yield "assistant", _tagged(writer, json.dumps(calls, ensure_ascii=False))
        else:
            yield message.role, message.content


def _as_words(turn: Turn) -> Iterator[Line]:
    """The results as part of the task, which leaves the model no call to imitate."""
    said: list[Line] = [(m.role, m.content) for m in turn if m.role != "tool" and not m.calls]
    if said and (results := outcomes(turn)):
        said[0] = "user", prompts.USE_RESULTS.format(task=said[0][1], results="\n".join(results))
    yield from said


def outcomes(turn: Turn) -> list[str]:
    """A specialist's answer stands alone. A small model would repeat its name, or its task."""
    calls = {call.id: call for message in turn for call in message.calls}
    return [
        result.content
        if call.name.startswith(TOOL_PREFIX) or call.name == PYTHON_TOOL
        else prompts.RESULT.format(call=_spelled(call), output=result.content)
        for result in turn
        if (call := calls.get(result.call_id))
    ]


def _spelled(call: ToolCall) -> str:
    arguments = (f"{name}={value!r}" for name, value in call.parsed_or_empty().items())
    return f"{call.name}({', '.join(arguments)})"
