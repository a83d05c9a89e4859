"""A model's reply in each API's format, whole and as a stream."""

import json
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

# Every reply reports these tokens.
UNCACHED, CACHE_READ, CACHE_WRITE, OUTPUT = 11, 700, 50, 9


@dataclass(frozen=True)
class Reply:
    number: int
    thinking: str | None = None
    text: str | None = None
    tool: str | None = None
    arguments: Json | None = None

    @property
    def call_id(self) -> str:
        return f"call_{self.number}"

    @property
    def signature(self) -> str:
        return f"c2lnbmVk{self.number:04}"


def anthropic(reply: Reply, model: str) -> Json:
    content: list[Json] = []
    if reply.thinking:
        content.append(
            {
                "type": "thinking",
                "thinking": reply.thinking,
                "signature": reply.signature,
            }
        )
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    if reply.tool:
        content.append(
            {
                "type": "tool_use",
                "id": reply.call_id,
                "name": reply.tool,
                "input": reply.arguments,
            }
        )
    return {
        "id": f"msg_{reply.number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if reply.tool else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": UNCACHED,
            "cache_read_input_tokens": CACHE_READ,
            "cache_creation_input_tokens": CACHE_WRITE,
            "output_tokens": OUTPUT,
        },
    }


def anthropic_events(message: Json) -> Iterator[Json]:
    usage = {**message["usage"], "output_tokens": 1}
    yield {
        "type": "message_start",
        "message": {**message, "content": [], "stop_reason": None, "usage": usage},
    }
    for index, block in enumerate(message["content"]):
        start: Json
        if block["type"] == "thinking":
            start = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in start]
        elif block["type"] == "text":
            start, deltas = (
                {"text": ""},
                [{"type": "text_delta", "text": block["text"]}],
            )
        else:
            start, deltas = (
                {"input": {}},
                [
                    {
                        "type": "input_json_delta",
                        "partial_json": json.dumps(block["input"]),
                    }
                ],
            )
        yield {
            "type": "content_block_start",
            "index": index,
            "content_block": {**block, **start},
        }
        yield from (
            {"type": "content_block_delta", "index": index, "delta": delta}
            for delta in deltas
        )
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}


def responses(reply: Reply, model: str) -> Json:
    output: list[Json] = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        output.append(
            {
                "type": "reasoning",
                "id": f"rs_{reply.number}",
                "summary": summary,
                "encrypted_content": reply.signature,
            }
        )
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        message = {
            "type": "message",
            "id": f"msg_{reply.number}",
            "role": "assistant",
            "status": "completed",
        }
        output.append({**message, "content": content})
    if reply.tool:
        call = {
            "type": "function_call",
            "id": f"fc_{reply.number}",
            "call_id": reply.call_id,
            "status": "completed",
        }
        output.append(
            {**call, "name": reply.tool, "arguments": json.dumps(reply.arguments)}
        )
    prompt = UNCACHED + CACHE_READ + CACHE_WRITE
    return {
        "id": f"resp_{reply.number}",
        "object": "response",
        "created_at": 1_780_000_000,
        "status": "completed",
        "model": model,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": prompt,
            "input_tokens_details": {
                "cached_tokens": CACHE_READ,
                "cache_write_tokens": CACHE_WRITE,
            },
            "output_tokens": OUTPUT,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": prompt + OUTPUT,
        },
    }


def responses_events(response: Json) -> Iterator[Json]:
    started: Json = {**response, "status": "in_progress", "output": [], "usage": None}
    events: list[Json] = [{"type": "response.created", "response": started}]
    for index, item in enumerate(response["output"]):
        empty, inner = _item_events(item)
        events.append(
            {
                "type": "response.output_item.added",
                "output_index": index,
                "item": {**item, **empty},
            }
        )
        events += [
            {**event, "output_index": index, "item_id": item["id"]} for event in inner
        ]
        events.append(
            {"type": "response.output_item.done", "output_index": index, "item": item}
        )
    events.append({"type": "response.completed", "response": response})
    return ({**event, "sequence_number": number} for number, event in enumerate(events))


def _item_events(item: Json) -> tuple[Json, list[Json]]:
    """The fields that an item starts with, and the events that fill it."""
    if item["type"] == "function_call":
        kind = "response.function_call_arguments"
        done = {
            "type": f"{kind}.done",
            "arguments": item["arguments"],
            "name": item["name"],
        }
        return {"arguments": ""}, [
            {"type": f"{kind}.delta", "delta": item["arguments"]},
            done,
        ]
    field, part_kind, text_kind = {
        "reasoning": ("summary", "reasoning_summary_part", "reasoning_summary_text"),
        "message": ("content", "content_part", "output_text"),
    }[item["type"]]
    part = item[field][0]
    events = [
        {"type": f"response.{part_kind}.added", "part": {**part, "text": ""}},
        {"type": f"response.{text_kind}.delta", "delta": part["text"], "logprobs": []},
        {"type": f"response.{text_kind}.done", "text": part["text"], "logprobs": []},
        {"type": f"response.{part_kind}.done", "part": part},
    ]
    empty: Json = (
        {"summary": [], "encrypted_content": None}
        if field == "summary"
        else {"content": []}
    )
    return empty, [{**event, f"{field}_index": 0} for event in events]


