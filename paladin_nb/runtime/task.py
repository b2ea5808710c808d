"""The user's text as a run's first message: `{name}` is replaced, and named variables described."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from paladin_nb.adapters.descriptions import describe
from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.variables import as_text, is_frame
from paladin_nb.core.agent import Definition, Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Attachment, Message, user_message
from paladin_nb.core.ports import Agent
from paladin_nb.core.tools import PYTHON_TOOL
from paladin_nb.runtime.session import Session

MAX_TASK_CHARACTERS = 2_000_000

_NAME = r"[^\W\d]\w*"
_BLOCK = (
    r"^[ ]{0,3}(?P<fence>`{3,}+|~{3,}+)[^`\n]*+$"
    r"(?s:.*?)(?:^[ ]{0,3}(?P=fence)[`~]*[ ]*$|\Z)"
)
_CODE_OR_FIELD = re.compile(
    rf"{_BLOCK}|(?P<ticks>`+)|\{{\{{(?P<escaped>{_NAME})\}}\}}|\{{(?P<field>{_NAME})\}}", re.M
)
_TICKS_OR_NEWLINE = re.compile(r"`+|\n")
_SUBJECT = re.compile(rf"\s*({_NAME})\s*(?:$|[.\[])")
_WORD = re.compile(rf"(?<!\w){_NAME}")


def build_task(session: Session, agent: Agent, text: str, *, template: bool = False) -> Message:
    """The task, with the variables it names described. Call it on the thread that owns them."""
    _check(text)
    session.settings.read_files()  # Their secrets are masked from here on.
    # In a script the text may be a stranger's, so it only reaches variables that the agent could.
    reachable = session.workspace.is_interactive or _runs_code(agent)
    variables = session.workspace.variables if reachable else {}
    content = _check(fill(text, variables)) if template else text
    samples = session.settings.mode("share") == "samples"
    return user_message(mask(content)).attach(describe(mentioned(text, variables), samples=samples))


def unnamed_frames(session: Session, agent: Agent, task: Message) -> tuple[Attachment, ...]:
    """The user's frames, without values, if an agent that runs code is told of no variable."""
    if task.attachments or not _runs_code(agent):
        return ()
    frames = {
        name: value
        for name, value in session.workspace.variables.items()
        if name[:1] != "_" and is_frame(value) and not session.catalogue.python.has_bound(name)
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


def fill(body: str, variables: Mapping[str, Any]) -> str:
    """Replaces `{name}` outside code in one pass. `{{name}}` gives `{name}`; all else is kept."""
    parts, end = [], 0
    for match, _ in _marks(body):
        if match["field"] in variables:
            parts += [body[end : match.start()], as_text(variables[match["field"]])]
            end = match.end()
        elif match["escaped"] in variables:
            parts += [body[end : match.start()], match[0][1:-1]]
            end = match.end()
    return "".join(parts) + body[end:]


def mentioned(body: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """The data that is named in backticks, and then the frames that are named as bare words."""
    quoted = [subject[1] for _, span in _marks(body) if (subject := _SUBJECT.match(span))]
    words = dict.fromkeys(_WORD.findall(body))
    names = [
        *(name for name in quoted if name in variables and _is_data(variables[name])),
        *(word for word in words if word in variables and is_frame(variables[word])),
    ]
    return {name: variables[name] for name in names}


def _marks(body: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each block, field and run of backticks that is not inside code, with the span it opens."""
    closings, position = _closings(body), 0
    while match := _CODE_OR_FIELD.search(body, position):
        closing = closings.get(match.start("ticks"))
        yield match, body[match.end() : closing.start()] if closing else ""
        position = (closing or match).end()


def _closings(body: str) -> dict[int, re.Match[str]]:
    """By the start of a run of backticks, the next run of that length on its line.

    A pattern would read the rest of the line again for each run that nothing closes.
    """
    closings: dict[int, re.Match[str]] = {}
    starts: dict[str, int] = {}
    for run in _TICKS_OR_NEWLINE.finditer(body):
        if run[0] == "\n":
            starts.clear()
            continue
        if run[0] in starts:
            closings[starts[run[0]]] = run
        starts[run[0]] = run.start()
    return closings


def _is_data(value: Any) -> bool:
    is_code = inspect.ismodule(value) or inspect.isroutine(value) or inspect.isclass(value)
    return not is_code and not isinstance(value, Definition)
