"""Converts the library's request to LangChain's messages."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from .._agent_loop import Json, Origins, StepRequest
from .._content_blocks import (
    base64_of,
    has_marks,
    joined,
    marker,
    to_block,
)
from .._shapes import Api
from ._answers import (
    answer_block,
    blocks_of,
    text_block,
    with_parts,
)
from ._reader import CUSTOM_OUTPUT


class MessageWriter:
    """Writes a request as copies of the agent's own messages, with the library's edits and marks."""

    def __init__(
        self,
        request: StepRequest,
        origins: Origins,
        api: Api | None,
        log: Callable[[str], None],
    ) -> None:
        self._request, self._origins, self._api, self._log = request, origins, api, log
        # A mark needs a list of blocks, and a message must not change its form when a mark moves on.
        self._as_lists = has_marks(request["system"] + request["messages"])
        # A mark that LangChain would drop from a model's message, on its way to the next block.
        self._deferred: str | None = None

    def system(self, own: SystemMessage | None) -> SystemMessage | None:
        if not self._request["system"]:
            return own
        own, parts = own or SystemMessage(""), self._request["system"]
        if own.content and isinstance(own.content, str):
            blocks = self._blocks([text_block(f"{own.content}\n\n"), *parts])
        else:
            blocks = blocks_of(own.content) + self._blocks(parts)
        return own.model_copy(update={"content": self._content(blocks)})

    def messages(self) -> list[AnyMessage]:
        written = [
            it for message in self._request["messages"] for it in self._write(message)
        ]
        if self._deferred:
            self._log(
                "LangChain cannot mark the model's last message, so that cache mark is left out"
            )
        return written

    def _write(self, message: Json) -> Iterator[AnyMessage]:
        if message["role"] == "assistant":
            yield self._answer(message)
            return
        for is_result, parts in groupby(
            message["content"], lambda it: it["type"] == "result"
        ):
            if is_result:
                yield from map(self._result, parts)
            else:
                yield self._turn(message, list(parts))

    def _turn(self, message: Json, parts: list[Json]) -> AnyMessage:
        kind = SystemMessage if message["role"] == "system" else HumanMessage
        original = self._origins.of(message)
        base = original if isinstance(original, kind) else kind("")
        name = message.get("native", {}).get("fields", {}).get("name")
        extra = {key: it for key, it in base.additional_kwargs.items() if key != "name"}
        content = self._content(self._blocks(parts))
        return base.model_copy(
            update={"content": content, "name": name, "additional_kwargs": extra}
        )

    def _result(self, part: Json) -> ToolMessage:
        original = self._origins.of(part) or ToolMessage(
            "", tool_call_id=part["id"], name=part.get("name")
        )
        blocks = self._blocks(part["content"])
        if "cache" in part:
            blocks[-1:] = self._marked(
                blocks[-1] if blocks else text_block(""), part["cache"]
            )
        if self._api == "openai-chat" and any(
            "cache_control" in block for block in blocks
        ):
            self._log(
                "`ChatOpenAI` drops `cache_control` from tool results, so that mark is lost"
            )
        if any(
            block.get("type") == CUSTOM_OUTPUT for block in blocks_of(original.content)
        ):
            output = "".join(block.get("text", "") for block in blocks)
            blocks = [{"type": CUSTOM_OUTPUT, "output": output}]
        status = "error" if part.get("is_error") else "success"
        update = {
            "content": self._content(blocks),
            "tool_call_id": part["id"],
            "status": status,
        }
        return original.model_copy(update=update)

    def _answer(self, message: Json) -> AIMessage:
        original, parts = self._origins.of(message), message["content"]
        blocks: list[Json] = []
        for part in parts:
            block = answer_block(part, self._origins)
            if block is None and part["type"] != "call":
                block = self._new_block(part)
            if "cache" in part:
                blocks += self._marked_answer(block, part["cache"], original)
            elif block:
                blocks.append(block)
        content: str | list[Any] = blocks
        # LangChain sends an empty string to Responses as an empty message.
        is_string = original is None or isinstance(original.content, str)
        if is_string and (blocks or self._api != "openai-responses"):
            content = self._content(blocks)
        return with_parts(original, content, parts, self._origins)

    def _marked_answer(
        self, block: Json | None, lifetime: str, message: AIMessage | None
    ) -> list[Json]:
        metadata = message.response_metadata if message else {}
        if block and self._api == "bedrock":
            return [
                block,
                {"type": "non_standard", "value": marker("bedrock", lifetime)},
            ]
        if block and block.get("type") == "text":
            if self._api != "anthropic" or metadata.get("output_version") != "v1":
                return self._marked(block, lifetime)
            if (
                metadata.get("model_provider") == "anthropic"
                and "annotations" not in block
            ):
                return [
                    {"type": "non_standard", "value": self._marked(block, lifetime)[0]}
                ]
        self._deferred = lifetime
        return [block] if block else []

    def _blocks(self, parts: list[Json]) -> list[Json]:
        blocks: list[Json] = []
        for part in parts if self._as_lists else joined(parts):
            block = to_block(part, self._origins, self._new_block)
            lifetime, self._deferred = self._deferred or part.get("cache"), None
            blocks += self._marked(block, lifetime) if lifetime else [block]
        return blocks

    def _marked(self, block: Json, lifetime: str) -> list[Json]:
        if self._api is None:
            self._log(
                "this chat model's format for cache marks is not known, so they are left out"
            )
            return [block]
        mark = marker(self._api, lifetime)
        if self._api == "anthropic" and block.get("type") == "image_url":
            # LangChain rewrites this kind of block without its mark.
            block = {"type": "image", "url": block["image_url"]["url"]}
        return [block, mark] if self._api == "bedrock" else [{**block, **mark}]

    def _new_block(self, part: Json) -> Json:
        """A part of the prompt's own, as a standard block."""
        if part["type"] != "media" or (
            "text" in part and self._api not in ("anthropic", "bedrock")
        ):
            return text_block(part["text"])
        media_type = part["media_type"]
        if "text" in part and self._api == "anthropic":
            title = {"title": part["name"]} if "name" in part else {}
            return {
                "type": "text-plain",
                "text": part["text"],
                "mime_type": "text/plain",
                **title,
            }
        kind = media_type.partition("/")[0]
        source = {"url": part["url"]} if "url" in part else {"base64": base64_of(part)}
        if kind in ("image", "audio", "video"):
            return {"type": kind, "mime_type": media_type, **source}
        return {
            "type": "file",
            "mime_type": media_type,
            "filename": part.get("name", "document"),
            **source,
        }

    def _content(self, blocks: list[Json]) -> str | list[Any]:
        match blocks:
            case []:
                return ""
            case [{"text": str(text)} as only] if (
                only == text_block(text) and not self._as_lists
            ):
                return text
        return blocks
