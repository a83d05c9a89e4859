"""Answers built with the SDKs' response classes, and dumped as a host would store them."""

from typing import Any

from anthropic import types as anthropic
from google.genai import types as gemini
from openai.types import chat, responses

CALL = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "c1",
    "name": "look",
    "arguments": "{}",
}


def dump(model: Any, /, **fields: Any) -> dict[str, Any]:
    return dict(model.model_validate(fields).model_dump(mode="json"))


def anthropic_message() -> dict[str, Any]:
    return dump(
        anthropic.Message,
        id="msg_1",
        type="message",
        role="assistant",
        model="claude-sonnet-4-5",
        stop_reason="tool_use",
        usage={"input_tokens": 10, "output_tokens": 5},
        content=[
            {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
            {"type": "text", "text": "I will look."},
            {"type": "tool_use", "id": "c1", "name": "look", "input": {}},
        ],
    )


def anthropic_parsed(text: str) -> dict[str, Any]:
    return dump(
        anthropic.ParsedTextBlock[Any],
        type="text",
        text=text,
        parsed_output={"hour": 6},
    )


def chat_text(text: str) -> dict[str, Any]:
    return dump(
        chat.ChatCompletionMessage, role="assistant", content=text, annotations=[]
    )


def chat_parsed_call() -> dict[str, Any]:
    function = {"name": "look", "arguments": "{}", "parsed_arguments": {}}
    call = {"id": "c1", "type": "function", "function": function}
    return dump(chat.ParsedChatCompletionMessage, role="assistant", tool_calls=[call])


def responses_message(model: Any, **fields: Any) -> dict[str, Any]:
    text = {"type": "output_text", "text": "I will look.", "annotations": [], **fields}
    return dump(
        model,
        type="message",
        id="msg_1",
        role="assistant",
        status="completed",
        content=[text],
    )


def responses_items() -> list[dict[str, Any]]:
    return [
        dump(
            responses.ResponseReasoningItem,
            type="reasoning",
            id="rs_1",
            summary=[],
            encrypted_content="b3BhcXVl",
        ),
        responses_message(responses.ResponseOutputMessage),
        dump(responses.ResponseFunctionToolCall, **CALL),
    ]


def responses_parsed() -> list[dict[str, Any]]:
    return [
        responses_message(
            responses.ParsedResponseOutputMessage[Any], parsed={"hour": 6}
        ),
        dump(responses.ParsedResponseFunctionToolCall, **CALL, parsed_arguments={}),
    ]


def gemini_content() -> dict[str, Any]:
    call = {
        "function_call": {"name": "look", "args": {}},
        "thought_signature": b"\xfb\xff",
    }
    return dump(gemini.Content, role="model", parts=[{"text": "I will look."}, call])
