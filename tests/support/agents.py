"""Short ways to make an agent with a scripted model, and to read what it was told."""

from contextlib import contextmanager
from unittest import mock

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call


def scripted(*steps, **options):
    return pal.Paladin(**{"system_prompt": "Be brief.", "model": ScriptedLlm(*steps), **options})


def results_seen(agent):
    """The tool results in the model's last request."""
    return [message for message in agent.model.requests[-1].turn if message.role == "tool"]


def told(step, *tools):
    """The text that the model gets back for one call."""
    agent = scripted(step, "ok", tools=tools)
    assert pal.run(agent, "Go.").output == "ok"
    [message] = results_seen(agent)
    return message.content


@contextmanager
def typing_in(answer):
    """A script's user, who answers each prompt with `answer()`. Gives the list of prompts."""
    prompts = []
    with mock.patch("builtins.input", lambda prompt: prompts.append(prompt) or answer()):
        yield prompts


def without_jitter():
    """While it lasts, a retry that the server allows at once waits only a millisecond."""
    return mock.patch("random.uniform", lambda low, high: low + 0.001)


def run_code(code):
    return told(call("python", code=code), "python")
