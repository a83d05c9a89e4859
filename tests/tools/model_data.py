"""Writes the price table from genai-prices, and the flags that the table of models is tested against from litellm.

Usage, from the repository's root, with both packages installed (litellm needs none of its dependencies):

    python3 tests/tools/model_data.py 2026-12-31
"""

import json
import re
import sys
from collections.abc import Iterator
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from genai_prices.data import providers

PRICES = Path("src/engine/ledger/prices.tsv")
FLAGS = Path("src/runtime/providers/models/litellm_flags.tsv")

# Each seller's name in genai-prices, and the providers of litellm that are the same seller.
SELLERS = {
    "anthropic": ["anthropic"],
    "openai": ["openai"],
    "google": ["gemini", "vertex_ai-anthropic_models"],
    "aws": ["bedrock", "bedrock_converse"],
    "deepseek": ["deepseek"],
    "mistral": ["mistral"],
    "x-ai": ["xai"],
    "openrouter": [],
}
# OpenAI and Google list these open models without selling them, so such an id is somebody's own server.
UNSOLD = ("gpt-oss", "gemma")
# genai-prices gives these regions of Bedrock the price of the US, unless it spells the id out.
UNLISTED_REGIONS = (
    "apac.amazon.",
    "ca.amazon.",
    "eu.amazon.",
    "jp.amazon.",
    "eu.meta.",
    "us-gov.",
)
RATES = ["input", "output", "cache_read", "cache_write", "cache_write_1h"]
LITELLM_RATES = [
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "cache_creation_input_token_cost_above_1hr",
]
# Neither source has these. They are from OpenAI's guide to prompt caching.
OPENAI_MINIMUM = 1024
OPENAI_12_HOUR_WRITE = 2.5

FLAG_APIS = {
    "anthropic": "anthropic",
    "openai": "openai-responses",
    "bedrock_converse": "bedrock",
}
CLAUDE_FLAGS = [
    "assistant_prefill",
    "sampling_params",
    "forced_tool_use",
    "mid_conversation_system",
    "native_structured_output",
]

Entry = dict[str, Any]
Row = list[Any]


def litellm_models() -> Iterator[tuple[str, Entry]]:
    path = "litellm/model_prices_and_context_window_backup.json"
    table = json.loads(distribution("litellm").locate_file(path).read_text())
    for key, entry in table.items():
        name = re.sub(r"^(gemini|vertex_ai|deepseek|mistral|xai)/", "", key)
        if entry.get("mode") in ("chat", "responses") and "/" not in name:
            yield name, entry


def literal_ids(clause: Any) -> Iterator[str]:
    """The ids that a match rule of genai-prices spells out."""
    for inner in getattr(clause, "or_", []) + getattr(clause, "and_", []):
        yield from literal_ids(inner)
    for kind in ("equals", "starts_with", "contains"):
        if (text := getattr(clause, kind, None)) and text[-1].isalnum():
            yield text


def condition(constraint: Any) -> str:
    if constraint is None:
        return "-"
    if type(constraint).__name__ == "StartDateConstraint":
        return str(constraint.start_date)
    if set(vars(constraint)) != {"start_time", "end_time"}:
        raise SystemExit(f"unknown condition: {constraint}")
    return f"{constraint.start_time:%H:%M}/{constraint.end_time:%H:%M}"


def rate_at(rate: Any, tokens: int) -> float | None:
    if not hasattr(rate, "tiers"):
        return None if rate is None else float(rate)
    passed = [tier.price for tier in rate.tiers if tokens > tier.start]
    return float([rate.base, *passed][-1])


def genai_rows(model: Any) -> Iterator[Row]:
    """A row for each condition and each size of prompt. As in genai-prices, the last that holds is the price."""
    if isinstance(model.prices, list):
        listed = [(condition(price.constraint), price.prices) for price in model.prices]
    else:
        listed = [("-", model.prices)]
    for when, price in listed:
        rates = [vars(price).get(f"{name}_mtok") for name in RATES]
        tiers = [tier for rate in rates for tier in getattr(rate, "tiers", [])]
        for start in sorted({0} | {tier.start + 1 for tier in tiers}):
            if rates[0] is not None:
                yield [when, start, *(rate_at(rate, start) for rate in rates)]


