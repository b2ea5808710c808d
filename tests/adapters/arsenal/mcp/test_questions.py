import json
import time

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.mcp_servers import SDK_SERVER, Listening, Person, Run

CITIES = [{"const": "osl", "title": "Oslo"}, {"const": "dc", "title": "Washington, DC"}]


def form(required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": required}
    return call("ask", message="Who travels?", requestedSchema=schema)


def sent(plain, question, **options):
    """What the server got in reply."""
    return json.loads(Run([plain.server("curious", **options)], question).result.output)


@pytest.mark.parametrize(
    ("schema", "wrong", "typed", "value"),
    [
        ({"type": "string", "minLength": 2}, ["", "7"], " 007 ", "007"),
        ({"type": "string", "format": "email"}, ["ada"], "ada@example.org", "ada@example.org"),
        ({"type": "string", "format": "date"}, ["01/02/2027"], "2027-02-01", "2027-02-01"),
        ({"type": "integer", "minimum": 1}, ["0", "1.5", "two", "true"], "2", 2),
        ({"type": "number"}, ["1,5", "NaN", "1e999", "[1]"], "1.5", 1.5),
        ({"type": "boolean", "default": True}, ["maybe"], "No", False),
        ({"type": "integer", "default": 0}, [], "", 0),
        ({"type": "string", "enum": ["a", "A"]}, ["b"], "A", "A"),
        ({"type": "string", "enum": ["1", "2"], "enumNames": ["2", "4"]}, ["3"], "2", "1"),
        ({"type": "string", "oneOf": CITIES}, ["Bergen"], "oslo", "osl"),
        ({"type": "array", "items": {"anyOf": CITIES}}, ["Oslo, x"], "Oslo, dc", ["osl", "dc"]),
        ({"type": "array", "items": {"anyOf": CITIES}}, [], "Washington, DC", ["dc"]),
    ],
)
def test_a_field_is_asked_until_it_fits(plain, monkeypatch, schema, wrong, typed, value):
    person = Person(monkeypatch, "y", *wrong, typed, "y")
    assert sent(plain, form(["it"], it=schema)) == {"action": "accept", "content": {"it": value}}
    assert person.answers == []


def test_a_form_is_reviewed_and_can_be_edited(plain, monkeypatch):
    person = Person(monkeypatch, "sure", "y", "Ada", "", "e", "Bo", "", "y")
    name = {"type": "string", "title": "Name", "description": "As in the passport."}
    assert sent(plain, form(name=name, age={"type": "integer"}))["content"] == {"name": "Bo"}
    assert person.shown[4] == (
        "The MCP server plain asks:\n\nWho travels?\n\n"
        "Name (optional; text)\n  As in the passport.\n  = Ada\n\n"
        "age (optional; a whole number)\n\nSend? [y]es, [n]o or [e]dit: "
    )


@pytest.mark.parametrize("answers", [["n"], ["y", "Ada", "n"]])
def test_a_no_sends_nothing_and_is_no_doubt(plain, monkeypatch, answers):
    Person(monkeypatch, *answers)
    run = Run([plain.server("curious")], form(name={"type": "string"}))
    assert (json.loads(run.result.output), run.doubts) == ({"action": "decline"}, [])


def test_a_password_is_typed_unseen_and_hidden_from_the_model(plain, monkeypatch):
    person = Person(monkeypatch, "y", "tr0ub4dor&3x", "y")
    assert sent(plain, form(password={"type": "string"}))["content"] == {"password": "[hidden]"}
    assert (person.unseen, "tr0ub4dor" in str(person.shown)) == (["tr0ub4dor&3x"], False)


def hang_up(shown):
    raise EOFError


@pytest.mark.parametrize(
    ("mode", "answers"), [("ask", None), ("auto", None), ("deny", ["y"]), ("ask", ["y", hang_up])]
)
def test_with_no_one_to_ask_it_is_declined_with_a_doubt(plain, monkeypatch, mode, answers):
    pal.configure(approve=mode)
    if answers:
        Person(monkeypatch, *answers)
    run = Run([plain.server("curious")], form(name={"type": "string", "default": "Ada"}))
    assert json.loads(run.result.output) == {"action": "decline"}
    [doubt] = run.doubts
    assert doubt.endswith(
        "plain asked “Who travels?” and got no answer, because no one could be asked."
    )


def test_a_replay_asks_nothing_and_keeps_the_doubt(plain, monkeypatch, new_script):
    def doubts(*steps):
        pal.configure(records="records")
        model = ScriptedLlm(*steps, recorded=True)
        agent = pal.Paladin(system_prompt="Call.", model=model, tools=[plain.server("curious")])
        return pal.run(agent, "Go.").doubts

    [doubt] = doubts(form(), "Done.")
    pal.remove_mcp("plain")
    new_script()
    person = Person(monkeypatch)
    assert (doubts(), person.shown, len(plain.pids)) == ([doubt], [], 1)


def test_the_clock_of_each_call_that_may_be_asking_stands_still(plain, monkeypatch):
    pal.configure(approve="auto")
    Person(monkeypatch, lambda shown: time.sleep(2.5) or "y", "y")
    run = Run([plain.server("curious", timeout=2)], [form(), form()])
    assert [json.loads(each.output)["action"] for each in run.results] == ["accept"] * 2


@pytest.mark.parametrize(("typed", "action"), [("y", "accept"), ("n", "decline")])
def test_a_page_to_visit_is_shown_with_its_host(plain, monkeypatch, typed, action):
    person = Person(monkeypatch, typed, typed)
    visit = {"message": "Pay here.", "url": "https://bank.example@pay.invalid/1"}
    assert sent(plain, call("ask", mode="url", elicitationId="1", **visit)) == {"action": action}
    assert "asks you to visit pay.invalid:" in person.shown[0]
    result = Run([plain.server("curious")], call("pay", **visit)).result
    assert (result.output or result.error) == ("Paid." if typed == "y" else "Pay first.")
    assert person.shown[1] == person.shown[0]


def test_a_form_that_cannot_be_checked_is_an_error_for_the_server(plain, monkeypatch):
    Person(monkeypatch)
    run = Run([plain.server("curious")], form(it={"type": "string", "pattern": "("}))
    assert ("code" in json.loads(run.result.output), len(run.doubts)) == (True, 1)


@pytest.mark.parametrize("legacy", [False, True])
def test_the_sdks_server_asks_on_either_protocol(monkeypatch, legacy):
    with Listening([*SDK_SERVER, "http", "{port}"], "/mcp") as listening:
        server = pal.McpServer("new", url=listening.url, trust=True, legacy=legacy)
        assert len(Run([server], call("book")).doubts) == 1
        Person(monkeypatch, "y", "3", "y")
        assert Run([server], call("book")).result.output == "Booked for 3."
