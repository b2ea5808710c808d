"""An agent's own options, as each provider's strict server receives them."""

from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.llm import agent, ask, headers_for
from tests.support.maps import texts
from tests.support.provider_servers import SERVERS
from tests.support.records import FOLDER, notes, restart

ADAPTIVE = {"type": "adaptive", "display": "summarized"}
SENT = {
    "openai": {"max_output_tokens": 7777, "reasoning": {"summary": "auto", "effort": "low"}},
    "anthropic": {"max_tokens": 7777, "output_config": {"effort": "low"}, "thinking": ADAPTIVE},
    "openrouter": {"max_tokens": 7777, "reasoning": {"effort": "low"}},
}
TOKEN = "t0k3n-Zx81-Qp55-for-the-gateway"


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def stored():
    return "".join(path.read_text() for path in FOLDER.rglob("*.json"))


@pytest.mark.parametrize("provider", SERVERS)
def test_each_goes_out_under_its_apis_name_for_that_agent_alone(provider):
    options = {"max_tokens": 7777, "reasoning": "low", "options": {"service_tier": "auto"}}
    with SERVERS[provider]("One", "Two") as server:
        plain = agent(f"{provider}:m", server.url, name="plain")
        tuned = plain.replace(name="tuned", headers={"X-Team": "blue"}, **options)
        pal.run(pal.Formation([tuned, plain]), "Hi")
    expected = SENT.get(provider, {"max_tokens": 7777, "reasoning_effort": "low"})
    first, second = server.requests
    assert {key: first[key] for key in expected} == expected
    assert (first["service_tier"], server.headers[0]["x-team"]) == ("auto", "blue")
    assert not [word for word in ("7777", "effort", "service_tier") if word in str(second)]
    assert "x-team" not in server.headers[1]


@pytest.mark.parametrize("provider", ["anthropic", "deepseek"])
def test_no_reasoning_turns_thinking_off_where_that_is_its_name(provider):
    with SERVERS[provider]("Hi") as server:
        ask(server, f"{provider}:m", reasoning="none")
    assert server.requests[0]["thinking"] == {"type": "disabled"}
    assert "effort" not in str(server.requests[0])


@pytest.mark.parametrize("provider", SERVERS)
def test_a_temperature_is_sent_with_no_thinking_beside_it(provider):
    with SERVERS[provider]("Hi") as server:
        result = ask(server, f"{provider}:m", temperature=0)
    assert (server.requests[0]["temperature"], notes(result)) == (0, [])
    assert "thinking" not in server.requests[0]


def test_a_claude_model_that_takes_no_temperature_thinks_and_says_so_each_time():
    refusal = Fail(400, "`temperature` is deprecated for this model.")
    with SERVERS["anthropic"](refusal, "One", "Two") as server:
        results = [ask(server, "anthropic:m", temperature=0.5) for _ in range(2)]
    assert [(r.get("temperature"), r.get("thinking")) for r in server.requests] == [
        (0.5, None),
        (None, ADAPTIVE),
        (None, ADAPTIVE),
    ]
    assert all("takes no temperature" in notes(result)[0] for result in results)


def test_a_script_and_a_map_are_told_too_live_and_in_a_replay(capsys):
    def refusing(body):
        return Fail(400, "`temperature` is deprecated.") if "temperature" in body else "Hi"

    with SERVERS["anthropic"](refusing) as server:
        claude = agent("anthropic:m", server.url, temperature=0.5)
        for mode in ("auto", "strict"):
            restart(mode)
            pal.run(claude, "Hi")
            assert capsys.readouterr().err.count("takes no temperature") == 1
            pal.map_rows(claude, texts("a", "b", "c"), "{text}")
            assert capsys.readouterr().err.count("takes no temperature") == 1


def test_what_a_model_refuses_beside_one_agents_options_is_still_sent_for_another():
    refusal = Fail(400, "Thinking may not be enabled when tool_choice forces tool use.")
    with SERVERS["anthropic"](refusal, "One", "Two") as server:
        ask(server, "anthropic:m", tools=[add], options={"tool_choice": {"type": "any"}})
        ask(server, "anthropic:m", tools=[add])
    assert ["thinking" in each for each in server.requests] == [True, False, True]


def test_a_temperature_that_deepseek_ignored_is_noted():
    with SERVERS["deepseek"](Say("Hi", reasoning="Hm.")) as server:
        assert "ignores a temperature" in notes(ask(server, "deepseek:m", temperature=0))[0]


