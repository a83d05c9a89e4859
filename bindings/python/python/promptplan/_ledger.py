"""The ledger's plain dicts. Money is in US dollars, and none for a model without a price."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from ._shapes import Usage

MissCause = Literal[
    "first",
    "block",
    "tools",
    "reload",
    "history-edited",
    "history-trimmed",
    "budget",
    "clearing",
    "summary",
    "model",
    "expired",
    "under-minimum",
    "no-mark",
    "look-back",
    "concurrent",
    "unknown",
]


class _Miss(TypedDict):
    cause: MissCause
    block: str | None
    tool: str | None
    values: list[str]
    message: str
    tokens: int
    cost: float | None


class Miss(_Miss, total=False):
    excerpt: dict[str, str]


class _LedgerEntry(TypedDict):
    at: str
    run: str
    trace_id: str | None
    prompt: str
    model: str | None
    plan: str
    version: str | None
    usage: Usage
    cost: float | None
    cost_without_cache: float | None
    miss: Miss | None


class LedgerEntry(_LedgerEntry, total=False):
    note: str


class Bill(TypedDict):
    requests: int
    unpriced: int
    usage: Usage
    cost: float | None
    cost_without_cache: float | None


class _Misses(TypedDict):
    misses: int
    tokens: int
    cost: float | None


class CauseCost(_Misses):
    cause: MissCause


class BlockCost(_Misses):
    block: str
    prompts: list[str]
    values: list[str]


class VersionBill(TypedDict):
    prompt: str
    version: str | None
    model: str | None
    first_at: str
    last_at: str
    total: Bill


class Period(TypedDict):
    start: str
    total: Bill


class RunBill(TypedDict):
    id: str
    at: str
    trace_id: str | None
    trace_url: str | None
    total: Bill
    requests: list[LedgerEntry]


class CacheReport(TypedDict):
    prices_date: str
    total: Bill
    versions: list[VersionBill]
    causes: list[CauseCost]
    blocks: list[BlockCost]
    period_seconds: int
    timeline: list[Period]
    run_count: int
    runs: list[RunBill]


_USAGE_KEYS = ("usage", "usage_metadata", "usageMetadata")


def usage_in(given: Any) -> object:
    """Takes the usage out of an SDK's response, and puts pydantic-ai's in our own terms."""
    read = (
        given.get
        if isinstance(given, Mapping)
        else lambda key: getattr(given, key, None)
    )
    usage: Any = next(filter(None, map(read, _USAGE_KEYS)), given)
    if not type(usage).__module__.startswith("pydantic_ai.") or not hasattr(
        usage, "cache_read_tokens"
    ):
        return usage
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    return Usage(
        input=max(usage.input_tokens - cached, 0),
        cache_read=usage.cache_read_tokens,
        cache_write=usage.cache_write_tokens,
        cache_write_long=usage.cache_write_1h_tokens,
        output=usage.output_tokens,
    )
