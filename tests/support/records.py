"""Helpers for tests of recording and replay."""

from pathlib import Path

import paladin_nb as pal
from paladin_nb.runtime.api import session
from paladin_nb.testing import ScriptedLlm

FOLDER = Path("paladin_records")


def model(*steps, **options):
    """A scripted model that is recorded as a real one is. With no steps, any request fails."""
    return ScriptedLlm(*steps, recorded=True, **options)


def restart(mode="auto"):
    """Forgets what a new kernel would not know, keeping the variables."""
    workspace = session.workspace
    session.__init__()
    session.enter(workspace)
    pal.configure(records=FOLDER, replay=mode, approve="auto")


def files():
    return sorted(FOLDER.glob("*/*.json"))


def trace_of(result):
    """What a card shows of a run, for the few facts that its result does not hold."""
    return result._trace


def reword_everything(monkeypatch):
    """Has all that the package itself says to a model begin with "Reworded.", as a release might.

    Returns the analyst's new system prompt.
    """
    from paladin_nb.adapters import description_text
    from paladin_nb.adapters.arsenal import python_tool
    from paladin_nb.core import prompts

    for name, text in vars(prompts).copy().items():
        if name.isupper() and isinstance(text, str):
            monkeypatch.setattr(prompts, name, f"Reworded. {text}")
    reworded = python_tool.ARMAMENT.model_copy(update={"description": "Reworded."})
    monkeypatch.setattr(python_tool, "ARMAMENT", reworded)
    monkeypatch.setattr(description_text, "_table", lambda *details: "Reworded.")
    return prompts.ANALYST