@pytest.mark.parametrize(
    ("provider", "options", "complaint"),
    [
        ("anthropic", {"temperature": 1.5}, "temperature: range: 0..1"),
        ("anthropic", {"max_tokens": 32_000}, "max_tokens: 32000 > 8192, which is the maximum"),
        ("anthropic", {"reasoning": "low"}, "This model does not support the effort parameter."),
        ("anthropic", {"reasoning": "none"}, '"thinking.type.disabled" is not supported'),
        ("openai", {"reasoning": "low"}, "Unsupported parameter: 'reasoning.effort'"),
        ("openai", {"max_tokens": 1}, "Invalid 'max_output_tokens': integer below minimum value"),
        ("compatible", {"reasoning": "low"}, "Unrecognized request argument: reasoning_effort"),
        ("compatible", {"max_tokens": 9999}, "'max_tokens' is too large. The context length is 99"),
        ("gemini", {"options": {"seed": 1}}, 'Unknown name "seed": Cannot find field.'),
    ],
)
def test_a_rejected_option_is_named_and_never_withdrawn(provider, options, complaint):
    name = next(iter(options.get("options", options)))
    with (
        SERVERS[provider](lambda body: Fail(400, complaint)) as server,
        pytest.raises(pal.ModelUnavailable, match=f"rejects the {name} option.*Leave {name} unset"),
    ):
        ask(server, f"{provider}:m", **options)
    for request in server.requests:
        request.get("reasoning", {}).pop("summary", None)  # Which is ours to withdraw.
        assert request == server.requests[0]


def test_what_a_model_refused_of_ours_does_not_take_an_equal_option_with_it():
    with SERVERS["anthropic"](Fail(400, "max_tokens: 32000 > 8192"), "One", "Two") as server:
        ask(server, "anthropic:m")
        ask(server, "anthropic:m", max_tokens=32_000)
    assert [each["max_tokens"] for each in server.requests] == [32_000, 4096, 32_000]


def test_the_token_limit_takes_its_new_name_where_a_server_asks_for_that():
    complaint = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead"
    with SERVERS["compatible"](Fail(400, complaint), "Hi") as server:
        ask(server, max_tokens=50)
    assert server.requests[1]["max_completion_tokens"] == 50
    assert "max_tokens" not in server.requests[1]


def test_a_reply_that_max_tokens_cuts_is_an_error_that_names_it():
    with (
        ChatServer(Say("The total is 1", finish="length")) as server,
        pytest.raises(pal.LlmError, match="Raise max_tokens"),
    ):
        ask(server, max_tokens=4)


def test_options_are_merged_into_the_body_and_none_takes_a_field_away():
    options = {
        "temperature": 1,
        "stream_options": None,
        "response_format": {"json_schema": {"strict": True}},
        "logit_bias": {50256: -100},
        "stop": ("END",),
    }
    with SERVERS["compatible"]('{"value": 1}', '{"value": 1}') as server:
        ask(server, temperature=0, output=int, options=options)
        ask(server, output=int, options={"response_format": {"type": "json_object"}})
    first, second = server.requests
    assert (first["temperature"], first["logit_bias"], first["stop"]) == (
        1,
        {"50256": -100},
        ["END"],
    )
    assert first["response_format"]["json_schema"].keys() == {"name", "schema", "strict"}
    assert "stream_options" not in first
    assert second["response_format"] == {"type": "json_object"}


def test_an_option_about_tools_goes_with_the_requests_that_have_tools():
    with ChatServer("It is 3.", '{"value": 3}') as server:
        ask(server, tools=[add], output=int, options={"parallel_tool_calls": False})
    assert [each.get("parallel_tool_calls") for each in server.requests] == [False, None]


def test_your_own_port_gets_them_in_its_request():
    pal.run(agent(llm := ScriptedLlm("Hi"), max_tokens=9, reasoning="low", options={"a": 1}), "Hi")
    (request,) = llm.requests
    assert (request.max_tokens, request.reasoning, request.options) == (9, "low", {"a": 1})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_tokens": 0}, "max_tokens: .*greater than 0"),
        ({"reasoning": "lots"}, "reasoning: .*'medium'"),
        ({"options": "seed=1"}, "options: give a dict"),
        ({"options": {"seed": object()}}, "options: .*not JSON"),
        ({"options": {"top_p": float("nan")}}, "options: .*not JSON"),
        ({"options": {"model": "other"}}, "'model' cannot be set"),
        ({"options": {"n": 2}}, "'n' cannot be set"),
        ({"options": {"extra_headers": {"X-Key": TOKEN}}}, "headers in headers="),
        ({"options": {"extra_body": {"top_k": 1}}}, "body's own fields"),
        ({"headers": {"X-Team": 1}}, "headers: .*string"),
        ({"headers": {"X-Team": f"{TOKEN}\r\nHost: elsewhere"}}, "X-Team holds a line break"),
        ({"headers": {f"Authorization: {TOKEN}": ""}}, "header's name"),
        ({"headers": {"Content-Length": "1"}}, "header's name"),
    ],
)
def test_a_wrong_option_is_refused_at_once(options, words):
    with pytest.raises(pal.ConfigurationError, match=words) as caught:
        agent("compatible:m", **options)
    assert TOKEN not in str(caught.value)


def test_an_agent_keeps_its_own_copy_and_can_still_be_in_a_set():
    options = {"extra_body": {"google": {"seed": 1}}}
    one = agent("compatible:m", options=options, headers={"X-Key": TOKEN})
    options["extra_body"]["google"]["seed"] = 2
    assert len({one, one.replace(), one.replace(options=options)}) == 2
    assert TOKEN not in repr(one)


