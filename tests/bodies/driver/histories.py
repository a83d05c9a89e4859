"""Histories as stores, adapters and the SDKs' `model_dump()` give them, for every API."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from validator import APIS

from . import sdk_dumps
from .cases import Case, holds, inline_case

Message = dict[str, Any]
KDL = """
input h messages trust=user
tool look description="Looks a thing up."
prompt p model=m { tools look; history h }
"""
# Every history holds these, and every body must.
QUESTION, ANSWER = "Is it open?", "Until six."
ASK: Message = {"role": "user", "content": QUESTION}
REPLY: Message = {"role": "assistant", "content": ANSWER}
THANKS: Message = {"role": "user", "content": "Thanks."}
TEXT: Message = {"type": "text", "text": ANSWER}
ROW: Message = {"id": "row-17", "created_at": "2026-07-25T10:00:00Z"}
PNG, JPEG = "iVBORw0KGgoAAAAN", "/9j/4AAQSkZJRgAB"


def claude_result(content: Any, call_id: str = "c1") -> Message:
    result = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return {"role": "user", "content": [result]}


def claude_call(content: Any, call_id: str = "c1", name: str = "look") -> list[Message]:
    call = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
    return [{"role": "assistant", "content": [call]}, claude_result(content, call_id)]


def chat_call(content: Any, name: str = "look", **fields: Any) -> list[Message]:
    call = {
        "id": "c1",
        "type": "function",
        "function": {"name": name, "arguments": "{}"},
    }
    return [
        {"role": "assistant", "content": None, "tool_calls": [call | fields]},
        {"role": "tool", "tool_call_id": "c1", "content": content},
    ]


def replying(*parts: Message, **fields: Any) -> list[Message]:
    return [ASK, REPLY | ({"content": list(parts)} if parts else {}) | fields, THANKS]


def written() -> dict[str, list[Message]]:
    thinking = {"type": "thinking", "thinking": "Hm."}
    reasoning = {"reasoningContent": {"reasoningText": {"text": "Hm."}}}
    mislabelled = {"type": "base64", "media_type": "image/png", "data": JPEG}
    nameless = {"type": "function_call", "call_id": "c1", "name": "", "arguments": "{}"}
    return {
        "row_fields": [message | ROW for message in replying()],
        "row_fields_on_calls": [it | ROW for it in (ASK, *chat_call(ANSWER))],
        "row_fields_on_gemini": [
            {"role": "user", "parts": [{"text": QUESTION + ANSWER}]} | ROW
        ],
        "row_fields_on_converse": [
            {"role": "user", "content": [{"text": QUESTION + ANSWER}]} | ROW
        ],
        "adapter_fields": [
            ASK,
            *claude_call([TEXT | {"id": "lc_1", "annotations": None, "_meta": {}}]),
        ],
        "parsed_output": replying(TEXT | {"parsed_output": {"hour": 6}}),
        "streamed_call_index": [ASK, *chat_call(ANSWER, index=0)],
        "empty_tool_calls": replying(tool_calls=[]),
        "reasoning": replying(reasoning="Hm."),
        "reasoning_content": replying(reasoning_content="Hm."),
        "reasoning_details": replying(
            reasoning_details=[{"type": "reasoning.text", "text": "Hm."}]
        ),
        "extra_content": [
            ASK,
            *chat_call(ANSWER, extra_content={"google": {"thought_signature": "c2ln"}}),
        ],
        "speaker_name": [ASK | {"name": "Ada Example"}, REPLY, THANKS],
        "unsigned_thinking": replying(thinking, TEXT),
        "empty_signature": replying(thinking | {"signature": ""}, TEXT),
        "unsigned_converse_reasoning": replying(reasoning, {"text": ANSWER}),
        "nameless_chat_call": [ASK, *chat_call(ANSWER, name="")],
        "nameless_responses_call": [ASK, nameless, responses_result()],
        "dotted_call_name": [ASK, *chat_call(ANSWER, name="shop.hours")],
        "long_call_id": [ASK, *claude_call(ANSWER, "c" * 70)],
        "odd_call_id": [ASK, *claude_call(ANSWER, "functions.look:0|a")],
        "reused_call_id": [ASK, *claude_call("Wait."), *claude_call(ANSWER)],
        "image_in_chat_result": [ASK, *chat_call([TEXT, image_url(PNG)])],
        "mislabelled_image": [
            ASK,
            *claude_call([TEXT, {"type": "image", "source": mislabelled}]),
        ],
        "mislabelled_image_url": [ASK, REPLY, THANKS | {"content": [image_url(JPEG)]}],
    }


def image_url(data: str) -> Message:
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def responses_result() -> Message:
    return {"type": "function_call_output", "call_id": "c1", "output": ANSWER}


def dumped() -> dict[str, list[Message]]:
    response = {"name": "look", "response": {"output": ANSWER}}
    return {
        "anthropic_message": [
            ASK,
            sdk_dumps.anthropic_message(),
            claude_result(ANSWER),
        ],
        "anthropic_blocks": [
            ASK,
            REPLY | {"content": sdk_dumps.anthropic_message()["content"]},
            claude_result(ANSWER),
        ],
        "anthropic_parsed": replying(sdk_dumps.anthropic_parsed(ANSWER)),
        "chat_text": [ASK, sdk_dumps.chat_text(ANSWER), THANKS],
        "chat_parsed_call": [ASK, sdk_dumps.chat_parsed_call(), chat_call(ANSWER)[1]],
        "responses_items": [ASK, *sdk_dumps.responses_items(), responses_result()],
        "responses_parsed": [ASK, *sdk_dumps.responses_parsed(), responses_result()],
        "gemini_content": [
            ASK,
            sdk_dumps.gemini_content(),
            {"role": "user", "parts": [{"functionResponse": response}]},
        ],
    }


def frameworks() -> dict[str, list[Message]]:
    """Shapes that no API has, which must be refused and not misread."""
    fields: Message = {
        "id": "1",
        "name": None,
        "additional_kwargs": {},
        "response_metadata": {},
    }
    ids = {"toolCallId": "c1", "toolName": "look"}
    output = {"type": "text", "value": ANSWER}
    return {
        "langchain": [
            {"type": "human", "content": QUESTION} | fields,
            {"type": "ai", "content": ANSWER} | fields,
            {"type": "human", "content": "Thanks."} | fields,
        ],
        "ai_sdk": [
            ASK,
            REPLY | {"content": [{"type": "tool-call", "input": {}} | ids]},
            {
                "role": "tool",
                "content": [{"type": "tool-result", "output": output} | ids],
            },
        ],
    }


def cases() -> Iterator[Case]:
    for name, history in (written() | dumped() | frameworks()).items():
        for api in APIS:
            case = inline_case(
                f"histories/{name}", api, KDL, {"h": history}, holds(QUESTION, ANSWER)
            )
            yield replace(case, must_refuse=name in frameworks())
