"""The tasks and the agents that we make for nested runs, with the facts that records match on."""

from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import MORE, Message, user_message
from paladin_nb.core.ports import Agent
from paladin_nb.core.tools import BUILT_IN, PYTHON_TOOL

# By name, what each earlier run answered. None stands for one that failed or did not run.
Answers = Mapping[str, str | None]

_DESCRIPTION_CHARACTERS = 200


def labelled(answers: Answers) -> str:
    """Each answer under its name."""
    return "\n\n".join(
        prompts.LABELLED.format(name=name, text=_or_remark(text)) for name, text in answers.items()
    )


def _or_remark(text: str | None) -> str:
    return prompts.NO_RESULT if text is None else text.strip() or prompts.EMPTY_RESULT


def passed_on(task: Message, answers: Answers) -> Message:
    """Answers as the next member's task: one as it is, several under their names, never a blank."""
    if not any(text and text.strip() for text in answers.values()):
        return task_with_answers(prompts.TASK_AND_ANSWERS, task, answers)
    if len(answers) == 1:
        return user_message(next(iter(answers.values())) or "")
    return user_message(labelled(answers), {"answers": _facts(answers)})


def task_with_answers(
    template: str, task: Message, answers: Answers, judged: Answers | None = None, **parts: str
) -> Message:
    """`template` filled with a task, earlier answers and other parts. The variables go along.

    `judged` is the work that the answers were about.
    """
    shown = {**(judged or {}), **answers}
    listed = f"{labelled(shown)}\n\n" if shown else ""
    content = template.format(task=task.own_text, answers=listed, **parts)
    facts: dict[str, JsonValue] = {"task": task.raw, "answers": _facts(answers), **parts}
    facts |= {MORE: {"judged": _facts(judged)}} if judged else {}
    return user_message(content, facts).attach(task.attachments)


def summing_up(template: str, task: Message, answers: Answers) -> Message:
    return task_with_answers(template, task, answers).model_copy(update={"sums_up": True})


def _facts(answers: Answers) -> JsonValue:
    return [[name, text] for name, text in answers.items()]


def decider(agent: Paladin, role: str, prompt: str, output: Any, **facts: JsonValue) -> Paladin:
    """`agent` with no tools and more to its prompt. A bad answer goes back to it once."""
    own = (
        BUILT_IN
        if agent.system_prompt in (prompts.ANALYST, prompts.COMMANDER)
        else agent.system_prompt
    )
    return agent.replace(
        system_prompt=f"{agent.system_prompt}\n\n{prompt}",
        output=output,
        tools=(),
        handoffs=(),
        stop_words=(),
        max_loops=2,
        memory=False,
    ).built_in(role, {"system_prompt": own, **facts})


def purpose(agent: Agent) -> str:
    """What other agents are told of one: its description, or else the start of its prompt."""
    if agent.description or not isinstance(agent, Paladin):
        return agent.description
    return " ".join(agent.system_prompt.split())[:_DESCRIPTION_CHARACTERS]


def runs_code(agent: Agent) -> bool:
    return isinstance(agent, Paladin) and PYTHON_TOOL in agent.tools


def is_agent(value: Any) -> bool:
    # Asked of the type, because a variable may answer to any attribute name.
    return isinstance(value, Paladin) or hasattr(type(value), "conduct")


def require_agent(value: Any) -> Agent:
    """`value`, if it is an agent or a team."""
    if not is_agent(value):
        raise ConfigurationError(f"Expected an agent or a team, not a {type(value).__name__}.")
    agent: Agent = value
    return agent
