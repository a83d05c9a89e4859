"""The agent's messages, in promptplan's shape."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic_ai.messages import (
    CachePoint,
    CapabilityPart,
    CompactionPart,
    DocumentUrl,
    InstructionBaselinePart,
    InstructionDeltaPart,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    ModelSettingsDeltaPart,
    NativeToolCallPart,
    NativeToolReturnPart,
    RetryFeedbackPart,
    SpeechPart,
    SystemPromptPart,
    TextContent,
    TextPart,
    ThinkingPart,
    ToolAvailabilityDeltaPart,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)
from pydantic_core import to_json

from .._agent_loop import Json, Origins, origin_of, untrusted_text
from .._errors import TargetError
from ._content import (
    items_of,
    metadata_of,
    plain_text,
    quoted_text,
    to_part,
)

PROMPT_COPY = "promptplan_copy"
"""The key, in a `TextContent`'s metadata, that marks a copy of a prompt's own message."""

_TOOL_CONTENT = "promptplan_tool"

_APPLICATIONS_OWN = (
    SystemPromptPart,
    InstructionBaselinePart,
    InstructionDeltaPart,
    ModelSettingsDeltaPart,
    ToolAvailabilityDeltaPart,
)


class Sourced(NamedTuple):
    """A part of a request, with the agent's request that it came from, if any."""

    request: ModelRequest | None
    part: ModelRequestPart


class History:
    """One message for each response, and for each part of a request.

    A message's origin is a `ModelResponse` or a `Sourced`.
    """

    def __init__(self, messages: Sequence[ModelMessage]) -> None:
        self.origins = Origins()
        self.messages: list[Json] = []
        self.asides: list[tuple[int, Sourced]] = []
        """The application's own parts, which no rule cuts, each with the origin that it follows."""
        self.warnings: list[str] = []
        self._call_ids: set[str] = set()
        for message in messages:
            if isinstance(message, ModelResponse):
                self._add_response(message)
                continue
            # pydantic-ai sends the results first.
            for part in sorted(message.parts, key=_is_not_result):
                self._add_request_part(Sourced(message, part))

    @property
    def system_prompts(self) -> list[str]:
        parts = (aside.part for _, aside in self.asides)
        return [part.content for part in parts if isinstance(part, SystemPromptPart)]

    def _add(self, role: str, parts: list[Json], origin: object) -> None:
        if parts:
            message = {"role": role, "content": parts}
            self.messages.append(self.origins.tag(message, origin))

    def _add_response(self, response: ModelResponse) -> None:
        self._call_ids.update(call.tool_call_id for call in response.tool_calls)
        is_claude = "claude" in (response.model_name or "")
        parts = [self._response_part(part, is_claude) for part in response.parts]
        self._add("assistant", parts, response)

    def _response_part(self, part: ModelResponsePart, is_claude: bool) -> Json:
        tag, opaque = self.origins.tag, self.origins.opaque
        match part:
            case TextPart():
                return tag(plain_text(part.content), part)
            case ToolCallPart():
                call = {"id": part.tool_call_id, "name": part.tool_name}
                return tag({"type": "call", **call, "arguments": part.args or {}}, part)
            case ThinkingPart(signature=str(signature)) if is_claude:
                block = {"thinking": part.content, "signature": signature}
                value = {"type": "thinking", **block}
                return tag({"type": "provider", "thinking": True, "value": value}, part)
            case ThinkingPart():
                return opaque(part, thinking=True, text=part.content)
            case CompactionPart():
                summary = {
                    "type": "compaction",
                    "content": part.content,
                    "encrypted_content": part.encrypted_content,
                }
                return tag({"type": "provider", "value": summary}, part)
            case NativeToolCallPart():
                return opaque(part, text=part.args_as_json_str())
            case NativeToolReturnPart():
                return opaque(part, text=part.model_response_str(), is_result=True)
        return opaque(part)

    def _add_request_part(self, sourced: Sourced) -> None:
        part = sourced.part
        if isinstance(part, ToolReturnPart):
            self._add_result(part, sourced)
        elif (said := said_by(part)) is not None:
            self._add("user", self._content(said, _text_kind(part)), sourced)
        else:
            follows = origin_of(self.messages[-1]) if self.messages else None
            self.asides.append((-1 if follows is None else follows, sourced))

    def _add_result(self, part: ToolReturnPart, sourced: Sourced) -> None:
        if part.tool_call_id not in self._call_ids:
            # pydantic-ai does the same, since a history processor may cut anywhere.
            warning = f"a result of `{part.tool_name}` is left out: it answers no call"
            return self.warnings.append(warning)
        result = {
            "type": "result",
            "id": part.tool_call_id,
            "name": part.tool_name,
            "content": self._content(result_items(part), plain_text),
            "is_error": part.outcome != "success",
        }
        self._add("tool", [self.origins.tag(result, part)], sourced)

    def _content(
        self, items: Sequence[UserContent], as_text: Callable[[str], Json]
    ) -> list[Json]:
        parts: list[Json] = []
        for item in items:
            if not isinstance(item, CachePoint):
                parts.append(to_part(item, self.origins, as_text))
            elif earlier := parts or self.messages and self.messages[-1]["content"]:
                earlier[-1]["cache"] = item.ttl
            if isinstance(item, DocumentUrl):
                self.warnings.append("the guard cannot read a document given by URL")
        return parts


