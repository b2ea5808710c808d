"""The public names. `lazy_loader` reads this file, and so do type checkers."""

from .adapters.arsenal.mcp.server import McpServer as McpServer
from .adapters.documents.library import Documents as Documents, documents as documents
from .adapters.stores.garrison import InMemoryGarrison as InMemoryGarrison
from .adapters.stores.registry import InMemoryRegistry as InMemoryRegistry
from .battalions import (
    Campaign as Campaign,
    ChainOfCommand as ChainOfCommand,
    Commander as Commander,
    Council as Council,
    Formation as Formation,
    Phalanx as Phalanx,
)
from .core.agent import MaxLoops as MaxLoops, Paladin as Paladin
from .core.errors import (
    AnswerRequired as AnswerRequired,
    ApprovalRequired as ApprovalRequired,
    ArsenalError as ArsenalError,
    BudgetExceeded as BudgetExceeded,
    ConfigurationError as ConfigurationError,
    ContextOverflow as ContextOverflow,
    ExecutionError as ExecutionError,
    InvalidArguments as InvalidArguments,
    LlmError as LlmError,
    ModelUnavailable as ModelUnavailable,
    PaladinError as PaladinError,
    ProtocolError as ProtocolError,
    ReplayMiss as ReplayMiss,
    ToolNotFound as ToolNotFound,
    ToolTimeout as ToolTimeout,
    TransportError as TransportError,
)
from .core.llm import (
    CallDelta as CallDelta,
    LlmRequest as LlmRequest,
    ReasoningDelta as ReasoningDelta,
    Reply as Reply,
    TextDelta as TextDelta,
    Usage as Usage,
)
from .core.members import HUMAN as HUMAN
from .core.messages import Message as Message, ToolCall as ToolCall
from .core.ports import (
    ArsenalPort as ArsenalPort,
    ArsenalRegistry as ArsenalRegistry,
    GarrisonEntry as GarrisonEntry,
    GarrisonPort as GarrisonPort,
    GarrisonStats as GarrisonStats,
    LlmPort as LlmPort,
    PaladinPort as PaladinPort,
)
from .core.results import (
    HandoffRecord as HandoffRecord,
    PaladinResult as PaladinResult,
    PaladinStreamChunk as PaladinStreamChunk,
    Step as Step,
    StopReason as StopReason,
    Subtask as Subtask,
    TaskPlan as TaskPlan,
)
from .core.service import PaladinExecutionService as PaladinExecutionService
from .core.tools import (
    Armament as Armament,
    ArmamentCall as ArmamentCall,
    ArmamentResult as ArmamentResult,
)
from .runtime.api import (
    add_mcp as add_mcp,
    amap_rows as amap_rows,
    arun as arun,
    astream as astream,
    compare as compare,
    configure as configure,
    evaluate as evaluate,
    login_mcp as login_mcp,
    logout_mcp as logout_mcp,
    map_rows as map_rows,
    remove_mcp as remove_mcp,
    run as run,
    stream as stream,
    tool as tool,
    usage as usage,
)
from .runtime.export import export as export
from .runtime.loading import load as load
from .runtime.session import ANALYST as ANALYST

def load_ipython_extension(shell: object) -> None: ...
