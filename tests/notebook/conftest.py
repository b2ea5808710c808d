import pytest

from tests.notebook.shell import Shell
from tests.support.chat_server import ChatServer
from tests.support.kernel import Kernel


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        assert kernel.run("%load_ext paladin_nb").error is None
        yield kernel


@pytest.fixture
def server():
    with ChatServer() as server:
        yield server


@pytest.fixture
def ready(shared_kernel, server):
    """A kernel with no variables, conversation or records, whose model is `server`."""
    cell = shared_kernel.run(
        "from paladin_nb.runtime.api import session; session.conversations.__init__()\n"
        "%reset -f\n%paladin replay off\n%paladin approve auto\n"
        f"%paladin share samples\n%paladin model compatible:m --base-url {server.url}"
    )
    assert cell.error is None, cell.error
    return shared_kernel


@pytest.fixture
def shell(fresh_session, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = Shell(monkeypatch)
    yield shell
    shell.close()
