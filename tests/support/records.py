"""Helpers for tests of recording and replay."""

from pathlib import Path

import paladin_nb as pal
from paladin_nb.runtime.session import session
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
