"""The user's text as a run's first message, with what it names described."""

from collections.abc import Mapping
from typing import Any

from paladin_nb.adapters.descriptions import describe
from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.variables import is_frame
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Attachment, Message, user_message
from paladin_nb.core.ports import Agent
from paladin_nb.core.tools import PYTHON_TOOL
from paladin_nb.runtime.coding import is_coder
from paladin_nb.runtime.mentions import mentioned
from paladin_nb.runtime.session import Session

MAX_TASK_CHARACTERS = 2_000_000


def build_task(
    session: Session,
    agent: Agent,
    text: str,
    given: Mapping[str, Any] | None,
    filled: Message | None,
) -> Message:
    """The task, with what `text` names described. Call it on the thread that owns the variables.

    `given` are the only variables, if the caller chose any. `filled` is what a cell made of `text`.
    """
    _check(text)
    session.settings.read_files()  # Their secrets are masked from here on.
    # In a script the text may be a stranger's, so it only reaches variables that the agent could.
    reachable = session.workspace.is_interactive or _runs_code(agent)
    variables = given if given is not None else session.workspace.variables if reachable else {}
    task = filled or user_message(text)
    task = task.model_copy(update={"content": mask(_check(task.content))})
    samples = session.settings.mode("share") == "samples"
    return task.attach(describe(mentioned(text, variables), samples=samples))


def unnamed_frames(
    session: Session, agent: Agent, task: Message, given: Mapping[str, Any] | None
) -> tuple[Attachment, ...]:
    """The user's frames, without values, if an agent that runs code is told of no variable."""
    if task.attachments or not (_runs_code(agent) or is_coder(agent)):
        return ()
    frames = {
        name: value
        for name, value in (session.workspace.variables if given is None else given).items()
        if name[:1] != "_"
        and is_frame(value)
        and not session.catalogue.python.has_bound(name, value)
    }
    return describe(dict(sorted(frames.items())), samples=False)


def _runs_code(agent: Agent) -> bool:
    return isinstance(agent, Paladin) and PYTHON_TOOL in agent.tools


def _check(text: Any) -> str:
    if not isinstance(text, str):
        raise ConfigurationError(f"The task must be text, not a {type(text).__name__}.")
    if not text.strip():
        raise ConfigurationError("The task is blank. Say what the agent should do.")
    if len(text) > MAX_TASK_CHARACTERS:
        raise ConfigurationError(
            f"The task has {len(text):,} characters, and the limit is {MAX_TASK_CHARACTERS:,}. "
            "Name the variable in backticks and let the agent read it with code."
        )
    return text