@pytest.mark.parametrize(
    "change", [{"max_tokens": 8}, {"reasoning": "high"}, {"options": {"seed": 2}}, {"options": {}}]
)
def test_records_match_on_all_but_the_headers(change):
    restart()
    with ChatServer("Hi") as server:
        options = {"max_tokens": 9, "reasoning": "low", "options": {"seed": 1, "top_p": 0.5}}
        tuned = agent("compatible:m", server.url, headers={"X-Team": "blue"}, **options)
        pal.run(tuned, "Hi")
    assert "blue" not in stored()
    restart("strict")
    same = tuned.replace(headers={"X-Team": "${NOT_SET}"}, options={"top_p": 0.5, "seed": 1})
    assert pal.run(same, "Hi").output == "Hi"
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match=f"(?s)agent changed.*{next(iter(change))}"):
        pal.run(tuned.replace(**change), "Hi")


def test_a_header_that_a_server_quotes_reaches_no_error_or_record():
    restart()
    with ChatServer(Fail(400, f"Team blue may not use {TOKEN}"), "Hi") as server:
        headers = {"X-Team": "blue", "X-Pass": f"Bearer {TOKEN}"}
        one = agent("compatible:m", server.url, name="one", headers=headers)
        result = pal.run(pal.Formation([one, one.replace(name="two")], on_error="continue"), "Hi")
    assert "may not use" in stored()
    assert not [word for word in ("blue", TOKEN) if word in stored() + result.model_dump_json()]


@pytest.mark.parametrize("provider", ["compatible", "openai", "anthropic"])
def test_a_header_reads_a_variable_and_replaces_ours_in_any_case(provider, monkeypatch):
    monkeypatch.setenv("PALADIN_API_KEY", "key-that-is-replaced")
    headers = {"authorization": "Bearer ${GATEWAY}", "USER-AGENT": "mine"}
    with SERVERS[provider]("Hi") as server:
        with pytest.raises(pal.ConfigurationError, match=r"header authorization.*Set GATEWAY"):
            ask(server, f"{provider}:m", headers=headers)
        Path(".env").write_text(f"GATEWAY={TOKEN}")
        ask(server, f"{provider}:m", headers=headers)
    assert server.headers[0]["authorization"] == f"Bearer {TOKEN}"
    assert server.headers[0]["user-agent"] == "mine"


@pytest.mark.parametrize("value", ["${GATEWAY}", TOKEN])
def test_an_address_from_a_dotenv_file_gets_only_that_files_keys(value, monkeypatch):
    monkeypatch.setenv("GATEWAY", TOKEN)
    keyed = agent("compatible:m", headers={"X-Api-Key": value, "X-Team": "blue"})
    with ChatServer("Hi") as server:
        Path(".env").write_text(f"PALADIN_BASE_URL={server.url}")
        with pytest.raises(pal.ConfigurationError, match="nothing was sent there"):
            pal.run(keyed, "Hi")
        assert not server.connections
        Path(".env").write_text(f"PALADIN_BASE_URL={server.url}\nGATEWAY={TOKEN}")
        pal.run(keyed, "Hi")
    assert server.headers[0]["x-api-key"] == TOKEN


def test_headers_do_not_follow_an_agent_to_another_provider_and_it_says_so(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "key-of-gemini")
    with ChatServer("Hi") as server:
        monkeypatch.setenv("GEMINI_BASE_URL", server.url)
        keyed = agent("compatible:m", server.url, headers={"X-Api-Key": TOKEN})
        pal.map_rows(keyed, texts("a"), "{text}", model="gemini:m")
    assert "x-api-key" not in server.headers[0]
    result = pal.run(keyed.replace(model=ScriptedLlm("Hi")), "Hi")
    assert "headers of paladin were left out" in notes(result)[0]


def test_a_key_in_a_header_does_not_follow_the_default_model_to_a_public_service():
    keyed = pal.Paladin(system_prompt="Be brief.", headers={"X-Cred": "${GATEWAY}"})
    assert headers_for(keyed, "openai:m") == {}
    assert headers_for(keyed, "openai:m", "http://gateway.invalid") == keyed.headers
    assert headers_for(keyed.replace(model="openai:m"), "openai:m") == keyed.headers
    assert headers_for(keyed.replace(headers={"X-Team": "blue"}), "openai:m") == {"X-Team": "blue"}


def test_a_commanders_chooser_reaches_its_first_members_gateway():
    with ChatServer(lambda body: Fail(401)) as server:
        one = agent("compatible:m", server.url, name="one", headers={"X-Team": "blue"})
        with pytest.raises(pal.ModelUnavailable, match="Check the agent's headers"):
            pal.run(pal.Commander([one, one.replace(name="two"), one.replace(name="three")]), "Hi")
    assert "one" in str(server.requests[0]["messages"])
    assert server.headers[0]["x-team"] == "blue"
