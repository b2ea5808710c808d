"""The tasks that we write for nested runs, each with the raw facts that records match on."""

from collections.abc import Mapping

from pydantic import JsonValue

from paladin_nb.core import prompts
from paladin_nb.core.messages import Message, user_message

# By name, what each earlier run answered. None stands for one that failed or did not run.
Answers = Mapping[str, str | None]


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
        return brief(prompts.TASK_AND_ANSWERS, task, answers)
    if len(answers) == 1:
        return user_message(next(iter(answers.values())) or "")
    return user_message(labelled(answers), {"answers": _facts(answers)})


def brief(template: str, task: Message, answers: Answers, **parts: str) -> Message:
    """`template` filled with a task, earlier answers and other parts. The variables go along."""
    shown = f"{labelled(answers)}\n\n" if answers else ""
    content = template.format(task=task.own_text, answers=shown, **parts)
    facts = {"task": task.raw, "answers": _facts(answers), **parts}
    return user_message(content, facts).attach(task.attachments)


def _facts(answers: Answers) -> JsonValue:
    return [[name, text] for name, text in answers.items()]
