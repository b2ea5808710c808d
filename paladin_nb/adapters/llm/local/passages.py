"""An answer from the passages that a search found.

A small model cites at random, so it only answers. Code finds the passage that the answer came
from, and quotes it for the reader to check.
"""

import re
from collections.abc import Sequence
from itertools import chain, zip_longest

from paladin_nb.adapters.documents.index import words_of
from paladin_nb.adapters.llm.local import grammars, prompts
from paladin_nb.adapters.llm.local.grounding import numbers_not_in
from paladin_nb.adapters.llm.local.writer import Writer
from paladin_nb.core.citations import Passage, found_by
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import Message
from paladin_nb.core.prompts import GAVE_UP, UNANSWERED

# Reading is most of the wait, and each further passage is seldom the one.
_MOST_PASSAGES = 4
_LONGEST_QUESTION = 1000
_STEM = 5
# The share of the words that an answer adds to the question which its passage must have.
_LEAST_SUPPORT = 0.5
_SENTENCE = re.compile(r"(?<=[.?!])\s+(?=[^a-z0-9\s])|(?<=[。\uff01\uff1f])|\n\n")
_FOLLOW_UP = re.compile(
    r"\W{0,5}(?:and|what about|how about)\b|\b(?:it|its|they|their|he|she)\b", re.I
)
_DECLINES = re.compile(
    r"\b(?:do(?:es)? ?n[o']t|not) (?:say|mention|specif|provide|state|contain|answer)"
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
    in_turn = chain(*zip_longest(*(found_by(each) or () for each in results)))
    passages = [*dict.fromkeys(filter(None, in_turn))][:_MOST_PASSAGES]
    question, answer = question_of(request), prompts.NOT_SAID
    if passages:
        # The best is read last, next to the question.
        shown = "\n\n".join(f"Passage ({each.place}):\n{each.text}" for each in passages[::-1])
        task = prompts.FROM_PASSAGES.format(passages=shown, question=question)
        lines = [("system", request.system), ("user", task)]
        answer = (await writer.write(lines, grammars.answer(2))).strip()
    if _DECLINES.search(answer) and "passage" in answer.lower():
        writer.doubts.append(UNANSWERED)
        return writer.say(f"{GAVE_UP} The passages that a search found do not say.")
    if not writer.is_whole:
        return Message(role="assistant", content=answer)
    said, asked = _stems(answer), _stems(question)

    def support(text: str) -> tuple[float, int]:
        """What the answer adds counts most, but a passage that has it by chance lacks the rest."""
        stems = _stems(text)
        return 2 * len((said - asked) & stems) + len(asked & stems), -len(stems)

    source = max(passages, key=lambda each: support(each.text)[0])
    if doubt := await _doubt(writer, question, answer, source):
        writer.doubts.append(doubt)
    quote = " ".join(max(_SENTENCE.split(source.text), key=support).split())
    return writer.say(f"{answer} [{_as_text(source.place)}]\n\n> {_as_text(quote)}")


async def _doubt(writer: Writer, question: str, answer: str, source: Passage) -> str:
    if numbers := numbers_not_in(answer, [source.text, source.place, question]):
        return f"Not in the cited passage, so check it: {', '.join(numbers[:5])}."
    added = _stems(answer) - _stems(question)
    if len(added & _stems(f"{source.place} {source.text}")) < _LEAST_SUPPORT * len(added):
        return "Much of this answer is not in the cited passage. Read that passage."
    check = prompts.IS_STATED.format(passage=source.text, question=question, answer=answer)
    if await writer.write([("user", check)], grammars.one_of("Yes", "No")) != "Yes":
        return "Shown the cited passage alone, the model did not find this answer in it."
    return ""


def _stems(text: str) -> set[str]:
    """Short words say little, unless they are numbers or of a script whose words are short."""
    words = (w for w in words_of(text) if len(w) > 3 or not (w.isascii() and w.isalpha()))
    return {word if word.isdigit() else word[:_STEM] for word in words}


def _as_text(text: str) -> str:
    """A document's text is not Markdown, whatever signs it has."""
    return _SIGNS.sub(lambda sign: f"\\{sign[0]}", text)
