"""Converts a model's own messages, whose blocks go back to it as it wrote them."""

import json
from typing import Any

from langchain_core.messages import AIMessage

from .._agent_loop import Json, Origins
from .._content_blocks import HOSTED_CALLS, opaque, own_mark

# For each kind of block that stands for a call, the keys of its id and of its arguments.
_CALLS = {
    "tool_call": ("id", "args"),
    "tool_call_chunk": ("id", "args"),
    "invalid_tool_call": ("id", "args"),
    "tool_use": ("id", "input"),
    "function_call": ("call_id", "arguments"),
    "custom_tool_call": ("call_id", "input"),
    "computer_call": ("call_id", "action"),
}
_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_CLAUDES_PROVIDERS = ("anthropic", "bedrock", "bedrock_converse")


def answer_parts(message: AIMessage, origins: Origins) -> list[Json]:
    """Its parts in order. LangChain lists a call in `tool_calls`, and for some providers as a block too."""
    calls = {call["id"]: call for call in _calls(message)}
    parts: list[Json] = []
    for block in blocks_of(message.content):
        if "cachePoint" not in block:
            parts.append(origins.tag(_part(block, calls, message), block))
        if parts and (lifetime := own_mark(block)):
            parts[-1]["cache"] = lifetime
    return parts + [_call_part(call) for call in calls.values()]


def blocks_of(content: str | list[Any]) -> list[Json]:
    given = [content] if isinstance(content, str) else content
    return [text_block(it) if isinstance(it, str) else it for it in given if it]


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def answer_block(part: Json, origins: Origins) -> Json | None:
    """The block of a part, or none for a call that is only in `tool_calls`."""
    original = origins.of(part)
    if original is None:
        return text_block(part["text"]) if "text" in part else None
    block = {key: value for key, value in original.items() if key != "cache_control"}
    if "text" in part:
        block["text"] = part["text"]
    elif block.get("type") == "function_call":
        block["call_id"] = part["id"]
        if _parsed(block["arguments"]) != _parsed(part["arguments"]):
            block["arguments"] = json.dumps(part["arguments"])
    elif block.get("type") in ("tool_use", "tool_call"):
        block.update({"id": part["id"], _CALLS[block["type"]][1]: part["arguments"]})
    return block


def with_parts(
    original: AIMessage | None,
    content: str | list[Any],
    parts: list[Json],
    origins: Origins,
) -> AIMessage:
    """A copy of the message with only the calls among these parts."""
    original = original or AIMessage("")
    invalid = {call["id"]: call for call in original.invalid_tool_calls}
    calls = [
        part
        for part in parts
        if part["type"] == "call" and not _is_computers(origins.of(part))
    ]
    valid = [
        {
            "type": "tool_call",
            "id": it["id"],
            "name": it["name"],
            "args": it["arguments"],
        }
        for it in calls
        if it["id"] not in invalid
    ]
    extra = {
        key: it for key, it in original.additional_kwargs.items() if key != "tool_calls"
    }
    return original.model_copy(
        update={
            "content": content,
            "tool_calls": valid,
            "invalid_tool_calls": [
                invalid[it["id"]] for it in calls if it["id"] in invalid
            ],
            "additional_kwargs": extra,
        }
    )


def _part(block: Json, calls: dict[Any, Any], message: AIMessage) -> Json:
    inner = _inner(block)
    kind = inner.get("type")
    if kind in ("text", None) and isinstance(block.get("text"), str):
        return {"type": "text", "text": block["text"]}
    if kind in _CALLS:
        id_key, arguments_key = _CALLS[kind]
        written = {
            "id": inner.get(id_key),
            "name": inner.get("name"),
            "args": _parsed(inner.get(arguments_key)),
        }
        return _call_part(calls.pop(written["id"], written))
    if kind in _THINKING or "reasoningContent" in inner:
        return _thinking(inner, message)
    if kind == "compaction":
        return {"type": "provider", "value": opaque(inner)["value"]["block"]}
    is_result = str(kind).endswith("_result") or kind in HOSTED_CALLS
    return opaque(inner, is_result=is_result)


def _thinking(block: Json, message: AIMessage) -> Json:
    """Claude's thinking takes Anthropic's shape, so that the library knows it to be signed."""
    bedrocks = block.get("reasoning_content") or block.get("reasoningContent") or {}
    fields = {
        **block.get("extras", {}),
        **block,
        **bedrocks,
        **bedrocks.get("reasoningText", {}),
    }
    provider = message.response_metadata.get("model_provider")
    is_claudes = block.get("type") != "reasoning" or provider in _CLAUDES_PROVIDERS
    signatures = (fields.get(key) for key in ("signature", "data", "redacted_content"))
    if not is_claudes or not (signature := next(filter(None, signatures), None)):
        return opaque(block, thinking=True)
    text = fields.get("thinking") or fields.get("reasoning") or fields.get("text") or ""
    value = {"type": "thinking", "thinking": text, "signature": str(signature)}
    return {"type": "provider", "thinking": True, "value": value}


def _calls(message: AIMessage) -> list[Any]:
    return [*message.tool_calls, *message.invalid_tool_calls]


def _call_part(call: Any) -> Json:
    arguments = call["args"] if isinstance(call["args"], dict | str) else {}
    return {
        "type": "call",
        "id": call["id"],
        "name": call["name"] or "unnamed",
        "arguments": arguments,
    }


def _is_computers(block: Json | None) -> bool:
    return block is not None and _inner(block).get("type") == "computer_call"


def _inner(block: Json) -> Json:
    inner: Json = block["value"] if block.get("type") == "non_standard" else block
    return inner


def _parsed(arguments: object) -> object:
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments
