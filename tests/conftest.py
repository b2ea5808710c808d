import inspect
import os
import re

import pytest

from paladin_nb.runtime.api import session
from paladin_nb.runtime.frontend import Workspace

OUR_VARIABLES = re.compile(r"^PALADIN_|_API_KEY$")
SLOW_KINDS = ("engine", "browser")
SLOW_GROUPS = (*SLOW_KINDS, "tests/test_notebooks.py", "tests/test_linear_patterns.py")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector, name, obj):
    if collector.istestfunction(obj, name) and inspect.iscoroutinefunction(obj):
        pytest.mark.anyio(obj)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """In a parallel run, one worker takes a whole group: a file, or all tests of a slow kind.

    Two engines would starve each other, and each worker would start a JupyterLab of its own.
    The slow groups start first, so that the others fill the time around them.
    """
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: group_of(item) not in SLOW_GROUPS)
        for item in items:
            item.add_marker(pytest.mark.xdist_group(group_of(item)))


def group_of(item):
    return next(filter(item.get_closest_marker, SLOW_KINDS), item.nodeid.partition("::")[0])


@pytest.fixture(autouse=True)
def fresh_session(tmp_path, monkeypatch):
    """Each test starts as a new script would, in an empty folder and with no settings or keys."""
    for name in [name for name in os.environ if OUR_VARIABLES.search(name)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    session.__init__()


@pytest.fixture
def new_script():
    """A function that forgets all that the next script in this folder would not know."""
    return session.__init__


@pytest.fixture
def new_cell():
    """A function after which equal requests are counted from one again."""
    return lambda: session.begin_cell(None, ())


@pytest.fixture
def namespace():
    """The user's variables, where the `python` tool runs without asking."""
    variables = {}

    class Interactive(Workspace):
        is_interactive = True
        namespace = variables

    session.enter(Interactive())
    session.settings.set_mode("approve", "auto")
    return variables
