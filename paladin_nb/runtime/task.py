"""The user's text as a run's first message, with what it names described."""

from collections.abc import Mapping
from typing import Any

from paladin_nb.adapters.descriptions import (
    Reading,
    describe,
    describe_files,
    file_doubts,
    reading_for,
)
from paladin_nb.adapters.documents.library import Documents
from paladin_nb.adapters.fingerprints import fingerprint
from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.variables import is_frame
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import current
from paladin_nb.core.delegation import runs_code
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import MORE, Attachment, Message, user_message
from paladin_nb.core.ports import Agent
from paladin_nb.runtime.coding import is_coder
from paladin_nb.runtime.mentions import filled_in, mentioned, quoted, unspaced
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
    reachable = session.workspace.is_interactive or runs_code(agent)
    variables = given if given is not None else session.workspace.variables if reachable else {}
    task = filled or user_message(text)
    task = task.model_copy(update={"content": mask(_check(task.content))})
    samples = session.settings.mode("share") == "samples"
    # The task of a run inside another may be a model's words, or come from a row of a map.
    reads = reachable and given is None and current().run is None
    if _searches(agent, variables):
        variables = {name: each for name, each in variables.items() if type(each) is not Documents}
    attachments = _named(text, variables, samples, reads, is_filled=filled is not None)
    is_bare = isinstance(agent, Paladin) and not (agent.tools or agent.handoffs or is_coder(agent))
    doubts = () if is_coder(agent) else file_doubts(attachments, has_tools=not is_bare)
    task = task.model_copy(update={"doubts": (*task.doubts, *doubts)})
    if is_bare:
        return task.attach(attachments)
    # It may be about to write a missing file. A record cannot match on that, so it is not told.
    told = (_without_file(each) if _is_missing(each) else each for each in attachments)
    return task.attach(tuple(each for each in told if each.facts))


def _searches(agent: Agent, variables: Mapping[str, Any]) -> bool:
    """Whether it may have a library as a tool, and so needs none of its text in the task."""
    if not isinstance(agent, Paladin) or agent.handoffs:
        return True
    tools = (variables.get(each) if isinstance(each, str) else each for each in agent.tools)
    return any(type(each) is Documents for each in tools)


def _named(
    text: str, variables: Mapping[str, Any], samples: bool, reads: bool, *, is_filled: bool
) -> tuple[Attachment, ...]:
    named, names = mentioned(text, variables), quoted(text)
    others = unspaced(text, variables) | (filled_in(text, variables) if is_filled else {})
    others = {name: value for name, value in others.items() if name not in named}
    reading = reading_for((named | others).values(), names, is_allowed=reads)
    described = _marked(named | others, samples=samples, reading=reading)
    files = describe_files(names, samples=samples, reading=reading)
    return (
        *(_as_more(each) if each.name in others else each for each in described),
        # `reply.json` is more likely a variable's attribute than a file that is missing.
        *(
            each
            for each in files
            if not (_is_missing(each) and each.name.split(".")[0] in variables)
        ),
    )


def _marked(
    variables: Mapping[str, Any], *, samples: bool, reading: Reading | None = None
) -> tuple[Attachment, ...]:
    return tuple(
        each.model_copy(update={"fingerprint": fingerprint(variables.get(each.name))})
        for each in describe(variables, samples=samples, reading=reading)
    )


def _is_missing(attachment: Attachment) -> bool:
    return "is_missing" in attachment.all_facts


def _without_file(attachment: Attachment) -> Attachment:
    text = f"`{attachment.name}` is a {attachment.facts.get('kind')}."
    return attachment.without_more().model_copy(update={"text": text})


def _as_more(attachment: Attachment) -> Attachment:
    return attachment.model_copy(update={"facts": {MORE: attachment.all_facts}})


def unnamed_frames(
    session: Session, agent: Agent, task: Message, given: Mapping[str, Any] | None
) -> tuple[Attachment, ...]:
    """The user's frames, without values, if an agent that runs code may not know which is meant.

    That is, if all that the task names is under `MORE`: code, files and words with no spaces.
    """
    names_data = any(each.facts.keys() - {MORE} for each in task.attachments)
    if names_data or not (runs_code(agent) or is_coder(agent)):
        return ()
    frames = {
        name: value
        for name, value in (session.workspace.variables if given is None else given).items()
        if name[:1] != "_"
        and is_frame(value)
        and not session.catalogue.python.has_bound(name, value)
    }
    return _marked(dict(sorted(frames.items())), samples=False)


def with_frames(task: Message, frames: tuple[Attachment, ...]) -> Message:
    """The task with `unnamed_frames`. One that it describes already adds only its facts."""
    known = {each.name: each.facts for each in frames}
    own = tuple(
        each.model_copy(update={"facts": known.get(each.name, {}) | each.facts})
        for each in task.attachments
    )
    return task.model_copy(update={"attachments": own}).attach(frames)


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
