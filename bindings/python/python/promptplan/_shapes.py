"""The shapes of the plain dicts in results. They are those of the command's JSON."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

Api = Literal["anthropic", "openai-chat", "openai-responses", "gemini", "bedrock"]

ConversationState = Mapping[str, Any]
"""Plain JSON. `{}` starts a conversation."""


class Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    content: list[dict[str, Any]]


class _Tool(TypedDict):
    name: str


class Tool(_Tool, total=False):
    description: str
    schema: dict[str, Any]
    cache: str
    strict: bool
    defer_loading: bool
    provider: dict[Api, dict[str, Any]]


ToolChoice = Literal["auto", "none", "required"] | dict[Literal["tool"], str]


class ToolChange(TypedDict):
    name: str
    change: Literal["added", "replaced", "withdrawn"]
    message: int


class BlockReport(TypedDict):
    name: str
    status: Literal[
        "shown", "empty", "off", "shortened", "clipped", "dropped", "failed"
    ]
    bytes: int


class _Edit(TypedDict):
    kind: Literal[
        "escaped", "enclosed", "clipped", "cleared", "dropped", "summarized", "repaired"
    ]
    count: int


class Edit(_Edit, total=False):
    block: str
    tool: str
    history: str
    message: int
    call: str
    bytes: int
    why: str


class _SourceReport(TypedDict):
    name: str
    status: Literal["fetched", "cached", "stale", "given", "skipped", "failed"]


class SourceReport(_SourceReport, total=False):
    error: str


class _BudgetReport(TypedDict):
    unit: Literal["tokens", "bytes"]
    limit: int
    used: int
    estimated: bool
    dropped_messages: int


class BudgetReport(_BudgetReport, total=False):
    counter: str


class BlockUpdate(TypedDict):
    name: str
    change: Literal["added", "replaced", "withdrawn"]


class _PrefixReport(TypedDict):
    status: Literal["started", "extended", "broken"]
    updates: list[BlockUpdate]


class PrefixReport(_PrefixReport, total=False):
    cause: Literal[
        "budget",
        "tools",
        "history",
        "model",
        "example",
        "unanswered",
        "delimiter",
        "clearing",
        "summary",
    ]
    reason: str


class Usage(TypedDict):
    input: int
    cache_read: int
    cache_write: int
    cache_write_long: int
    output: int


class Note(TypedDict):
    message: str
    file: str
    line: int
    column: int
    end_line: int
    end_column: int


class _Diagnostic(Note):
    severity: Literal["error", "warning"]
    code: str
    help: str | None


class Diagnostic(_Diagnostic, total=False):
    notes: list[Note]