def litellm_rows(entry: Entry) -> Iterator[Row]:
    tiers = [(0, "")]
    for key in entry:
        if found := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            tiers.append((int(found[2]) * 1000 + 1, found[1]))
    for start, suffix in sorted(tiers):
        rates = [entry.get(name + suffix) for name in LITELLM_RATES]
        if rates[0]:
            yield [
                "-",
                start,
                *(None if rate is None else rate * 1e6 for rate in rates),
            ]


def cell(value: Any) -> str:
    if value is None:
        return "-"
    return value if isinstance(value, str) else f"{value:.9g}"


def listing(seller: str, rows: list[Row], entry: Entry) -> tuple[str, ...]:
    """The rows as lines, with what only litellm knows: the cache's minimum, and the surcharges."""
    surcharges = entry.get("provider_specific_entry", {})
    lines = []
    for when, start, given, output, read, write, long in rows:
        minimum = entry.get("prompt_cache_min_tokens")
        if seller == "openai":
            minimum = read and OPENAI_MINIMUM
            long = write and given * OPENAI_12_HOUR_WRITE
        rates = [given, output, read, write, long]
        row = [
            when,
            start,
            *rates,
            minimum,
            surcharges.get("fast"),
            surcharges.get("us"),
        ]
        lines.append("\t" + "\t".join(map(cell, row)))
    return tuple(lines)


def seller_lines(provider: Any) -> Iterator[str]:
    known = {
        name: entry
        for name, entry in litellm_models()
        if entry["litellm_provider"] in SELLERS[provider.id]
    }
    ids_by_listing: dict[tuple[str, ...], list[str]] = {}
    spelled = [text for model in provider.models for text in literal_ids(model.match)]
    for name in sorted({*spelled, *known}):
        model = next((model for model in provider.models if model.is_match(name)), None)
        # litellm knows a model by fewer spellings, so any spelling of the same model will do.
        alike = (
            entry for other, entry in known.items() if model and model.is_match(other)
        )
        entry = known.get(name) or next(alike, {})
        is_own_region = name.startswith(UNLISTED_REGIONS) and name not in spelled
        rows = list(
            genai_rows(model) if model and not is_own_region else litellm_rows(entry)
        )
        is_sold = provider.id == "aws" or not name.startswith(UNSOLD)
        if rows and is_sold and (provider.id != "openrouter" or "/" in name):
            ids_by_listing.setdefault(listing(provider.id, rows, entry), []).append(
                name
            )
    for lines, ids in ids_by_listing.items():
        yield f"{provider.id}\t{' '.join(ids)}"
        yield from lines


def flag_lines() -> Iterator[str]:
    for name, entry in sorted(litellm_models(), key=lambda model: model[0]):
        api = FLAG_APIS.get(entry["litellm_provider"])
        for flag in CLAUDE_FLAGS if "claude" in name else ["prompt_cache_breakpoint"]:
            is_ours = api and ("claude" in name or api != "bedrock")
            if is_ours and (listed := entry.get(f"supports_{flag}")) is not None:
                yield f"{api}\t{name}\t{flag}\t{json.dumps(listed)}"


def main(date: str) -> None:
    genai = (
        f"genai-prices {version('genai-prices')} (MIT licence, Pydantic Services Inc.)"
    )
    litellm = f"litellm {version('litellm')} (MIT licence, Berri AI)"
    prices = [
        f"# {date}",
        f"# Written by tests/tools/model_data.py from {genai}.",
        f"# Minimums, surcharges and models that it lacks are from {litellm}.",
        "# seller, ids; then, indented, in US dollars per million tokens:",
        "# first day or hours in UTC, smallest prompt, input, output, cache read, cache write, long cache write,",
        "# the cache's minimum, and the multiples for Anthropic's fast mode and for inference in the US",
    ]
    by_id = {provider.id: provider for provider in providers}
    for seller in SELLERS:
        prices.extend(seller_lines(by_id[seller]))
    PRICES.write_text("\n".join(prices) + "\n")
    flags = [f"# Written by tests/tools/model_data.py from {litellm}.", *flag_lines()]
    FLAGS.write_text("\n".join(flags) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
