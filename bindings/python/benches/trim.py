"""Trims a history to a budget, beside LangChain. Usage: trim.py RANKS

The core remembers token counts, so this is measured on new text too.
"""

import asyncio
import sys
from collections.abc import Callable, Iterator
from itertools import count as numbers
from itertools import cycle, islice, repeat
from pathlib import Path

from harness import ROOT, Data, load, race, words
from langchain_core.messages import BaseMessage, convert_to_messages, trim_messages

# The peer's tokenizer is that of the Rust benchmarks.
sys.path.append(str(ROOT / "benches/peers"))
import peers

SYSTEM = "You are a careful assistant. Answer from the conversation so far."
MESSAGES, BYTES, BUDGET = 2_000, 510_000, 8_000


def conversation(prose: Iterator[str]) -> list[dict[str, str]]:
    messages = []
    for role in islice(cycle(("user", "assistant")), MESSAGES):
        text = next(prose)
        while len(text) < BYTES // MESSAGES:
            text += " " + next(prose)
        messages.append({"role": role, "content": text})
    return messages


async def main(ranks: Path) -> None:
    encode, history = peers.o200k({"ranks": ranks}), conversation(cycle(words()))

    def count(some: list[BaseMessage]) -> int:
        return sum(len(encode(str(message.content))) for message in some)

    def peer(data: Data) -> Callable[[], list[str]]:
        messages = convert_to_messages(
            [{"role": "system", "content": SYSTEM}, *data["history"]]
        )
        return lambda: [
            str(message.content)
            for message in trim_messages(
                messages,
                max_tokens=BUDGET,
                token_counter=count,
                strategy="last",
                include_system=True,
                start_on="human",
            )
        ]

    def unseen(number: int) -> Data:
        return {
            "history": [
                it | {"content": f"{number}: {it['content']}"} for it in history
            ]
        }

    prompts = load(f"""
        input history messages trust=user
        prompt p {{
            budget tokens={BUDGET} tokenizer=o200k_base
            system text="{SYSTEM}"
            history history priority=1
        }}
    """)
    new, same = map(unseen, numbers()), repeat({"history": history})
    for what, supply in (("new text", new), ("the same text", same)):
        name = f"trim {what}, beside LangChain"
        await race(name, peer, prompts, supply, calls=(1, 20), goal=0.05)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
