"""Converts Responses items to the library's messages, and a request's messages back.

Messages, calls and results cross in promptplan's shape, with origins. The library knows the other
items as they are, and gives each back whole, as a `provider` part.
"""

import json
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from agents import get_conversation_history_wrappers

from .._agent_loop import Json, Origins, StepRequest, untrusted_text
from .._content_blocks import (
    HOSTED_CALLS,
    data_url,
    has_marks,
    joined,
    marker,
    opaque,
    to_block,
    to_part,
)
from .._errors import SetupError
from .._shapes import Api

# For each type of call, the key of its arguments.
_CALLS = {"function_call": "arguments", "custom_tool_call": "input"}
_RESULTS = ("function_call_output", "custom_tool_call_output")


def read_items(items: list[Json], origins: Origins, *, is_nested: bool) -> list[Json]:
    """`is_nested` says that the agent runs as a tool, so that a model wrote its user's messages."""
    # The conversation does not wait for an async call, which the library tells by the item itself.
    async_calls = {item.get("call_id") for item in items if item.get("async")}
    return [
        item
        if item.get("call_id", "") in async_calls
        else _read(item, origins, is_nested)
        for item in items
    ]


def _read(item: Json, origins: Origins, is_nested: bool) -> Json:
    kind = item.get("type", "message" if "role" in item else "item_reference")
    if kind == "item_reference":
        raise hidden_history("an `item_reference`")
    if kind in _CALLS:
        call = {
            "type": "call",
            "id": item["call_id"],
            "name": call_name(item),
            "arguments": item[_CALLS[kind]],
        }
        return {"role": "assistant", "content": [origins.tag(call, item)]}
    if kind in _RESULTS:
        content = [
            to_part(block, origins, in_result=True) for block in _blocks(item["output"])
        ]
        result = {"type": "result", "id": item.get("call_id"), "content": content}
        return {"role": "tool", "content": [origins.tag(result, item)]}
    if kind in HOSTED_CALLS:
        return origins.tag(
            {"role": "assistant", "content": [opaque(item, is_result=True)]}, item
        )
    if kind != "message":
        return item
    if item["role"] == "assistant":
        text = _answer_text(item)
        if get_conversation_history_wrappers()[0] in text:
            # A nested handoff writes the earlier agent's results into an assistant's message.
            return {"role": "user", "content": [untrusted_text(text)]}
        content = [{"type": "text", "text": text}]
    else:
        content = [
            to_part(block, origins, in_result=False)
            for block in _blocks(item["content"])
        ]
        if is_nested and item["role"] == "user":
            content = [
                untrusted_text(it["text"]) if it["type"] == "text" else it
                for it in content
            ]
    return origins.tag({"role": item["role"], "content": content}, item)


def call_name(call: Json) -> str:
    """The tool's `qualified_name`. A deferred tool is its own namespace."""
    name, namespace = call["name"], call.get("namespace")
    return f"{namespace}.{name}" if namespace and namespace != name else str(name)


def hidden_history(setting: str) -> SetupError:
    return SetupError(
        f"{setting} hides the history from the prompt's guard and budget;"
        " remove it, and keep the history in a `Session`"
    )


def _blocks(content: Any) -> list[Any]:
    return [content] if isinstance(content, str | dict) else list(content)


def _answer_text(item: Json) -> str:
    texts = (
        it if isinstance(it, str) else it.get("text") or it.get("refusal") or ""
        for it in _blocks(item.get("content") or [])
    )
    return "".join(texts)


class ItemWriter:
    """Writes a request as copies of the agent's own items, with the library's edits and marks."""

    def __init__(
        self,
        request: StepRequest,
        origins: Origins,
        api: Api | None,
        log: Callable[[str], None],
    ) -> None:
        self._request, self._origins, self._api, self._log = request, origins, api, log
        # A mark needs a list of blocks, and an item must not change its form when a mark moves on.
        self._as_lists = has_marks(request["system"] + request["messages"])

    def items(self, instructions: str | None) -> list[Json]:
        """The input, whose one system message starts with `instructions`."""
        gap = "\n\n" if self._request["system"] else ""
        own = [{"type": "text", "text": instructions + gap}] if instructions else []
        system = {"role": "system", "content": own + self._request["system"]}
        messages = [system] * bool(system["content"]) + self._request["messages"]
        return [item for message in messages for item in self._write(message)]

    def _write(self, message: Json) -> Iterator[Json]:
        is_item = message.get("native", {}).get("form") == "item"
        for is_content, run in groupby(
            message["content"], lambda it: it["type"] not in ("call", "result")
        ):
            parts = list(run)
            if not is_content:
                yield from map(self._call_or_result, parts)
            elif is_item and all(part["type"] == "provider" for part in parts):
                yield from (part["value"] for part in parts)
            elif message["role"] == "assistant":
                yield self._answer(message, parts)
            else:
                yield self._turn(message, parts)

    def _call_or_result(self, part: Json) -> Json:
        original = self._origins.of(part)
        if part["type"] == "result":
            item = original or {"type": self._result_type(part["id"])}
            return {
                **item,
                "call_id": part["id"],
                "output": self._content(part["content"]),
            }
        item = original or {"type": "function_call", "name": part["name"]}
        arguments = part["arguments"]
        arguments = (
            arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        )
        return {**item, "call_id": part["id"], _CALLS[item["type"]]: arguments}

    def _result_type(self, call_id: str) -> str:
        parts = (
            part for message in self._request["messages"] for part in message["content"]
        )
        call = next(
            part for part in parts if part["type"] == "call" and part["id"] == call_id
        )
        return f"{(self._origins.of(call) or {}).get('type', 'function_call')}_output"

    def _answer(self, message: Json, parts: list[Json]) -> Json:
        if self._api == "openai-chat" and has_marks(parts):
            # Only a message in the input's form keeps its mark on the way to Chat.
            return {"role": "assistant", "content": self._content(parts)}
        text = "".join(part.get("text", "") for part in parts)
        original: Json | None = self._origins.of(message)
        if original and _answer_text(original) == text:
            return original
        return {"role": "assistant", "content": text}

    def _turn(self, message: Json, parts: list[Json]) -> Json:
        original, role = self._origins.of(message) or {}, message["role"]
        if role == "system" and original.get("role") == "developer":
            role = "developer"
        return {**original, "role": role, "content": self._content(parts)}

    def _content(self, parts: list[Json]) -> str | list[Json]:
        parts = parts if self._as_lists else joined(parts)
        blocks = [
            to_block(part, self._origins, _new_block) | self._mark(part)
            for part in parts
        ]
        match blocks:
            case []:
                return ""
            case [{"type": "input_text", "text": str(text)}] if not self._as_lists:
                return text
        return blocks

    def _mark(self, part: Json) -> Json:
        if "cache" not in part:
            return {}
        mark = marker(self._api, part["cache"]) if self._api else {}
        if "prompt_cache_breakpoint" in mark:
            return mark
        self._log(
            "the Agents SDK carries only OpenAI's cache marks, so this model's are left out"
        )
        return {}


def _new_block(part: Json) -> Json:
    if "text" in part:
        return {"type": "input_text", "text": part["text"]}
    if part["media_type"].startswith("image/"):
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    if "url" in part:
        return {"type": "input_file", "file_url": part["url"]}
    return {
        "type": "input_file",
        "file_data": data_url(part),
        "filename": part.get("name", "document"),
    }
