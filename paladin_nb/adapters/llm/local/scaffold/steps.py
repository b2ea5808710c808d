"""Decides what a small model is shown next, and what it may write.

Left to itself such a model repeats a failed attempt, writes code when it has the answer, and
answers when it has no result. So each reply is narrowed to what makes sense at that point.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from paladin_nb.adapters.llm.local.scaffold import grammars, prompts, transcript
from paladin_nb.adapters.llm.local.scaffold.brevity import columns_of, is_table
from paladin_nb.adapters.llm.local.scaffold.examples import examples_for, tips_for
from paladin_nb.adapters.llm.local.scaffold.schemas import plain_fields, sketch
from paladin_nb.adapters.llm.local.scaffold.transcript import Line, Turn
from paladin_nb.core.errors import LlmError
from paladin_nb.core.handoffs import TOOL_PREFIX
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import Attachment, Message
from paladin_nb.core.tools import BUILT_IN, PYTHON_TOOL, REFUSED, Armament

MOST_FAILURES = 4
MOST_ROUNDS = 4
_MOST_SENTENCES = 3
_LONGEST_FORWARDED = 400
_NAMES_A_FILE = re.compile(r"\.(csv|tsv|parquet|xlsx?|json)\b")
_ASKS_FOR_A_CHANGE = re.compile(
    r"\b((can|could|would|will) you|in.?place|add|fix|make|set|turn|new)\b"
    r"|\b(chang|convert|creat|encod|fill|imput|normali[sz]|overwrit|renam|replac"
    r"|rescal|standardi[sz]|transform|updat)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Step:
    """One request to the engine. `tries` counts the failed attempts that came before it.

    A reply of the kind "code" may also be words, if the grammar allows them.
    """

    kind: Literal["code", "calls", "words", "json"]
    lines: list[Line]
    grammar: str = ""
    tries: int = 0

    @property
    def has_examples(self) -> bool:
        return self.lines[0] == ("system", prompts.CODE_RULES)


def is_python(tool: Armament) -> bool:
    return tool.name == PYTHON_TOOL and tool.source == BUILT_IN


def first_step(request: LlmRequest) -> Step:
    results = [message for message in request.turn if message.role == "tool"]
    functions = [tool for tool in request.tools if not is_python(tool)]
    has_python = len(functions) < len(request.tools)
    if has_python and (not functions or (results and results[-1].tool_name == PYTHON_TOOL)):
        return _python_step(request)
    rounds = sum(bool(message.calls) for message in request.turn)
    # With a specialist's answer in hand, a small model would still go on to ask all the others.
    is_answered = any(m.tool_name.startswith(TOOL_PREFIX) and not m.failed for m in results)
    is_over = rounds >= MOST_ROUNDS or _corrections(request) or _refused(results)
    if not functions or is_answered or is_over:
        return answer_step(request)
    python = Armament(name=PYTHON_TOOL, description=prompts.PYTHON_AS_FUNCTION)
    lines = transcript.functions_prefix(request.system, [*functions, *[python] * has_python])
    lines += _told(request, transcript.as_functions)
    grammar = grammars.calls(
        [_forwarding(tool, request) for tool in functions], or_python=has_python
    )
    return Step("calls", lines, grammar, _failures(request.turn))


def _forwarding(tool: Armament, request: LlmRequest) -> Armament:
    """A handoff passes on a short task as it is. Put in a small model's words, it is garbled."""
    task = request.turn[0].own_text
    is_handoff = tool.source == BUILT_IN and tool.name.startswith(TOOL_PREFIX)
    if not is_handoff or len(task) > _LONGEST_FORWARDED:
        return tool
    parameters = {**tool.parameters, "properties": {"task": {"type": "string", "enum": [task]}}}
    return tool.model_copy(update={"parameters": parameters})


def answer_step(request: LlmRequest) -> Step:
    """A reply with no tool in sight."""
    lines, schema = _told(request, transcript.as_words), request.output_schema
    if not schema:
        results = [message for message in request.turn if message.role == "tool"]
        sentences = min(sum(map(_sentences_for, results)), _MOST_SENTENCES)
        grammar = grammars.answer(sentences) if request.turn[-1].role == "tool" else ""
        return Step("words", [("system", request.system), *lines], grammar)
    form = prompts.AS_JSON.format(sketch=sketch(schema))
    lines = [("system", request.system), ("system", form), *lines]
    return Step("json", lines, grammars.typed(schema), _corrections(request))


