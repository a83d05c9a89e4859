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
    """Takes the usage out of an SDK's response, and puts a framework's in our own terms."""
    read = (
        given.get
        if isinstance(given, Mapping)
        else lambda key: getattr(given, key, None)
    )
    usage: Any = next(filter(None, map(read, _USAGE_KEYS)), given)
    package = type(usage).__module__.partition(".")[0]
    if package == "pydantic_ai" and hasattr(usage, "cache_read_tokens"):
        return _usage(
            usage.input_tokens,
            usage.output_tokens,
            read=usage.cache_read_tokens,
            write=usage.cache_write_tokens,
            write_long=usage.cache_write_1h_tokens,
        )
    if package == "agents" and hasattr(usage, "input_tokens_details"):
        # The Agents SDK counts as Responses does, whichever API it called.
        return {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": usage.input_tokens_details.model_dump(),
            "output_tokens": usage.output_tokens,
        }
    if isinstance(usage, Mapping) and "input_token_details" in usage:
        return _from_langchain(usage)
    return usage


def _from_langchain(usage: Mapping[str, Any]) -> Usage:
    def count(name: str) -> int:
        # `ChatOpenAI` puts a service tier before the name, as in `flex_cache_read`.
        details = usage["input_token_details"].items()
        return sum(tokens or 0 for key, tokens in details if key.endswith(name))

    long = count("ephemeral_1h_input_tokens")
    # Where writes are given by lifetime, `cache_creation` is either their sum or zero.
    write = max(count("cache_creation"), count("ephemeral_5m_input_tokens") + long)
    return _usage(
        usage["input_tokens"],
        usage["output_tokens"],
        read=count("cache_read"),
        write=write,
        write_long=long,
    )


def _usage(
    prompt: int, output: int, *, read: int, write: int, write_long: int
) -> Usage:
    """`prompt` includes the cached tokens."""
    return Usage(
        input=max(prompt - read - write, 0),
        cache_read=read,
        cache_write=write,
        cache_write_long=write_long,
        output=output,
    )
