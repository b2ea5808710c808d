"""Two kernels with one registry. The second is a new session in this process."""

import json

import pytest

import paladin_nb as pal
from paladin_nb.adapters.arsenal.mcp.sharing import origin_of, server_of
from paladin_nb.notebook.browser import listing
from paladin_nb.runtime import runs
from paladin_nb.runtime.io_thread import wait_for
from paladin_nb.runtime.options import RunOptions
from paladin_nb.runtime.session import session
from paladin_nb.testing import ScriptedLlm, call
from tests.support.mcp_servers import Run, eventually, is_running

URL = "sqlite:///class.db"


@pytest.fixture
def shared(plain):
    """A teacher has shared a trusted server and a function, and this is a student's kernel."""

    @pal.tool
    def tide(port: str) -> float:
        return 2.4

    pal.add_mcp(plain.server())
    Run(["plain"])
    pal.configure(registry=URL)
    wait_for(session.catalogue.resolve("plain").close())
    plain.diary.unlink()
    session.__init__()
    pal.configure(registry=URL)


@pytest.mark.usefixtures("shared")
def test_a_shared_command_starts_only_once_it_is_approved(plain):
    with pytest.raises(pal.ApprovalRequired, match="start the MCP server plain"):
        Run(["plain"])
    pal.configure(approve="deny")
    with pytest.raises(pal.TransportError, match="not allowed to start"):
        Run(["plain"])
    wait_for(listing.connect_all())
    assert plain.pids == []

    model = ScriptedLlm(call("plain__echo", text="a"), "Done.")
    agent = pal.Paladin(name="a", system_prompt="Call.", model=model, tools=["plain"])
    runs.finish(runs.start(agent, "Go.", RunOptions(approve="auto")))
    assert "call echo" in plain.lines
    # The teacher's trust is not the student's.
    assert Run(["plain"], call("plain__echo", text="a")).result.fault == "Refused"


@pytest.mark.usefixtures("shared")
def test_another_kernels_function_is_listed_as_unavailable():
    states = {group.title: (group.state, len(group.tools)) for group in listing.groups()}
    assert states["Other kernels' functions"] == ("unavailable", 1)
    assert states["plain"] == ("needs approval", 11)
    with pytest.raises(pal.ConfigurationError, match="tide is unavailable: another kernel"):
        Run(["tide"])


@pytest.mark.usefixtures("shared")
def test_a_shared_command_that_was_changed_needs_approval_again(plain):
    pal.configure(approve="auto")
    Run(["plain"])
    changed = {"origin": origin_of(plain.server("chatty"))}
    stored = [each for each in session.catalogue.stored.values() if each.origin]
    wait_for(session.catalogue.registry.register_all(a.model_copy(update=changed) for a in stored))
    wait_for(session.catalogue.read_registry())
    pal.configure(approve="ask")
    with pytest.raises(pal.ApprovalRequired):
        Run(["plain"])
    pal.remove_mcp("plain")
    eventually(lambda: not any(map(is_running, plain.pids)))
    assert len(session.catalogue.stored) == 12  # What others shared is not ours to remove.


def test_a_registry_that_is_down_costs_no_run(plain):
    class Failing(pal.InMemoryRegistry):
        async def register_all(self, armaments):
            if armaments:
                raise pal.TransportError("The registry is down.")

    pal.configure(registry=Failing())
    pal.add_mcp(plain.server())
    run = Run(["plain"], call("plain__echo", text="a"))
    assert run.result.success
    assert run.notices == ["The tools of plain are not in the registry. The registry is down."]


def test_values_are_shared_as_the_names_of_variables():
    headers = {"X-Team": "north", "Authorization": "Bearer ${PASS}", "X-Key": "${KEY:-literal}"}
    near = origin_of(pal.McpServer("near", ["run", "--token", "${PASS}"], env={"DSN": "literal"}))
    far = origin_of(pal.McpServer("far", url="https://example.org/mcp", headers=headers))
    assert near["mcp"]["env"] == {"DSN": "${DSN}"}
    assert list(far["mcp"]["headers"].values()) == [
        "${FAR_X_TEAM}",
        "Bearer ${PASS}",
        "${FAR_X_KEY}",
    ]
    assert "literal" not in json.dumps([near, far])


@pytest.mark.parametrize(
    "options",
    [
        {"command": "run --api-key abc"},
        {"command": "run --password=abc"},
        {"command": "docker run -e GITHUB_TOKEN=abc image"},
        {"command": "run --header 'Authorization: Bearer abc'"},
        {"command": "run postgresql://me:abc@example.org/db"},
        {"command": "run ${A:-a1b2c3d4e5f6a7b8c9d0e1f2}"},
        {"url": "https://example.org/mcp?k=abc"},
        {"url": "https://example.org/s/a1b2c3d4e5f6a7b8c9d0e1f2/mcp"},
    ],
)
def test_a_definition_that_may_hold_a_secret_is_not_shared(options):
    assert origin_of(pal.McpServer("a", **options)) == {}


@pytest.mark.parametrize(
    "origin",
    [
        {"version": 2, "mcp": {"command": ["x"]}},
        {"version": 1, "mcp": []},
        {"version": 1, "mcp": {"command": {"x": 1}}},
    ],
)
def test_an_unreadable_origin_is_no_server(origin):
    assert server_of(pal.Armament(name="a__b", source="mcp:a", origin=origin)) is None


def test_a_stored_entry_cannot_grant_itself_trust():
    origin = {"version": 1, "mcp": {"command": ["x"], "trust": True, "confirm_start": False}}
    server = server_of(pal.Armament(name="a__b", source="mcp:a", origin=origin))
    assert (server.trust, server.confirm_start) == (False, True)
