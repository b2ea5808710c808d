from contextlib import nullcontext

import pytest

import paladin_nb as pal
from tests.support.chat_server import ChatServer
from tests.support.local import ScriptedEngine


@pytest.fixture
def engine(monkeypatch, namespace):
    """Every scripted reply must be asked for."""
    pal.configure(approve="auto")
    with ChatServer() as server:
        scripted = ScriptedEngine(server)
        using = "paladin_nb.adapters.llm.engine.engine.engines.using"
        monkeypatch.setattr(using, lambda model: nullcontext(scripted))
        yield scripted
    scripted.check()
