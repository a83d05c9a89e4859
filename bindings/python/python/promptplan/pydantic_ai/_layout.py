"""A turn, in pydantic-ai's terms: instructions, user prompts and cache settings."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    DocumentUrl,
    ImageUrl,
    InstructionPart,
    UserContent,
)

from .._errors import TargetError
from .._turn import Turn

Lifetime = Literal["5m", "1h"]
Place = Literal["tool_definitions", "instructions", "messages"]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PROVIDERS = ("anthropic", "bedrock", "openrouter")


@dataclass
class Layout:
    instructions: list[InstructionPart] = field(default_factory=list)
    user_prompts: list[list[UserContent]] = field(default_factory=list)
    marks: dict[Place, Lifetime] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def settings(self, own: Mapping[str, object]) -> dict[str, object]:
        """Those that the agent's own leave open. Each provider ignores the others'."""
        settings: dict[str, object] = {
            f"{provider}_cache_{place}": lifetime
            for provider in _PROVIDERS
            for place, lifetime in self.marks.items()
        }
        if "instructions" in self.marks:
            settings["openai_cache_instructions"] = True
        if own.get("anthropic_cache"):
            # It does the same, and the two cannot be combined.
            settings.pop("anthropic_cache_messages", None)
        return {key: value for key, value in settings.items() if key not in own}

    def with_separators(self, parts: list[InstructionPart]) -> list[InstructionPart]:
        """Gives our instructions back the white space that pydantic-ai has stripped."""
        exact = {(it.name, it.content.strip()): it.content for it in self.instructions}
        return [
            replace(part, content=exact.get((part.name, part.content), part.content))
            for part in parts
        ]


def lay_out(turn: Turn) -> Layout:
    # The host may have changed the turn's own copies.
    whole, layout = turn.to_dict(), Layout()
    system, users = _split(whole["messages"])
    if lifetimes := [tool["cache"] for tool in whole["tools"] if "cache" in tool]:
        layout.marks["tool_definitions"] = _nearest(lifetimes[-1])

    layout.warnings += _unsent_tool_settings(whole)

    marked = [index for index, part in enumerate(system) if "cache" in part]
    # The mark that ends the prompt must move on with each step of the tool loop.
    last = users[-1][-1] if users else system[-1] if len(marked) > 1 else {}
    if "cache" in last:
        layout.marks["messages"] = _nearest(last.pop("cache"))
    if marked:
        layout.marks["instructions"] = _nearest(system[marked[0]]["cache"])
    if sum("cache" in part for part in system) > 1:
        layout.warnings.append(
            "pydantic-ai takes one cache mark in its instructions, so only the first is kept"
        )

    for index, part in enumerate(system):
        is_dynamic = not marked or index > marked[0]
        name = f"promptplan-{index}"
        layout.instructions.append(
            InstructionPart(part["text"], dynamic=is_dynamic, name=name)
        )
    for parts in users:
        layout.user_prompts.append([item for part in parts for item in _content(part)])
    return layout


def _unsent_tool_settings(whole: Mapping[str, Any]) -> list[str]:
    """A warning for each setting that only the agent's own tools and settings can give."""
    unsent = [
        f"`{setting}` of tool `{tool['name']}`"
        for tool in whole["tools"]
        for key, setting in (("defer_loading", "defer"), ("provider", "provider"))
        if key in tool
    ]
    if whole.get("tool_choice", "auto") != "auto":
        unsent.append("the prompt's `tool-choice`")
    return [f"{it} is not passed to pydantic-ai; set it on the agent" for it in unsent]


def _split(messages: list[Any]) -> tuple[list[Any], list[list[Any]]]:
    """The parts of the leading system messages, and those of each user message."""
    system: list[Any] = []
    users: list[list[Any]] = []
    for index, message in enumerate(messages):
        role, kinds = message["role"], {part["type"] for part in message["content"]}
        if not kinds:
            continue
        if role == "system" and not users and kinds <= {"text"}:
            system += message["content"]
        elif role == "user" and kinds <= {"text", "rendered", "media"}:
            users.append(message["content"])
        else:
            raise TargetError(
                f"pydantic-ai cannot take `messages[{index}]`, of role `{role}`: give it "
                "system messages and then user messages, and let it keep the history"
            )
    return system, users


def _content(part: dict[str, Any]) -> list[UserContent]:
    content = _media(part) if part["type"] == "media" else part["text"]
    if "cache" in part:
        return [content, CachePoint(ttl=_nearest(part["cache"]))]
    return [content]


def _media(part: dict[str, Any]) -> UserContent:
    media_type = part["media_type"]
    if "url" in part:
        kind = ImageUrl if media_type.startswith("image/") else DocumentUrl
        return kind(part["url"], media_type=media_type)
    if "text" in part:
        return BinaryContent(part["text"].encode(), media_type=media_type)
    # The data may lack its padding, or be in the alphabet for URLs.
    data = base64.b64decode(part["data"] + "==", altchars="-_")
    return BinaryContent(data, media_type=media_type)


def _nearest(lifetime: str) -> Lifetime:
    """By ratio, as for any provider."""
    seconds = int(lifetime[:-1]) * _SECONDS[lifetime[-1]]
    return "5m" if seconds < math.sqrt(300 * 3600) else "1h"
