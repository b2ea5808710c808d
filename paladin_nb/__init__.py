"""LLM agents for Jupyter that you can Restart & Run All.

In a notebook, start with `%load_ext paladin_nb`. In Python, with `Paladin` and `run`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from paladin_nb.runtime import first_folder as _first_folder  # noqa: F401

if TYPE_CHECKING:
    from paladin_nb.adapters.arsenal.in_memory import InMemoryRegistry
    from paladin_nb.adapters.arsenal.mcp.server import McpServer
    from paladin_nb.adapters.garrison.in_memory import InMemoryGarrison
    from paladin_nb.battalions import Campaign, ChainOfCommand, Commander, Formation, Phalanx
    from paladin_nb.core.agent import MaxLoops, Paladin
    from paladin_nb.core.armaments import Armament, ArmamentCall, ArmamentResult
    from paladin_nb.core.errors import (
        ApprovalRequired,
        ArsenalError,
        BudgetExceeded,
        ConfigurationError,
        ContextOverflow,
        ExecutionError,
        InvalidArguments,
        LlmError,
        ModelUnavailable,
        PaladinError,
        ProtocolError,
        ReplayMiss,
        ToolNotFound,
        ToolTimeout,
        TransportError,
    )
    from paladin_nb.core.llm import CallDelta, LlmRequest, ReasoningDelta, Reply, TextDelta, Usage
    from paladin_nb.core.memory import GarrisonEntry, GarrisonStats
    from paladin_nb.core.messages import Message, ToolCall
    from paladin_nb.core.plan import Subtask, TaskPlan
    from paladin_nb.core.ports import (
        ArsenalPort,
        ArsenalRegistry,
        GarrisonPort,
        LlmPort,
        PaladinPort,
    )
    from paladin_nb.core.results import HandoffRecord, PaladinResult, PaladinStreamChunk, StopReason
    from paladin_nb.core.service import PaladinExecutionService
    from paladin_nb.runtime.configuration import configure, tool
    from paladin_nb.runtime.export import export
    from paladin_nb.runtime.loading import load
    from paladin_nb.runtime.mapping import amap_rows, map_rows
    from paladin_nb.runtime.mcp import add_mcp, remove_mcp
    from paladin_nb.runtime.runs import arun, astream, run, stream
    from paladin_nb.runtime.session import ANALYST
    from paladin_nb.runtime.usage import usage

__all__ = [
    "ANALYST",
    "ApprovalRequired",
    "Armament",
    "ArmamentCall",
    "ArmamentResult",
    "ArsenalError",
    "ArsenalPort",
    "ArsenalRegistry",
    "BudgetExceeded",
    "CallDelta",
    "Campaign",
    "ChainOfCommand",
    "Commander",
    "ConfigurationError",
    "ContextOverflow",
    "ExecutionError",
    "Formation",
    "GarrisonEntry",
    "GarrisonPort",
    "GarrisonStats",
    "HandoffRecord",
    "InMemoryGarrison",
    "InMemoryRegistry",
    "InvalidArguments",
    "LlmError",
    "LlmPort",
    "LlmRequest",
    "MaxLoops",
    "McpServer",
    "Message",
    "ModelUnavailable",
    "Paladin",
    "PaladinError",
    "PaladinExecutionService",
    "PaladinPort",
    "PaladinResult",
    "PaladinStreamChunk",
    "Phalanx",
    "ProtocolError",
    "ReasoningDelta",
    "ReplayMiss",
    "Reply",
    "StopReason",
    "Subtask",
    "TaskPlan",
    "TextDelta",
    "ToolCall",
    "ToolNotFound",
    "ToolTimeout",
    "TransportError",
    "Usage",
    "add_mcp",
    "amap_rows",
    "arun",
    "astream",
    "configure",
    "export",
    "load",
    "map_rows",
    "remove_mcp",
    "run",
    "stream",
    "tool",
    "usage",
]

# Each module loads when one of its names is first used, so defining an agent needs only pydantic.
_NAMES_BY_MODULE = {
    "adapters.arsenal.in_memory": ("InMemoryRegistry",),
    "adapters.arsenal.mcp.server": ("McpServer",),
    "adapters.garrison.in_memory": ("InMemoryGarrison",),
    "battalions": ("Campaign", "ChainOfCommand", "Commander", "Formation", "Phalanx"),
    "core.agent": ("MaxLoops", "Paladin"),
    "core.armaments": ("Armament", "ArmamentCall", "ArmamentResult"),
    "core.errors": (
        "ApprovalRequired",
        "ArsenalError",
        "BudgetExceeded",
        "ConfigurationError",
        "ContextOverflow",
        "ExecutionError",
        "InvalidArguments",
        "LlmError",
        "ModelUnavailable",
        "PaladinError",
        "ProtocolError",
        "ReplayMiss",
        "ToolNotFound",
        "ToolTimeout",
        "TransportError",
    ),
    "core.llm": ("CallDelta", "LlmRequest", "ReasoningDelta", "Reply", "TextDelta", "Usage"),
    "core.memory": ("GarrisonEntry", "GarrisonStats"),
    "core.messages": ("Message", "ToolCall"),
    "core.plan": ("Subtask", "TaskPlan"),
    "core.ports": ("ArsenalPort", "ArsenalRegistry", "GarrisonPort", "LlmPort", "PaladinPort"),
    "core.results": ("HandoffRecord", "PaladinResult", "PaladinStreamChunk", "StopReason"),
    "core.service": ("PaladinExecutionService",),
    "runtime.configuration": ("configure", "tool"),
    "runtime.export": ("export",),
    "runtime.loading": ("load",),
    "runtime.mapping": ("amap_rows", "map_rows"),
    "runtime.mcp": ("add_mcp", "remove_mcp"),
    "runtime.runs": ("arun", "astream", "run", "stream"),
    "runtime.session": ("ANALYST",),
    "runtime.usage": ("usage",),
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext paladin_nb`."""
    from paladin_nb.notebook.extension import install

    install(shell)
