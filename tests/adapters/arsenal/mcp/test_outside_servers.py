"""Servers that we did not write."""

import subprocess

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support import programs
from tests.support.mcp_servers import (
    Listening,
    Person,
    Run,
    events_of_run,
    everything,
    installed,
    transport_of,
)

pytestmark = pytest.mark.slow


def test_the_time_server_converts_a_time():
    clock = pal.McpServer("clock", [installed("mcp-servers/bin/mcp-server-time")], trust=True)
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    run = Run(
        [clock],
        call("clock__convert_time", time="10:00", **zones),
        call("clock__get_current_time", timezone="Mars/Olympus"),
    )
    assert "T19:00:00+09:00" in str(run.results[0].output)
    assert "Mars/Olympus" in run.results[1].error


def test_the_git_server_reads_a_repository(tmp_path):
    subprocess.run([programs.require("git"), "init", "-q", tmp_path], check=True)
    (tmp_path / "tides.csv").touch()
    git = pal.McpServer("git", [installed("mcp-servers/bin/mcp-server-git")], trust=True)
    assert "tides.csv" in Run([git], call("git__git_status", repo_path=str(tmp_path))).result.output


@pytest.fixture(scope="module", params=["stdio", "http", "sse"])
def reached(request):
    command = everything()
    if request.param == "stdio":
        yield request.param, {"command": command}
        return
    mode, path = {"http": ("streamableHttp", "/mcp"), "sse": ("sse", "/sse")}[request.param]
    with Listening([*command, mode], path) as server:
        yield request.param, {"url": server.url}


def test_every_kind_of_result_and_progress_comes_over_every_transport(reached):
    kind, target = reached
    pal.add_mcp("all", trust=True, **target)
    run = Run(
        ["all"],
        call("all__get-sum", a=2, b=3),
        call("all__get-structured-content", location="Chicago"),
        call("all__get-tiny-image"),
        call("all__get-resource-reference", resourceType="Text", resourceId=1),
        call("all__get-resource-links", count=2),
    )
    text, structured, image, resource, links = run.results
    assert transport_of("all") == kind
    assert text.output == "The sum of 2 and 3 is 5."
    assert (set(structured.output), structured.printed) == (
        {"temperature", "conditions", "humidity"},
        "",
    )
    assert [each.media_type for each in image.images] == ["image/png"]
    assert "[demo://resource/dynamic/text/1]\nResource 1" in resource.output
    assert links.output.count("demo://") == 2

    model = ScriptedLlm(call("all__trigger-long-running-operation", duration=0.6, steps=3), "Done.")
    agent = pal.Paladin(name="a", system_prompt="Call.", model=model, tools=["all"])
    progress = [event for event in events_of_run(agent, "Go.") if hasattr(event, "done")]
    assert (progress[0].done, progress[0].total) == (1, 3)
    assert progress[0].call_id
    assert progress[-1].label == ""


def test_a_form_with_every_kind_of_field_is_filled_in_over_every_transport(reached, monkeypatch):
    def fills_in(shown):
        prompt = shown.rpartition("\n")[2]
        return "y" if "[y]es" in prompt else "Ada" * ("needed" in prompt)

    Person(monkeypatch, *[fills_in] * 50)
    pal.add_mcp("all", trust=True, **reached[1])
    run = Run(["all"], call("all__trigger-elicitation-request"))
    assert ('"name": "Ada"' in run.result.output, run.doubts) == (True, [])


def test_a_session_that_was_lost_in_a_restart_is_replaced():
    with Listening(everything("streamableHttp"), "/mcp") as server:
        pal.add_mcp("all", url=server.url, trust=True)
        Run(["all"])
        server.stop()
        server.start()
        # It is marked neither read-only nor idempotent.
        assert Run(["all"], call("all__toggle-simulated-logging")).result.success
