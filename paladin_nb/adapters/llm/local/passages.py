"""An answer from the passages that a search found.

Shown several at once, a small model overlooks the answer and cites at random. So it reads one at a
time, and the citation is that of the one it answered from.
"""

import re
from collections.abc import Sequence
from itertools import chain, zip_longest

from paladin_nb.adapters.documents.index import words_of
from paladin_nb.adapters.llm.local import grammars, prompts
from paladin_nb.adapters.llm.local.grounding import numbers_not_in
from paladin_nb.adapters.llm.local.writer import Line, Writer
from paladin_nb.core.citations import Passage, found_by
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import Message
from paladin_nb.core.prompts import GAVE_UP, UNANSWERED

# Each passage takes about ten seconds to read, and a later one is seldom the right one.
SEARCHED, _MOST_READ = 3, 5
_LONGEST_QUESTION = 1000
_STEM = 5
# The share of the words that an answer adds to the question which its passage must have.
_LEAST_SUPPORT = 0.5
_SENTENCE = re.compile(r"(?<=[.?!])\s+(?=[^a-z0-9\s])|(?<=[。\uff01\uff1f])|\n\n")
_FOLLOW_UP = re.compile(
    r"\W{0,5}(?:and|what about|how about)\b|\b(?:it|its|they|their|he|she)\b", re.I
)
_SIGNS = re.compile(r"[\\`*_\[\]<>$#~|]")


def question_of(request: LlmRequest) -> str:
    """A subtask's step, or the task. A follow-up comes after the question that it follows."""
    task = request.turn[0]
    if isinstance(task.raw, dict) and "step" in task.raw:
        return str(task.raw["step"])
    before = request.history[-1][0].own_text if request.history else ""
    is_follow_up = before and _FOLLOW_UP.search(task.own_text)
    return (f"{before}\n{task.own_text}" if is_follow_up else task.own_text)[-_LONGEST_QUESTION:]


async def answer_from(writer: Writer, request: LlmRequest, results: Sequence[Message]) -> Message:
    """The first answer that passes its checks, or else the first that there is, with its doubt."""
    in_turn = chain(*zip_longest(*map(found_by, results)))
    question, found = question_of(request), []
    for passage in [*dict.fromkeys(filter(None, in_turn))][:_MOST_READ]:
        answer, doubt = await _read(writer, request.system, passage, question)
        if answer:
            found.append((answer, doubt, passage))
            if not doubt:
                break
    if not found:
        writer.doubts.append(UNANSWERED)
        return writer.say(f"{GAVE_UP} None of the passages that a search found seems to tell.")
    answer, doubt, passage = min(found, key=lambda each: bool(each[1]))
    writer.doubts += filter(None, [doubt])
    quote = _closest_sentence(passage.text, question, answer)
    return writer.say(f"{answer} [{_as_text(passage.place)}]\n\n> {_as_text(quote)}")


async def _read(writer: Writer, system: str, passage: Passage, question: str) -> tuple[str, str]:
    """An answer, if the passage has one, and any doubt of it. The engine reads the passage once."""
    shown = prompts.PASSAGE.format(place=passage.place, text=passage.text, question=question)

    async def is_so(*lines: Line) -> bool:
        return (
            await writer.write([("system", system), *lines], grammars.one_of("Yes", "No")) == "Yes"
        )

    if not await is_so(("user", shown + prompts.IS_ANSWERABLE)):
        return "", ""
    task = ("user", shown + prompts.ANSWER_FROM_PASSAGE)
    answer = (await writer.write([("system", system), task], grammars.answer(2))).strip()
    if not writer.is_whole:
        return "", ""
    if doubt := _unsupported(answer, question, f"{passage.place} {passage.text}"):
        return answer, doubt
    is_stated = await is_so(task, ("assistant", answer), ("user", prompts.IS_STATED))
    return answer, "" if is_stated else "Asked again, the model did not find this in the passage."


def _unsupported(answer: str, question: str, text: str) -> str:
    """A number of the question counts too, since the passage may be about another year."""
    latest = question.rpartition("\n")[2]
    # The second has the numbers that are parts of words, as in FY2024.
    if numbers := numbers_not_in(f"{latest} {answer}", [text, " ".join(re.findall(r"\d+", text))]):
        return f"Not in the cited passage, so check it: {', '.join(numbers[:5])}."
    added = _stems(answer) - _stems(question)
    if len(added & _stems(text)) < _LEAST_SUPPORT * len(added):
        return "Much of this answer is not in the cited passage. Read that passage."
    return ""


def _closest_sentence(text: str, question: str, answer: str) -> str:
    """What the answer adds counts most, but a sentence that has it by chance lacks the rest."""
    said, asked = _stems(answer), _stems(question)

    def closeness(sentence: str) -> int:
        stems = _stems(sentence)
        return 2 * len((said - asked) & stems) + len(asked & stems)

    return " ".join(max(_SENTENCE.split(text), key=closeness).split())


def _stems(text: str) -> set[str]:
    """Short words say little, unless they are numbers or of a script whose words are short."""
    words = (w for w in words_of(text) if len(w) > 3 or not (w.isascii() and w.isalpha()))
    return {word if word.isdigit() else word[:_STEM] for word in words}


def _as_text(text: str) -> str:
    """A document's text is not Markdown, whatever signs it has."""
    return _SIGNS.sub(lambda sign: f"\\{sign[0]}", text)
