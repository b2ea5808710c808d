from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

AGENT = """\
name: tides
system_prompt: |
  You know the tides.
model: m-4.10
provider: {type: deepseek}
temperature: 0.2
max_loops: 4
timeout_seconds: 45
stop_words: [NO, 007]
"""


def write(text, name="agent.yaml", encoding="utf-8"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_agents_keys_are_read_as_typed(encoding):
    assert pal.load(write(AGENT.replace("\n", "\r\n"), encoding=encoding)) == pal.Paladin(
        name="tides",
        system_prompt="You know the tides.\n",
        model="deepseek:m-4.10",
        temperature=0.2,
        max_loops=4,
        timeout=45,
        stop_words=["NO", "007"],
    )


@pytest.mark.parametrize(
    ("garrison", "memory"),
    [
        ("{type: in_memory}", True),
        ("{type: sqlite, path: talk.db}", "sqlite:///talk.db"),
        ("{garrison_type: sqlite, config: {path: talk.db}}", "sqlite:///talk.db"),
    ],
)
def test_a_garrison_becomes_memory(garrison, memory):
    assert pal.load(write(f"{AGENT}garrison: {garrison}")).memory == memory


def test_a_server_needs_approval_when_it_starts_and_not_at_load():
    servers = """arsenal:
      mcp_servers:
        - {name: files, type: stdio, command: no-such-program, args: [--port, 80]}
    """
    agent = pal.load(write(AGENT + servers))
    assert agent.tools[0].command == ("no-such-program", "--port", "80")
    with pytest.raises(pal.ApprovalRequired):
        pal.run(agent.replace(model=ScriptedLlm()), "Go.")


def test_a_remote_server_is_read_from_its_endpoint():
    servers = "arsenal: {mcp_servers: [{name: web, type: sse, endpoint: 'http://127.0.0.1:1/mcp'}]}"
    assert pal.load(write(AGENT + servers)).tools[0].url == "http://127.0.0.1:1/mcp"


def test_unused_keys_are_named_in_a_warning():
    with pytest.warns(UserWarning, match="not used: user_name, garrison.max_entries"):
        pal.load(write(AGENT + "user_name: Ann\ngarrison: {type: in_memory, max_entries: 5}"))


@pytest.mark.parametrize("kind", ["formation", "phalanx"])
def test_a_member_is_in_place_inline_or_in_a_file_beside_the_team(kind):
    write(AGENT, "team/tides.yaml")
    text = f"""
    type: {kind}
    name: crew
    paladins:
      - {{name: a, system_prompt: A.}}
      - inline: {{name: b, system_prompt: B.}}
      - file: tides.yaml
    """
    team = pal.load(write(text, "team/crew.yaml"))
    assert (type(team).__name__.lower(), team.name) == (kind, "crew")
    assert (list(team.members), team.timeout) == (["a", "b", "tides"], 645)


def test_a_campaigns_members_go_by_their_ids():
    text = """
    type: campaign
    nodes:
      - {id: last, paladin: {inline: {system_prompt: A.}}}
      - {id: first, paladin: {system_prompt: B.}}
    edges: [{from: first, to: last}]
    start_node: first
    """
    pal.configure(model=ScriptedLlm("one", "two"))
    assert pal.run(pal.load(write(text)), "Go.").members["last"].output == "two"
    with pytest.raises(pal.ConfigurationError, match="start_node 'last'"):
        pal.load(write(text.replace("start_node: first", "start_node: last")))


@pytest.mark.parametrize("kind", ["chain-of-command", "chain_of_command"])
def test_a_chain_of_command_has_two_spellings(kind):
    members = (
        "commander: {name: lead, system_prompt: A.}\ndelegates: [{name: b, system_prompt: B.}]"
    )
    team = pal.load(write(f"type: {kind}\n{members}"))
    assert (team.lead.name, list(team.members)) == ("lead", ["b"])


DOUBLING = "a0: &a0 {k: v}\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 40)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defines nothing"),
        ("name: [a\nb: c", "line 2"),
        ("name: !!python/name:os.getcwd", "could not determine a constructor"),
        ("max_loops: !!int x", "cannot be read"),
        ("sytem_prompt: Hi.", "system_prompt is missing. Is 'sytem_prompt'"),
        (AGENT + "name: again", "line 10: .* name is given twice"),
        (AGENT.replace("0.2", "0,2"), "temperature must be a number"),
        (AGENT.replace("0.2", "7"), "temperature must be from 0 to 2"),
        (AGENT.replace("deepseek", "deepsek"), "Did you mean 'deepseek'"),
        ("system_prompt: Hi.\nmodel: m", "provider.type is missing"),
        ("type: phalanx\npaladins: [{name: a}]", r"in paladins\[0\]: system_prompt is missing"),
        ("type: phalanx\npaladins: [{file: agent.yaml}]", "itself as a member"),
        ("type: phalanx\npaladins: [{file: gone.yaml}]", "gone.yaml cannot be read"),
        ("&t {type: phalanx, paladins: [*t, *t]}", "10 deep"),
        (DOUBLING, "system_prompt is missing"),
        ("[" * 5000, "nested too deeply"),
        ("#" * 1_000_001, "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_one_line(text, message):
    with pytest.raises(pal.ConfigurationError, match=message) as raised:
        pal.load(write(text))
    assert "\n" not in str(raised.value)
