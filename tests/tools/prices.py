"""Writes src/engine/ledger/prices.tsv from litellm's table.

Usage: python3 tests/tools/prices.py model_prices_and_context_window_backup.json VERSION DATE
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

PROVIDERS = {"anthropic", "openai", "gemini", "bedrock", "bedrock_converse"}
COLUMNS = "id from input output cache-read cache-write cache-write-long cache-minimum"
# litellm has no minimum for OpenAI, whose guide to prompt caching gives this one for all its models.
OPENAI_MINIMUM = 1024


def rates(entry: dict[str, Any], tier: str) -> list[str]:
    write = "cache_creation_input_token_cost"
    long = write + (
        "_above_12hr" if entry["litellm_provider"] == "openai" else "_above_1hr"
    )
    names = [
        "input_cost_per_token",
        "output_cost_per_token",
        "cache_read_input_token_cost",
        write,
        long,
    ]
    return [
        f"{entry[name + tier] * 1e6:.9g}" if name + tier in entry else "-"
        for name in names
    ]


def rows(name: str, entry: dict[str, Any]) -> list[list[str]]:
    is_openai = (
        entry["litellm_provider"] == "openai" and "cache_read_input_token_cost" in entry
    )
    minimum = entry.get(
        "prompt_cache_min_tokens", OPENAI_MINIMUM if is_openai else None
    )
    tiers = [(0, "")]
    for key in entry:
        if found := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            tiers.append((int(found[2]) * 1000 + 1, found[1]))
    shown = "-" if minimum is None else str(int(minimum))
    return [
        [name, str(start), *rates(entry, tier), shown] for start, tier in sorted(tiers)
    ]


def main(path: str, version: str, date: str) -> None:
    models = {}
    for key, entry in json.loads(Path(path).read_text()).items():
        name, provider = key.removeprefix("gemini/"), entry.get("litellm_provider")
        if (
            provider not in PROVIDERS
            or "/" in name
            or entry.get("mode") not in ("chat", "responses")
        ):
            continue
        has_cache = "cache_read_input_token_cost" in entry
        if entry.get("input_cost_per_token") and (
            has_cache or not provider.startswith("bedrock")
        ):
            models[name] = entry
    lines = [
        f"# {date}",
        f"# US dollars per million tokens, from the table in litellm {version} (MIT licence, Berri AI).",
        "# A row holds for prompts of `from` tokens or more. Written by tests/tools/prices.py.",
        "# " + COLUMNS,
        *(
            "\t".join(row)
            for name in sorted(models)
            for row in rows(name, models[name])
        ),
    ]
    Path("src/engine/ledger/prices.tsv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