def chat(reply: Reply, model: str) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.tool:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        message["tool_calls"] = [
            {"id": reply.call_id, "type": "function", "function": function}
        ]
    prompt = UNCACHED + CACHE_READ
    return {
        "id": f"chatcmpl-{reply.number}",
        "object": "chat.completion",
        "created": 1_780_000_000,
        "model": model,
        "choices": [
            {
                "index": 0,
                "message": message,
                "finish_reason": "tool_calls" if reply.tool else "stop",
            }
        ],
        "usage": {
            "prompt_tokens": prompt,
            "prompt_tokens_details": {"cached_tokens": CACHE_READ},
            "completion_tokens": OUTPUT,
            "total_tokens": prompt + OUTPUT,
        },
    }


def chat_events(completion: Json) -> Iterator[Json]:
    choice = completion["choices"][0]
    delta = dict(choice["message"])
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [
            {**call, "index": index} for index, call in enumerate(calls)
        ]
    chunk = {**completion, "object": "chat.completion.chunk", "usage": None}
    yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {
        **chunk,
        "choices": [
            {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        ],
    }
    yield {**chunk, "choices": [], "usage": completion["usage"]}


def bedrock(reply: Reply, _model: str) -> Json:
    content: list[Json] = []
    if reply.thinking:
        content.append(
            {
                "reasoningContent": {
                    "reasoningText": {
                        "text": reply.thinking,
                        "signature": reply.signature,
                    }
                }
            }
        )
    if reply.text:
        content.append({"text": reply.text})
    if reply.tool:
        content.append(
            {
                "toolUse": {
                    "toolUseId": reply.call_id,
                    "name": reply.tool,
                    "input": reply.arguments,
                }
            }
        )
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if reply.tool else "end_turn",
        "usage": {
            "inputTokens": UNCACHED,
            "cacheReadInputTokens": CACHE_READ,
            "cacheWriteInputTokens": CACHE_WRITE,
            "outputTokens": OUTPUT,
            "totalTokens": UNCACHED + CACHE_READ + CACHE_WRITE + OUTPUT,
        },
        "metrics": {"latencyMs": 1},
    }


def bedrock_events(response: Json) -> Iterator[tuple[str, Json]]:
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(response["output"]["message"]["content"]):
        place, deltas = {"contentBlockIndex": index}, [block]
        if call := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
            yield "contentBlockStart", {**place, "start": start}
            deltas = [{"toolUse": {"input": json.dumps(call["input"])}}]
        elif thinking := block.get("reasoningContent"):
            deltas = [
                {"reasoningContent": {key: value}}
                for key, value in thinking["reasoningText"].items()
            ]
        yield from (
            ("contentBlockDelta", {**place, "delta": delta}) for delta in deltas
        )
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": response["stopReason"]}
    yield "metadata", {"usage": response["usage"], "metrics": response["metrics"]}


def _aws_frame(kind: str, payload: Json) -> bytes:
    """One message of AWS's binary event stream. 7 is the type of a header that is a string."""
    named = {
        ":event-type": kind,
        ":content-type": "application/json",
        ":message-type": "event",
    }
    headers = b"".join(
        bytes([len(name)])
        + name.encode()
        + struct.pack(">BH", 7, len(value))
        + value.encode()
        for name, value in named.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


WRITERS = {
    "anthropic": anthropic,
    "openai-responses": responses,
    "openai-chat": chat,
    "bedrock": bedrock,
}


def stream(api: str, whole: Json) -> tuple[str, bytes]:
    """The content type and the bytes of a streamed reply."""
    if api == "bedrock":
        return "application/vnd.amazon.eventstream", b"".join(
            _aws_frame(*event) for event in bedrock_events(whole)
        )
    if api == "openai-chat":
        lines = [f"data: {json.dumps(event)}\n\n" for event in chat_events(whole)] + [
            "data: [DONE]\n\n"
        ]
    else:
        events = (
            anthropic_events(whole) if api == "anthropic" else responses_events(whole)
        )
        lines = [
            f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events
        ]
    return "text/event-stream", "".join(lines).encode()
