"""What the conformance suite runs: a user's script, with an agent that calls every tool.

The user follows each sign-in link, says yes to each form and keeps its defaults. They give the
server whatever credentials the scenario hands out.
"""

import builtins
import getpass
import json
import os
import re
import sys

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.mcp_oauth_server import browse

SETTINGS = {
    "client_id": "client_id",
    "client_secret": "client_secret",
    "private_key_pem": "private_key",
    "signing_algorithm": "algorithm",
}
# The suite knows this one by heart, and never fetches it in the scenario that is about it.
OUR_DOCUMENT = "https://conformance-test.local/client-metadata.json"


def step(request):
    if len(request.turn) > 1:
        return "\n".join(message.content for message in request.turn if message.role == "tool")
    calls = [call(t.name, **dict.fromkeys(t.required_params, 2)) for t in request.tools]
    return calls or "No tools."


def run(oauth):
    server = pal.McpServer("suite", url=sys.argv[-1], trust=True, oauth=oauth)
    model = ScriptedLlm(otherwise=step)
    agent = pal.Paladin(name="a", system_prompt="Call.", model=model, tools=[server])
    try:
        return pal.run(agent, "Go").output
    except pal.ArsenalError as error:
        issuer = re.search(r"--oauth issuer='(.+)'", str(error))
        return run({**oauth, "issuer": issuer[1]}) if issuer else f"Error: {error}"


builtins.input = lambda prompt: "y" if "[y]es" in prompt else ""
getpass.getpass = browse
scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
oauth = {ours: context[theirs] for theirs, ours in SETTINGS.items() if theirs in context}
if "client-credentials" in scenario:
    oauth["grant"] = "client_credentials"
if "cimd" in scenario:
    oauth["client_id"] = OUR_DOCUMENT
print(run(oauth))
