"""What a request's body says to a model, whichever of an API's equal spellings it uses."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Item:
    """A tool, a stretch of text, a thought, a call or a result."""

    role: str
    kind: str
    content: tuple[object, ...]
    mark: str | None = None
    """The lifetime of a cache mark after it."""


def meaning(body: Json) -> list[Item]:
    """The body's tools, system text and turns, in the order in which the provider reads them."""
    items: list[Item] = []
    turns = body.get("messages") or body.get("input") or []
    leading = [
        {"role": "system", "content": body[key]}
        for key in ("system", "instructions")
        if body.get(key)
    ]
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools", [])
    for item in [
        *map(_tool, tools),
        *(item for turn in leading + turns for item in _turn(turn)),
    ]:
        if item.kind == "mark":
            items[-1] = replace(items[-1], mark=item.mark)
        else:
            items.append(item)
    return items


def _mark(fields: Json) -> str | None:
    if "prompt_cache_breakpoint" in fields:
        return "explicit"
    marker = fields.get("cache_control") or fields.get("cachePoint")
    return marker.get("ttl", "5m") if marker else None


def _tool(tool: Json) -> Item:
    if "cachePoint" in tool:
        return Item("tools", "mark", (), _mark(tool))
    spec = tool.get("function") or tool.get("toolSpec") or tool
    schema = (
        spec.get("input_schema")
        or spec.get("parameters")
        or spec.get("inputSchema", {}).get("json", {})
    )
    params = {
        name: (it.get("type"), it.get("description"))
        for name, it in schema.get("properties", {}).items()
    }
    content = (
        spec["name"],
        spec.get("description"),
        params,
        schema.get("required", []),
    )
    return Item("tools", "tool", content, _mark(tool))


def _turn(turn: Json) -> Iterator[Item]:
    kind = turn.get("type", "message")
    role = (
        "system" if turn.get("role") == "developer" else turn.get("role", "assistant")
    )
    if kind == "reasoning":
        summary = "".join(part["text"] for part in turn["summary"])
        yield Item(role, "thinking", (summary, turn.get("encrypted_content")))
    elif kind == "function_call":
        yield Item(
            role, "call", (turn["call_id"], turn["name"], json.loads(turn["arguments"]))
        )
    elif kind == "function_call_output":
        yield _result(turn["call_id"], turn["output"], turn)
    elif role == "tool":
        yield _result(turn["tool_call_id"], turn["content"], turn)
    else:
        yield from (_part(role, part) for part in _parts(turn.get("content")))
        for call in turn.get("tool_calls") or []:
            yield Item(
                role,
                "call",
                (
                    call["id"],
                    call["function"]["name"],
                    json.loads(call["function"]["arguments"]),
                ),
            )


def _parts(content: str | list[Json] | None) -> list[Json]:
    return (
        [{"text": content}]
        if content and isinstance(content, str)
        else list(content or [])
    )


def _result(call_id: str, content: str | list[Json] | None, fields: Json) -> Item:
    parts = _parts(content)
    mark = next(filter(None, map(_mark, [fields, *parts])), None)
    return Item(
        "user", "result", (call_id, "".join(part["text"] for part in parts)), mark
    )


def _part(role: str, part: Json) -> Item:
    kind, mark = part.get("type"), _mark(part)
    if "cachePoint" in part:
        return Item(role, "mark", (), mark)
    if kind == "tool_result" or "toolResult" in part:
        result = part.get("toolResult", part)
        return _result(
            result.get("toolUseId") or result["tool_use_id"],
            result.get("content"),
            part,
        )
    if kind == "tool_use" or "toolUse" in part:
        call = part.get("toolUse", part)
        return Item(
            role,
            "call",
            (call.get("toolUseId") or call["id"], call["name"], call["input"]),
            mark,
        )
    if kind == "thinking":
        return Item(role, "thinking", (part["thinking"], part["signature"]))
    if "reasoningContent" in part:
        thinking = part["reasoningContent"]["reasoningText"]
        return Item(role, "thinking", (thinking["text"], thinking["signature"]))
    return Item(role, "text", (part["text"],), mark)
