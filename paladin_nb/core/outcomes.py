"""What a run's result amounts to, for whoever would build on it."""

from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import clipped, counted
from paladin_nb.core.ports import Agent
from paladin_nb.core.results import PaladinResult, StopReason

_LONGEST_CAUSE = 300


def why_unfinished(subject: str, agent: Agent, result: PaladinResult) -> str:
    """Why the run has no answer, as a sentence about `subject`. Nothing if it has one."""
    reason = result.stop_reason
    if reason == StopReason.TIMEOUT:
        return f"{subject} ran out of time, at {agent.timeout:g} s."
    if reason == StopReason.MAX_LOOPS and result.rounds:
        return f"{subject} had no accepted draft after {counted(len(result.rounds), 'round')}."
    if reason == StopReason.MAX_LOOPS:
        return f"{subject} used all its loops before it had an answer."
    return f"{subject} has no answer. {result.error}" if reason == StopReason.FAILED else ""


def why_gave_up(agent: Agent, result: PaladinResult) -> str:
    """The agent's answer, if all that it says is that it has none."""
    has_given_up = prompts.UNANSWERED in result.doubts and result.output.startswith(prompts.GAVE_UP)
    return brief(result.output) if has_given_up and isinstance(agent, Paladin) else ""


def why_groundless(agent: Agent, result: PaladinResult) -> str:
    """What became of the agent's last tool call, if none of its calls succeeded."""
    steps = result.steps if isinstance(agent, Paladin) else []
    if not steps or any(step.error is None for step in steps):
        return ""
    which = "only tool call" if len(steps) == 1 else "tool calls all came to nothing. The last"
    return f"Its {which}, to {steps[-1].tool}, {_fate(steps[-1].error or '')}"


def why_nothing_found(agent: Agent, result: PaladinResult) -> str:
    """For a run that is there to find something, such as a subtask."""
    is_untold = result.output.startswith(prompts.CANNOT_TELL)
    return brief(result.output) if is_untold else why_groundless(agent, result)


def doubt_of_calls(name: str, agent: Agent, result: PaladinResult) -> str:
    """For an agent that answered although its last tool call came to nothing."""
    if why := why_groundless(agent, result):
        return f"{name} had no result to go on. {why}"
    if isinstance(agent, Paladin) and result.steps and (last := result.steps[-1]).error:
        return f"{name} answered although its last tool call, to {last.tool}, {_fate(last.error)}"
    return ""


def _fate(error: str) -> str:
    return "was refused." if error.startswith(prompts.REFUSED) else f"failed: {brief(error)}"


def brief(cause: str) -> str:
    return clipped(cause.strip().partition("\n")[0], _LONGEST_CAUSE)
