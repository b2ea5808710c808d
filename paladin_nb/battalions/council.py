"""The team that goes round: its members speak in turn until the last of them accepts."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from pydantic import Field

from paladin_nb.battalions.patterns import is_left_idle
from paladin_nb.battalions.team import Agents, PatternTeam
from paladin_nb.core import prompts
from paladin_nb.core.delegation import Answers, task_with_answers
from paladin_nb.core.errors import ConfigurationError, counted
from paladin_nb.core.events import Arrow, Chart, round_label
from paladin_nb.core.members import Human, Performer
from paladin_nb.core.messages import Message, user_message
from paladin_nb.core.results import PaladinResult, StopReason
from paladin_nb.core.scheduler import Scheduler

MAX_ROUNDS = 100
# Markdown's signs, quotes, a tick and a list's number. Tildes and an empty box would deny the word.
_SIGNS = r"""[-+*_#>`\s"'“‘(\[✅✔✓\ufe0f]*"""  # noqa: RUF001
_OPENING = rf"{_SIGNS}(?:\d[.)]{_SIGNS})?"
# It is not part of a longer word, a question, a choice, a word spoken of, or a field set to no.
_WORD_END = (
    r"(?![^\W_]|[-'’][^\W_]|[*_` ]*[?/]|[\"'”’] +\w"  # noqa: RUF001
    r"|[*_`]*[:=][*_` ]*(?:no|false)[*_`.]*(?:\n|$))"
)


class Council(PatternTeam):
    """Its members speak in order for up to `rounds` rounds. Each sees the task and what was said.

    With `until`, the last member judges the reply before its own, which is the answer once the
    verdict begins with that word. Without it, every round is held and the last reply is the answer.
    """

    name: str = "council"
    until: str | None = None
    rounds: int = Field(default=3, ge=1, le=MAX_ROUNDS)

    if TYPE_CHECKING:  # Or a type checker would make one from the fields.

        def __init__(self, members: Any = (), **options: Any) -> None: ...

    def check(self) -> None:
        super().check()
        if self.until is not None and not self.until.strip():
            raise ConfigurationError("until is blank. Give the word that accepts a draft.")
        if self.until and len(self.members) < 2:
            raise ConfigurationError(
                f"With until, {self.name} needs one to write and one to judge."
            )

    def chart(self) -> Chart:
        rounds, judge = counted(self.rounds, "round"), [*self.members][-1]
        goal = f"until {judge} says {self.until} to {self.answerers()[0]}'s reply"
        remark = f"{goal}, in at most {rounds}" if self.until else rounds
        arrows = tuple(Arrow(*pair) for pair in pairwise(self.members))
        return Chart("Council", tuple(map(self._node, self.members)), arrows, remark)

    def answerers(self) -> list[str]:
        return [[*self.members][-2 if self.until else -1]]

    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        [author], judge = self.answerers(), [*self.members][-1]
        said: dict[str, str] = {}
        draft = None
        for number in range(1, self.rounds + 1):
            scheduler.begin_round()
            for before, name in pairwise(["", *agents]):
                agent, is_judging = agents[name], bool(self.until) and name == judge
                if is_judging and scheduler.states[author] != "done":
                    scheduler.mark(name, "skipped", f"{author} wrote nothing to judge.")
                    continue
                if is_left_idle(scheduler, name, agent, before):
                    continue
                given = self._task(task, name, agents, said)
                speaks = not self.until and name == author and number == self.rounds
                if result := await scheduler.run(name, agent, given, has_last_word=speaks):
                    is_passed = isinstance(agent, Human) and result.output == given.content
                    if is_passed and not before:  # What stands is their draft, not the discussion.
                        result.output = said.get(round_label(name, number - 1), result.output)
                    said[round_label(name, number)] = result.output
                    draft = result if name == author else draft
                    if is_judging and draft and (is_passed or self._accepts(result)):
                        return draft
        if draft is None or not (self.until or scheduler.states[author] == "done"):
            return scheduler.no_answer(author)
        if not self.until:
            return draft
        rounds = counted(self.rounds, "round")
        scheduler.doubt(f"{judge} did not accept {author}'s draft in {rounds}.")
        return draft.model_copy(update={"stop_reason": StopReason.MAX_LOOPS})

    def _task(self, task: Message, name: str, agents: Agents, said: Answers) -> Message:
        """A function or a person cannot pick a draft out of a discussion, so gets it alone.

        If first, it writes the draft, and so must see the discussion.
        """
        names = [*self.members]
        if not said:
            return task
        if isinstance(agents[name], Performer):
            if name == names[0]:
                return task_with_answers(prompts.TASK_AND_ANSWERS, task, said)
            return user_message([*said.values()][-1] or "")
        if self.until and name == names[-1]:
            author = self.answerers()[0]
            return task_with_answers(prompts.JUDGE, task, said, author=author, word=self.until)
        is_revising = self.until and round_label(name, 1) in said
        return task_with_answers(prompts.REVISE if is_revising else prompts.SPEAK, task, said)

    def _accepts(self, verdict: PaladinResult) -> bool:
        if verdict.value is not None and verdict.output.lower() in ("true", "false"):
            return verdict.output.lower() == "true"
        if verdict.value is not None and verdict.output.startswith(("{", "[")):
            raise ConfigurationError(
                f"{[*self.members][-1]} gave a structure as its verdict. "
                f"Have it give a bool, or text that begins with {self.until} to accept."
            )
        word = re.escape((self.until or "").strip())
        text = verdict.value if isinstance(verdict.value, str) else verdict.output
        return bool(re.match(_OPENING + word + _WORD_END, text[:500], re.IGNORECASE))
