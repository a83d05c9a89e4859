"""The peer's side of the trim benchmark, which benches/goals/trim.rs drives: trim.py RANKS.

Prints the workload as a line of JSON. Then, for each line read, trims it and prints the result.
"""

import ast
import json
import re
import sys
import sysconfig
import time
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from unittest.mock import patch

import tiktoken
from langchain_core.messages import BaseMessage, convert_to_messages, trim_messages
from tiktoken_ext import openai_public

SYSTEM = "You are a careful assistant. Answer from the conversation so far."
MESSAGES, BYTES, BUDGET = 2_000, 510_000, 8_000


def documents() -> Iterator[str]:
    """Python's own manual and docstrings: real prose that is there wherever this runs."""
    yield from topics.values()
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                yield ast.get_docstring(node) or ""


def words() -> Iterator[str]:
    seen = set()
    for document in documents():
        for paragraph in document.split("\n\n"):
            text = " ".join(paragraph.split())
            is_prose = len(re.findall(r"[^a-zA-Z .,]", text)) * 20 < len(text)
            if is_prose and text.endswith(".") and "<" not in text and text not in seen:
                seen.add(text)
                yield from text.split()


def conversation() -> list[dict[str, str]]:
    prose, messages, used = words(), [], 0
    for index in range(MESSAGES):
        text = next(prose)
        while used + len(text) < (index + 1) * BYTES // MESSAGES:
            text += " " + next(prose)
        used += len(text)
        messages.append({"role": ("user", "assistant")[index % 2], "content": text})
    return messages


def o200k(path: Path) -> tiktoken.Encoding:
    """tiktoken's own definition, with ranks from a file instead of a download."""
    ranks = {
        b64decode(line): rank for rank, line in enumerate(path.read_text().split())
    }
    with patch.object(openai_public, "load_tiktoken_bpe", return_value=ranks):
        return tiktoken.Encoding(**openai_public.o200k_base())


def main() -> None:
    encode, history = o200k(Path(sys.argv[1])).encode_ordinary, conversation()
    messages = convert_to_messages([{"role": "system", "content": SYSTEM}, *history])

    def count(some: list[BaseMessage]) -> int:
        return sum(len(encode(str(message.content))) for message in some)

    workload = {"system": SYSTEM, "history": history, "budget": BUDGET}
    print(json.dumps({**workload, "tokens": count(messages)}), flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        kept = trim_messages(
            messages,
            max_tokens=BUDGET,
            token_counter=count,
            strategy="last",
            include_system=True,
            start_on="human",
        )
        seconds = time.perf_counter() - start
        texts = [message.content for message in kept]
        print(json.dumps({"seconds": seconds, "kept": texts}), flush=True)


if __name__ == "__main__":
    main()
