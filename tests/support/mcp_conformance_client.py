"""What the conformance suite runs: our public interface, calling every tool at the given URL."""

import sys

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call


def step(request):
    if len(request.turn) > 1:
        return "\n".join(message.content for message in request.turn if message.role == "tool")
    calls = [call(t.name, **dict.fromkeys(t.required_params, 2)) for t in request.tools]
    return calls or "No tools."


server = pal.McpServer("suite", url=sys.argv[-1], trust=True)
model = ScriptedLlm(otherwise=step)
print(
    pal.run(pal.Paladin(name="a", system_prompt="Call.", model=model, tools=[server]), "Go").output
)
