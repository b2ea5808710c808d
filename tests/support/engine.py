"""Fixtures for a module of tests that run the real engine, on the model that its `MODEL` names."""

import asyncio

import pytest

import paladin_nb as pal
from tests.support.programs import missing
from tests.support.weights import engine_module, engines, weights_for


@pytest.fixture(scope="module", autouse=True)
def weights(request):
    try:
        yield asyncio.run(weights_for(request.module.MODEL))
    except pal.ModelUnavailable as error:
        missing(str(error))
    engines.stop()


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a busy machine, several threads spend nearly all their time waiting for each other."""
    monkeypatch.setattr(engine_module, "thread_count", lambda: 1)
