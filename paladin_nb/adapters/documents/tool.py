"""A library as an agent's tool."""

import math
from functools import partial

from paladin_nb.adapters.arsenal.toolbox import Tool
from paladin_nb.adapters.documents.library import Documents, unread_files
from paladin_nb.core import prompts
from paladin_nb.core.citations import DOCUMENTS, SEARCH_PREFIX
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.tools import Armament, ArmamentCall, ArmamentResult, ToolRunner

USUAL_PASSAGES, _MOST_PASSAGES = 5, 10
_MOST_NAMED = 5


def armament_of(library: Documents) -> Armament:
    """It says nothing of the files, so that adding one does not spoil every record."""
    limit = {"type": "integer", "minimum": 1, "maximum": _MOST_PASSAGES, "default": USUAL_PASSAGES}
    return Armament(
        name=SEARCH_PREFIX + library.name,
        description=prompts.SEARCH.format(name=library.name),
        parameters={
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": prompts.QUERY},
                "limit": limit,
            },
            "required": ["query"],
        },
        source=DOCUMENTS,
    )


def search_tool(library: Documents, runner: ToolRunner) -> Tool:
    """It runs again in a replay. It has no timeout, since it may first have much to read."""

    async def run(call: ArmamentCall) -> ArmamentResult:
        return await runner.on_thread(partial(_search, library, call))

    return Tool(armament_of(library), run, math.inf, bound=library)


def _search(library: Documents, call: ArmamentCall) -> ArmamentResult:
    try:
        contents = library.contents()
    except ConfigurationError as error:
        return ArmamentResult.failed(call.call_id, str(error))
    found = contents.search(
        call.arguments["query"], int(call.arguments.get("limit", USUAL_PASSAGES))
    )
    hints = [prompts.NO_PASSAGE * (not found), unread_files(library.skipped, _MOST_NAMED)]
    return ArmamentResult(
        call_id=call.call_id,
        success=True,
        output=[{key: part for key, part in each._asdict().items() if part} for each in found],
        hints=tuple(filter(None, hints)),
        # With these a record notices an edit anywhere in a file that it used.
        facts={DOCUMENTS: [[each.source, contents.digests[each.source]] for each in found]},
    )
