"""A request's messages, as pydantic-ai's. The agent's own objects are reused, and never changed."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from pydantic_ai.messages import (
    CachePoint,
    CapabilityPart,
    CompactionPart,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    RetryFeedbackPart,
    SpeechPart,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UnknownCapabilityPart,
    UserContent,
    UserPromptPart,
)

from .._agent_loop import Json, Origins, origin_of
from .._errors import TargetError
from ._content import mark_after, text_of, to_content, to_item
from ._history import History, Sourced, result_items, said_by


def to_messages(messages: Sequence[Json], history: History) -> list[ModelMessage]:
    converted: list[ModelMessage] = []
    request: ModelRequest | None = None
    parts: list[ModelRequestPart] = []
    for item in _in_order(messages, history):
        is_response = isinstance(item, ModelResponse)
        source = item.request if isinstance(item, Sourced) else None
        if parts and (is_response or request and source and source is not request):
            converted.append(_request(request, parts))
            request, parts = None, []
        if isinstance(item, Sourced):
            request = request or source
            parts.append(item.part)
        else:
            converted.append(item)
    return [*converted, _request(request, parts)] if parts else converted


def _in_order(
    messages: Sequence[Json], history: History
) -> Iterator[ModelResponse | Sourced]:
    """Each response and each part of a request, with the asides back in their places."""
    asides = deque(history.asides)

    def asides_before(origin: int) -> Iterator[Sourced]:
        while asides and asides[0][0] < origin:
            yield asides.popleft()[1]

    yield from asides_before(0)
    for index, message in enumerate(messages, start=1):
        origin = origin_of(message)
        yield from asides_before(origin or 0)
        if message["role"] == "assistant":
            yield _response(message, history.origins)
            is_answered = (
                index < len(messages) and messages[index]["role"] != "assistant"
            )
            yield from _mark_after_response(message, is_answered, history)
        else:
            source: Sourced | None = history.origins.of(message)
            for part in _request_parts(
                message, source and source.part, history.origins
            ):
                yield Sourced(source.request if source else None, part)
        yield from asides_before(0 if origin is None else origin + 1)
    yield from (aside for _, aside in asides)


def _request(
    original: ModelRequest | None, parts: list[ModelRequestPart]
) -> ModelRequest:
    if original is None:
        return ModelRequest(parts)
    return (
        original if _are_same(original.parts, parts) else replace(original, parts=parts)
    )


def _are_same(originals: Sequence[object], others: Sequence[object]) -> bool:
    """pydantic-ai's compaction tells by identity what a request has changed."""
    return list(map(id, originals)) == list(map(id, others))


def _response(message: Json, origins: Origins) -> ModelResponse:
    parts = [_response_part(part, origins.of(part)) for part in message["content"]]
    original: ModelResponse | None = origins.of(message)
    if original is None:
        return ModelResponse(parts)
    return (
        original if _are_same(original.parts, parts) else replace(original, parts=parts)
    )


def _response_part(part: Json, original: ModelResponsePart | None) -> ModelResponsePart:
    if part["type"] == "call":
        call_id, args = part["id"], part["arguments"]
        if not isinstance(original, ToolCallPart):
            return ToolCallPart(part["name"], args, call_id)
        if (original.tool_call_id, original.args or {}) != (call_id, args):
            return replace(original, tool_call_id=call_id, args=args)
    if original is not None:
        return original
    if part["type"] in ("text", "rendered"):
        return TextPart(part["text"])
    raise TargetError(
        f"pydantic-ai cannot take a `{part['type']}` part in a prompt's `assistant` message"
    )


def _mark_after_response(
    message: Json, is_answered: bool, history: History
) -> Iterator[Sourced]:
    """A response holds no mark, but one at the start of the next request goes to its end."""
    *earlier, last = message["content"]
    if is_answered:
        yield from (Sourced(None, part) for part in _as_parts(mark_after(last)))
    if any("cache" in part for part in (earlier if is_answered else [*earlier, last])):
        warning = (
            "pydantic-ai takes no cache mark in the model's turn, so it is left out"
        )
        history.warnings.append(warning)


def _as_parts(marks: Sequence[CachePoint]) -> list[ModelRequestPart]:
    return [UserPromptPart(marks[-1:])] if marks else []


def _request_parts(
    message: Json, original: Any, origins: Origins
) -> list[ModelRequestPart]:
    content = message["content"]
    results = [part for part in content if part["type"] == "result"]
    others = [part for part in content if part["type"] != "result"]
    parts: list[ModelRequestPart] = []
    for result in results:
        marks = [it for part in [*result["content"], result] for it in mark_after(part)]
        parts += [_result(result, origins), *_as_parts(marks)]
    if message["role"] == "system":
        for part in others:
            parts += [SystemPromptPart(part["text"]), *_as_parts(mark_after(part))]
    elif others:
        parts += _said(others, None if results else original, origins)
    return parts


def _result(result: Json, origins: Origins) -> ToolReturnPart:
    items = [to_item(part, origins) for part in result["content"]]
    texts = [item for item in items if isinstance(item, str)]
    content = "".join(texts) if len(texts) == len(items) else items
    original: ToolReturnPart | None = origins.of(result)
    if original is None:
        return ToolReturnPart(
            result.get("name", ""),
            content,
            result["id"],
            outcome="failed" if result.get("is_error") else "success",
        )
    # Some providers get a list's strings as they are, and the guard has read them as JSON.
    is_list = isinstance(original.content, list | tuple) and not original.files
    is_same = result_items(original) == items and original.tool_call_id == result["id"]
    if is_same and (not is_list or original.tool_kind or original.outcome == "retried"):
        return original
    if type(original) is ToolReturnPart:
        return replace(original, content=content, tool_call_id=result["id"])
    # A subclass holds typed content, which the edited text is not.
    return ToolReturnPart(
        original.tool_name, content, result["id"], outcome=original.outcome
    )


def _said(parts: list[Json], original: Any, origins: Origins) -> list[ModelRequestPart]:
    """A part that speaks in the user's turn, and then any mark that it cannot hold."""
    if original is None:
        return [UserPromptPart(to_content(parts, origins))]
    if isinstance(original, UserPromptPart):
        content = to_content(parts, origins)
        is_same = content == said_by(original)
        return [original if is_same else replace(original, content=content)]
    items: list[UserContent] = (
        [to_item(part, origins) for part in parts]
        if isinstance(original, CapabilityPart)
        else ["".join(map(text_of, parts))]
    )
    edited = original if items == said_by(original) else _edited(original, items)
    return [edited, *_as_parts([it for part in parts for it in mark_after(part)])]


def _edited(
    original: CapabilityPart | CompactionPart | RetryFeedbackPart | SpeechPart,
    items: list[Any],
) -> ModelRequestPart:
    match original:
        case CompactionPart() | RetryFeedbackPart():
            return replace(original, content=items[0])
        case SpeechPart():
            return replace(original, transcript=items[0])
    # A subclass may compute its content, so the edit goes in the class that takes any.
    data = {it: getattr(original, it, None) for it in original.rendering.attributes}
    if isinstance(original, UnknownCapabilityPart):
        data = original.data or {}
    envelope = {it.name: getattr(original, it.name) for it in fields(CapabilityPart)}
    is_text = len(items) == 1 and isinstance(items[0], str)
    return UnknownCapabilityPart(
        **envelope, content=items[0] if is_text else items, data=data
    )