def _is_not_result(part: ModelRequestPart) -> bool:
    return not isinstance(part, ToolReturnPart)


def result_items(part: ToolReturnPart) -> list[UserContent]:
    """A result as the model reads it: its files, and all else as text."""
    if part.files:
        return list(part.content_items(mode="str", wrap_if_error=False))
    text = part.model_response_str(wrap_if_error=False)
    return [text] if text else []


def said_by(part: ModelRequestPart) -> list[UserContent] | None:
    """What a part says in the user's turn. None if no user or tool can have written it."""
    match part:
        case UserPromptPart():
            return items_of(part.content)
        case CapabilityPart():
            is_instruction = part.rendering.voice == "instruction"
            if is_instruction and part.source.authority == "operator":
                return None
            return items_of(part.model_content())
        case RetryFeedbackPart(content=errors):
            is_text = isinstance(errors, str)
            return [str(errors) if is_text else to_json(errors, fallback=str).decode()]
        case CompactionPart(content=text) | SpeechPart(transcript=text):
            return [text] if text else None
    if isinstance(part, _APPLICATIONS_OWN) or part.part_kind == "capability-load-delta":
        return None
    raise TargetError(
        f"the agent's history has a `{part.part_kind}` part, which cannot be guarded"
    )


def marker_of(part: ModelRequestPart, key: str) -> Json:
    items = items_of(part.content) if isinstance(part, UserPromptPart) else []
    return next(filter(None, (metadata_of(item, key) for item in items)), {})


def with_author(result: object, tool: str) -> object:
    """Marks a `ToolReturn`'s `content`, which pydantic-ai stores as if the user had said it."""
    if not isinstance(result, ToolReturn) or not result.content:
        return result
    if marker_of(UserPromptPart(result.content), _TOOL_CONTENT):
        # It was gathered from other tools' results.
        return result

    def marked(item: UserContent) -> UserContent:
        text = TextContent(item) if isinstance(item, str) else item
        if not isinstance(text, TextContent):
            return item
        own = {} if text.metadata is None else text.metadata
        metadata = own if isinstance(own, dict) else {"value": own}
        return replace(text, metadata={**metadata, _TOOL_CONTENT: {"name": tool}})

    return replace(result, content=list(map(marked, items_of(result.content))))


def _text_kind(part: ModelRequestPart) -> Callable[[str], Json]:
    """Only the user's own words have the history's trust."""
    if isinstance(part, RetryFeedbackPart):
        return quoted_text
    if isinstance(part, CapabilityPart):
        return untrusted_text if part.source.authority == "none" else plain_text
    is_untrusted = (
        isinstance(part, CompactionPart)
        or marker_of(part, _TOOL_CONTENT)
        or marker_of(part, PROMPT_COPY).get("untrusted")
    )
    return untrusted_text if is_untrusted else plain_text
