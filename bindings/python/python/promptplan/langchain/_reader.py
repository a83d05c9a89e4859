"""Converts LangChain's messages to the library's."""

import json
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)

from .._agent_loop import Json, Origins, untrusted_text
from .._content_blocks import (
    own_mark,
    to_part,
)
from .._errors import DataError
from .._shapes import Api
from ._answers import (
    answer_parts,
    blocks_of,
    text_block,
)

CUSTOM_OUTPUT = "custom_tool_call_output"
_RESPONSES_OUTPUTS = (
    "image",
    "file",
    "input_image",
    "input_file",
    "computer_call_output",
    "non_standard",
)


class MessageReader:
    def __init__(self, origins: Origins, api: Api | None) -> None:
        self._origins, self._api = origins, api

    def read(self, message: BaseMessage) -> Json:
        if isinstance(message, ChatMessage):
            [message] = convert_to_messages(
                [{"role": message.role, "content": message.content}]
            )
        converted: Json
        if isinstance(message, AIMessage):
            converted = {
                "role": "assistant",
                "content": answer_parts(message, self._origins),
            }
        elif isinstance(message, ToolMessage):
            result = self._result(
                message.tool_call_id, message.content, message.status == "error"
            )
            converted = {
                "role": "tool",
                "content": [self._origins.tag(result, message)],
            }
        elif isinstance(message, HumanMessage | SystemMessage):
            role = "user" if isinstance(message, HumanMessage) else "system"
            converted = {
                "role": role,
                "content": self._parts(message.content, in_result=False),
            }
            if message.additional_kwargs.get("lc_source") == "summarization":
                converted["content"] = [untrusted_text(str(message.text))]
            if name := message.name or message.additional_kwargs.get("name"):
                converted["native"] = {"fields": {"name": name}}
        else:
            raise DataError(
                f"the agent's messages hold a `{type(message).__name__}`, which is not read"
            )
        return self._origins.tag(converted, message)

    def _result(self, call_id: str, content: str | list[Any], is_error: bool) -> Json:
        parts = self._parts(content, in_result=True)
        return {"type": "result", "id": call_id, "content": parts, "is_error": is_error}

    def _parts(self, content: str | list[Any], *, in_result: bool) -> list[Json]:
        parts: list[Json] = []
        for block in blocks_of(content):
            if "cachePoint" not in block:
                parts.append(self._part(block, in_result))
            if parts and (lifetime := own_mark(block)):
                parts[-1]["cache"] = lifetime
        return parts

    def _part(self, block: Json, in_result: bool) -> Json:
        kind = block.get("type")
        if kind == "tool_result" and not in_result:
            return self._result(
                block["tool_use_id"],
                block.get("content", ""),
                bool(block.get("is_error")),
            )
        if kind == CUSTOM_OUTPUT:
            return text_block(block.get("output") or "")
        part = to_part(block, self._origins, in_result=in_result)
        is_unknown = (
            part["type"] in ("json", "provider") and kind not in _RESPONSES_OUTPUTS
        )
        if in_result and is_unknown and self._api == "openai-responses":
            # LangChain would write the whole result as JSON, after the guard.
            return text_block(json.dumps(block, ensure_ascii=False, default=str))
        return part
