"""Tools whose schemas have alternatives at the root, which providers refuse."""

import itertools
import json

import jsonschema_rs
import pytest

import paladin_nb as pal
from tests.support.chat_server import Say
from tests.support.llm import adapter, reply_of, request
from tests.support.provider_servers import SERVERS

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def takes(*required, **properties):
    return {"type": "object", "properties": properties, "required": [*required]}


SCHEMAS = {
    "either": {"anyOf": [takes("id", id=NUMBER), takes("path", path=TEXT, kind=TEXT)]},
    "tagged": {
        "oneOf": [
            takes("kind", "id", kind={"const": "a"}, id=NUMBER),
            takes("kind", "id", "path", kind={"const": "b"}, id=TEXT, path=TEXT),
        ]
    },
    "one is needed": takes(id=NUMBER, path=TEXT, kind=TEXT)
    | {"anyOf": [{"required": ["id"]}, {"required": ["path"]}]},
    "nested": {
        "allOf": [takes("kind", kind=TEXT), {"oneOf": [takes("id", id=NUMBER), takes(path=TEXT)]}],
        "not": {"required": ["id", "path"]},
    },
    "by reference": {
        "$defs": {"a/b": takes("id", id=NUMBER), "c": takes("path", path=TEXT, kind=TEXT)},
        "anyOf": [{"$ref": "#/$defs/a~1b"}, {"$ref": "#/$defs/c"}],
    },
    "a reference alone": {
        "$ref": "#/definitions/it",
        "definitions": {"it": takes("id", id=NUMBER, path=TEXT, kind=TEXT)},
    },
    "into a branch": {
        "anyOf": [
            takes("path", path=TEXT),
            takes("id", id=NUMBER, kind={"$ref": "#/anyOf/0/properties/path"}),
        ]
    },
    "conditional": takes("kind", kind=TEXT)
    | {"if": takes(kind={"const": "a"}), "then": takes("id", id=NUMBER), "else": takes(path=TEXT)},
}
CALLS = [
    {name: value for name, value in zip(("id", "path", "kind"), values, strict=True) if value}
    for values in itertools.product([None, 1, "x"], [None, "p"], [None, "a", "b"])
]


async def on_the_wire(schema, provider="anthropic"):
    tool = pal.Armament(name="find", description="Finds.", parameters=schema)
    with SERVERS[provider](Say(calls=[("find", {"id": 1})])) as server:
        await reply_of(adapter(f"{provider}:m", server.url), request(tools=(tool,)))
    (sent,) = server.requests[0]["tools"]
    return sent.get("input_schema") or sent.get("function", sent)["parameters"]


@pytest.mark.parametrize("provider", ["anthropic", "openai", "compatible"])
@pytest.mark.parametrize("name", SCHEMAS)
async def test_the_root_is_one_object_that_loses_no_argument(name, provider):
    schema = SCHEMAS[name]
    flat = await on_the_wire(schema, provider)
    assert not flat.keys() & {"anyOf", "oneOf", "allOf", "not", "enum", "$ref"}
    assert (flat["type"], flat["properties"].keys()) == ("object", {"id", "path", "kind"})
    # A branch that does not name `id` lets it be anything, which no model is meant to use.
    meant = [call for call in CALLS if name == "tagged" or call.get("id") != "x"]
    valid = [call for call in meant if jsonschema_rs.is_valid(schema, call)]
    assert valid
    assert [call for call in valid if not jsonschema_rs.is_valid(flat, call)] == []


async def test_what_every_branch_needs_stays_required_and_the_rest_is_told():
    flat = await on_the_wire(SCHEMAS["tagged"] | {"description": "By tag."})
    assert flat["required"] == ["kind", "id"]
    assert flat["properties"]["kind"] == {"anyOf": [{"const": "a"}, {"const": "b"}]}
    assert flat["description"].startswith("By tag.")
    assert json.loads(flat["description"].partition(": ")[2]) == SCHEMAS["tagged"]


async def test_a_schema_that_refers_to_itself_or_to_nothing_is_sent():
    branches = [takes(id=NUMBER), {"$ref": "#"}, {"$ref": "#/$defs/gone"}, True]
    assert (await on_the_wire({"anyOf": branches}))["properties"] == {"id": NUMBER}
