"""Helpers for tests of recording and replay."""

import hashlib
import json
from pathlib import Path

import paladin_nb as pal
from paladin_nb.adapters.records.folder import topic_of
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


def save_version_1(match, said="", calls=(), *, opening=None, folder=None):
    """Writes a scripted reply as version 1 did, and gives the start of the next one's match."""

    def digest(value):
        compact = json.dumps(value, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(compact.encode()).hexdigest()[:16]

    message = {"role": "assistant", "content": said, "calls": [c.model_dump() for c in calls]}
    record = {
        "format": 1,
        "kind": "reply",
        "recorded_at": "2026-01-01T00:00:00+00:00",
        "model": "scripted",
        "named": True,
        **({"folder": folder} if folder else {}),
        "match": match,
        "content": {"message": message, "answered_by": "scripted", "usage": {}},
    }
    text, first = json.dumps(record, indent=2, ensure_ascii=False) + "\n", opening or match
    topic = FOLDER / topic_of(first["agent"]["name"], first["task"])
    topic.mkdir(parents=True, exist_ok=True)
    (topic / f"{digest(match)}.{digest(text)[:8]}.json").write_text(text, "utf-8")
    asked = [[each.name, each.parsed()] for each in calls]
    return {"after": digest(match), "said": digest({"text": said, "calls": asked})}


def notes(result):
    """The lasting remarks of a run and of the runs inside it."""
    return [note for run in trace_of(result).root.walk() for note in run.warnings()]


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
