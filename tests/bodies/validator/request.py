"""A body, and ways to read it that do not fail when its shape is wrong."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .faults import Fault

APIS = ("anthropic", "openai-chat", "openai-responses", "gemini", "bedrock")


@dataclass(frozen=True)
class Node:
    """A JSON value and its path. What is absent or of the wrong kind reads as empty."""

    value: Any
    path: str = "$"

    def __getitem__(self, key: str) -> "Node":
        value = self.value.get(key) if isinstance(self.value, dict) else None
        plain = key.lstrip("$").isidentifier()
        return Node(value, self.path + (f".{key}" if plain else f"[{json.dumps(key)}]"))

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __iter__(self) -> Iterator["Node"]:
        for index, item in enumerate(
            self.value if isinstance(self.value, list) else []
        ):
            yield Node(item, f"{self.path}[{index}]")

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def kind(self) -> str:
        return self["type"].text

    @property
    def fields(self) -> dict[str, "Node"]:
        keys = self.value if isinstance(self.value, dict) else ()
        return {key: self[key] for key in keys}

    @property
    def shown(self) -> str:
        text = json.dumps(self.value)
        return text if len(text) <= 40 else text[:37] + "..."

    def fault(self, rule: str, cause: str) -> Fault:
        return Fault(self.path, rule, cause)


@dataclass(frozen=True)
class Request:
    api: str
    body: Node
    model: str

    @property
    def is_openai(self) -> bool:
        return self.api.startswith("openai")

    @property
    def names_claude(self) -> bool:
        return "claude" in self.model.lower()

    @property
    def has_claude_rules(self) -> bool:
        return self.api == "anthropic" or (self.api == "bedrock" and self.names_claude)

    @property
    def messages(self) -> Node:
        keys = {"openai-responses": "input", "gemini": "contents"}
        return self.body[keys.get(self.api, "messages")]

    def parts(self) -> Iterator[Node]:
        """The parts of every message, in order, with those inside tool results."""
        for message in self.messages:
            for key in ("content", "parts", "output"):
                for part in message[key]:
                    yield from part["content"]
                    yield from part["toolResult"]["content"]
                    yield from part["functionResponse"]["parts"]
                    yield part