def code_step(request: LlmRequest, *, or_words: bool = False) -> Step:
    """An attempt at code. Every other retry hides the failures, which a small model would copy."""
    tries, task = _failures(request.turn), request.turn[0]
    is_refused = bool(_refusal(request.turn[-1]))
    shows_error = is_refused or (tries > 0 and (tries % 2 == 0 or request.temperature == 0))
    shown = _without_failures(request.turn) + list(request.turn[-2:] if shows_error else ())
    tables = {table.name: columns_of(table) for table in tables_in(request)}
    recipes = examples_for(task.own_text, tables_in(request))
    only_asks = "?" in task.own_text or request.output_schema
    grammar = grammars.code(
        or_words=or_words,
        tables=() if _NAMES_A_FILE.search(task.own_text) else sorted(tables),
        kept=tables if only_asks and not _ASKS_FOR_A_CHANGE.search(task.own_text) else None,
        fields=plain_fields(request.output_schema),
        example=recipes[-1][1] if recipes else "",
        tries=tries,
    )
    reasons = filter(None, (_refusal(each).get("reason") for each in request.turn))
    ending = "".join(prompts.AS_TOLD.format(reason=reason) for reason in reasons)
    lines = _code_lines(request, shown, ending + (prompts.FIX if shows_error else ""))
    return Step("code", lines, grammar, tries)


def _python_step(request: LlmRequest) -> Step:
    turn, schema = request.turn, request.output_schema
    last = turn[-1]
    if len(turn) == 1:
        return code_step(request, or_words=not (schema or any(map(is_table, last.attachments))))
    if last.failed and _failures(turn) < MOST_FAILURES and not _refused([last]):
        return code_step(request)
    shown = _without_failures(turn) + list(turn[-2:] if last.failed else ())
    if "?" in turn[0].own_text and len(shown) == 3 and transcript.is_silent(last):
        # With nothing printed, as after a plot, it would make the answer up.
        return Step("code", _code_lines(request, shown, prompts.PRINT_ANSWER), grammars.one_print())
    if schema and last.failed:  # Bound to the schema, it would make the values up.
        cause = last.content.partition("\n")[0].removeprefix("Error: ")
        raise LlmError(f"None of the model's code ran, so there is no typed answer. {cause}")
    if schema:
        lines = _code_lines(request, shown, "\n" + prompts.AS_JSON.format(sketch=sketch(schema)))
        return Step("json", lines, grammars.typed(schema), _corrections(request))
    lines = _code_lines(request, shown, prompts.GIVE_UP if last.failed else "")
    return Step("words", lines, grammars.answer(_sentences_for(last)))


def _sentences_for(result: Message) -> int:
    """One for each line of the result, and one for each full stop in it, as in "Dr. Who"."""
    text = transcript.without_figures(result).strip()
    return min(1 + text.count("\n") + text.count(". ") + result.failed, _MOST_SENTENCES)


def tables_in(request: LlmRequest) -> list[Attachment]:
    """Every table that a task has named, as it was last described."""
    named = [each for turn in (*request.history, request.turn) for each in turn[0].attachments]
    return list({each.name: each for each in named if is_table(each)}.values())


def _code_lines(request: LlmRequest, turn: list[Message], ending: str) -> list[Line]:
    task, tables = turn[0], tables_in(request)
    content = task.content + tips_for(task.own_text, tables)
    if fields := plain_fields(request.output_schema):
        content += prompts.PRINT_FIELDS.format(fields=", ".join(fields))
    turn = [task.model_copy(update={"content": content}), *turn[1:]]
    history = tuple(tuple(_without_failures(each)) for each in request.history)
    *lines, (role, last) = _told(
        replace(request, history=history, turn=tuple(turn)), transcript.as_code
    )
    recipes = examples_for(task.own_text, tables)
    return [*transcript.code_prefix(request.system, recipes), *lines, (role, last + ending)]


def _told(request: LlmRequest, style: Callable[[Turn], Iterable[Line]]) -> list[Line]:
    return [line for turn in (*request.history, request.turn) for line in style(turn)]


def _rounds(turn: Turn) -> Iterator[list[Message]]:
    """Each message that is not a result, with the results that follow it."""
    starts = [index for index, message in enumerate(turn) if message.role != "tool"]
    for start, end in zip(starts, [*starts[1:], len(turn)], strict=True):
        yield list(turn[start:end])


def _has_failed(round_: list[Message]) -> bool:
    return len(round_) > 1 and all(message.failed for message in round_[1:])


def _failures(turn: Turn) -> int:
    return sum(map(_has_failed, _rounds(turn)))


def _without_failures(turn: Turn) -> list[Message]:
    return [message for each in _rounds(turn) if not _has_failed(each) for message in each]


def _corrections(request: LlmRequest) -> int:
    return sum(message.role == "user" for message in request.turn[1:])


def _refused(results: list[Message]) -> bool:
    """Whether the user said no, and not why. Trying another call would only ask them again."""
    return any(facts and "reason" not in facts for facts in map(_refusal, results))


def _refusal(result: Message) -> Mapping[str, object]:
    """The facts of a call that the user refused. Any other message has none."""
    facts = result.facts
    return facts if isinstance(facts, dict) and facts.get("raised") == REFUSED else {}
