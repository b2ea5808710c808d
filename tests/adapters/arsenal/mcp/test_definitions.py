import json
from pathlib import Path

import pytest

import paladin_nb as pal
from tests.support.llm import as_a_model_sees

CLOCK = {"command": "uvx", "args": ["mcp-server-time"], "env": {"TZ": "UTC"}}
FAR = {"type": "http", "url": "https://example.org/mcp", "headers": {"X-Key": "${KEY}"}}
EXPECTED = [
    pal.McpServer("clock", ["uvx", "mcp-server-time"], env={"TZ": "UTC"}),
    pal.McpServer("far", url="https://example.org/mcp", headers={"X-Key": "${KEY}"}),
]
BOTH = json.dumps({"clock": CLOCK, "far": FAR})


def saved(text, name="mcp.json", encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text if isinstance(text, str) else json.dumps(text), encoding=encoding)
    return name


@pytest.mark.parametrize(
    "text",
    [
        f'{{"mcpServers": {BOTH}}}',
        f'\ufeff{{"mcpServers":\r\n{BOTH}}}',
        f'// mine\n{{"servers": /* two */ {BOTH}, // last\n}}',
        f'{{"editor.fontSize": 12, "mcp": {{"servers": {BOTH}}}}}',
        {
            "mcpServers": {
                "clock": {**CLOCK, "command": "uvx ", "trust": True},
                "far": FAR,
                "off": {"disabled": True},
            }
        },
        {
            "mcpServers": {
                "clock": {"command": " uvx mcp-server-time ", "env": {"TZ": "UTC"}},
                "far": FAR,
            }
        },
    ],
)
def test_files_as_editors_keep_them_read_alike(text):
    assert pal.add_mcp(config=saved(text)) == EXPECTED


@pytest.mark.parametrize("quote", ["'", '"'])
def test_a_command_line_keeps_the_backslashes_of_a_windows_path(quote):
    server = pal.McpServer("files", rf"{quote}C:\Program Files\x.exe{quote} D:\data")
    assert server.command == (r"C:\Program Files\x.exe", r"D:\data")


def test_names_numbers_and_the_workspace_folder_are_made_usable():
    entry = {
        "command": r"C:\Program Files\x.exe",
        "args": [8, "${workspaceFolder}"],
        "env": {"ON": True},
    }
    [server] = pal.add_mcp(config=saved({"servers": {"My files/2": entry}}, ".vscode/mcp.json"))
    assert server.name == "My-files-2"
    assert server.command == (r"C:\Program Files\x.exe", "8", str(Path.cwd()))
    assert server.env == {"ON": "true"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ('/* a\nb */\n{"mcpServers": {,x}}', "line 3"),
        ("[]", 'no "mcpServers"'),
        ({"mcpServers": {}}, "no MCP server"),
        ({"mcpServers": {"a": "uvx"}}, "must be an object"),
        ({"mcpServers": {"a": {}}}, "either a command or a URL"),
        ({"mcpServers": {"a": {"command": "x", "args": "y"}}}, '"args" must be a list'),
        ({"mcpServers": {"a b": CLOCK, "a-b": FAR}}, "two servers are named a-b"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "'a' twice"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(text, message):
    with pytest.raises(pal.ConfigurationError, match=f"mcp.json.*{message}"):
        pal.add_mcp(config=saved(text))


def test_a_missing_file_and_another_encoding_are_explained():
    with pytest.raises(pal.ConfigurationError, match="cannot be read"):
        pal.add_mcp(config="nowhere.json")
    with pytest.raises(pal.ConfigurationError, match="Save it as UTF-8"):
        pal.add_mcp(config=saved("{}", encoding="utf-16"))


def test_options_apply_to_a_files_servers_and_a_name_picks_one():
    file = saved(f'{{"mcpServers": {BOTH}}}')
    clock, far = pal.add_mcp(config=file, trust=True, env={"A": "1"})
    assert (clock.env, far.trust) == ({"TZ": "UTC", "A": "1"}, True)
    assert pal.add_mcp("far", config=file) == EXPECTED[1:]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a__b", {"command": "x"}, "cannot name"),
        ("python", {"command": "x"}, "built-in"),
        ("a", {"command": "x", "url": "http://example.org"}, "either"),
        ("a", {"url": "example.org"}, "http:// or https://"),
        ("a", {"command": "x 'y"}, "never closed"),
        ("a", {"command": "x", "timeout": 0}, "timeout"),
        ("a", {"command": "x", "replay": "never"}, "replay"),
        ("a", {"command": "x", "trust": "no"}, "true or false"),
        ("a", {"command": "x", "headers": {"A": "b"}}, "for a URL"),
        ("a", {"command": "x", "env": ["A"]}, "map names to text"),
        ("a", {"command": "x", "trusted": True}, "unexpected keyword argument 'trusted'"),
    ],
)
def test_a_bad_definition_is_refused_at_once(name, options, message):
    with pytest.raises(pal.ConfigurationError, match=message):
        pal.add_mcp(name, **options)


def test_a_secret_that_was_written_out_is_masked():
    headers = {"Authorization": "Bearer written-out-0123"}
    server = pal.McpServer("far", url="https://example.org/mcp?key=abc", headers=headers)
    assert repr(server) == "<McpServer far: https://example.org/mcp>"
    assert as_a_model_sees("written-out-0123") == "[hidden]"
    server = pal.McpServer("near", "run --api-key abc -e DB_PASSWORD=abc --keyspace shop")
    assert server.target == "run --api-key [hidden] -e DB_PASSWORD=[hidden] --keyspace shop"
