"""A declarative prompt compiler: KDL in, a typed assembly plan out, evaluated against live data.

Start with `load`.
"""

from ._engine import Engine, build, check, load, load_plan
from ._errors import (
    BudgetError,
    CacheError,
    CompileError,
    DataError,
    Error,
    IncompatibleError,
    LedgerError,
    ModelError,
    NotFoundError,
    PlanError,
    RenderError,
    RequestWarning,
    SetupError,
    SourceError,
    TargetError,
)
from ._ledger import Bill, CacheReport, LedgerEntry, Miss
from ._native import VERSION as _VERSION
from ._review import Review, Verdict
from ._run import Run
from ._settings import Status
from ._shapes import (
    Api,
    BlockReport,
    BudgetReport,
    ConversationState,
    Diagnostic,
    Edit,
    Message,
    PrefixReport,
    SourceReport,
    Tool,
    ToolChange,
    ToolChoice,
    Usage,
)
from ._turn import Answer, RecalledCall, Request, Turn

__version__ = _VERSION

__all__ = [
    "Answer",
    "Api",
    "Bill",
    "BlockReport",
    "BudgetError",
    "BudgetReport",
    "CacheError",
    "CacheReport",
    "CompileError",
    "ConversationState",
    "DataError",
    "Diagnostic",
    "Edit",
    "Engine",
    "Error",
    "IncompatibleError",
    "LedgerEntry",
    "LedgerError",
    "Message",
    "Miss",
    "ModelError",
    "NotFoundError",
    "PlanError",
    "PrefixReport",
    "RecalledCall",
    "RenderError",
    "Request",
    "RequestWarning",
    "Review",
    "Run",
    "SetupError",
    "SourceError",
    "SourceReport",
    "Status",
    "TargetError",
    "Tool",
    "ToolChange",
    "ToolChoice",
    "Turn",
    "Usage",
    "Verdict",
    "build",
    "check",
    "load",
    "load_plan",
]
