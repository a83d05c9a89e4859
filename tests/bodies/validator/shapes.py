"""The SDK type of each API's body. An SDK is imported on first use, as each is slow."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from . import botocore_types
from .faults import Fault
from .python_types import Record, TypeChecker, record_of
from .request import Request

# Anthropic's SDK lists these with the body's keys, but sends them as headers.
ANTHROPIC_HEADERS = ("betas", "user_profile_id", "workspace_id")
# Anthropic's SDK has dropped these, which its older models still take.
SAMPLING = {"temperature": float, "top_p": float, "top_k": int}
# Servers that are compatible with Chat want these back.
CHAT_EXTENSIONS: dict[str, dict[str, Any]] = {
    "ChatCompletionAssistantMessageParam": {
        "reasoning_content": str | None,
        "reasoning": str | None,
        "reasoning_details": list[dict[str, object]] | None,
        "extra_content": dict[str, object],
    },
    "ChatCompletionMessageFunctionToolCallParam": {"extra_content": dict[str, object]},
}
CHAT_PARTS = (
    "ChatCompletionContentPartTextParam",
    "ChatCompletionContentPartImageParam",
    "File",
)
# Google's SDK has no type for the body. It moves these there from its config.
GEMINI_CONFIG_KEYS = (
    "cacheControl",
    "cachedContent",
    "continuationToken",
    "labels",
    "safetySettings",
    "serviceTier",
    "store",
    "toolConfig",
)


def check(request: Request) -> Iterable[Fault]:
    return {
        "anthropic": anthropic,
        "openai-chat": chat,
        "openai-responses": responses,
        "gemini": gemini,
        "bedrock": bedrock,
    }[request.api](request)


def anthropic(request: Request) -> Iterable[Fault]:
    from anthropic.types.beta.message_create_params import MessageCreateParamsBase

    base = record_of(MessageCreateParamsBase)
    hints = {key: it for key, it in base.hints.items() if key not in ANTHROPIC_HEADERS}
    body = Record(base.name, {**hints, **SAMPLING, "stream": bool}, base.required)
    return TypeChecker().check(request.body, body)


def chat(request: Request) -> Iterable[Fault]:
    from anthropic.types.beta import BetaCacheControlEphemeralParam
    from openai.types.chat import CompletionCreateParams

    extensions = dict(CHAT_EXTENSIONS)
    if request.names_claude:
        mark = {"cache_control": BetaCacheControlEphemeralParam}
        extensions |= dict.fromkeys(CHAT_PARTS, mark)
    return TypeChecker(extensions).check(request.body, CompletionCreateParams)


def responses(request: Request) -> Iterable[Fault]:
    from openai.types.responses import ResponseCreateParams

    return TypeChecker().check(request.body, ResponseCreateParams)


def gemini(request: Request) -> Iterable[Fault]:
    from google.genai import types

    config = record_of(types.GenerateContentConfig).hints
    hints = {key: config[key] for key in GEMINI_CONFIG_KEYS} | {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "tools": list[types.Tool],
        "generationConfig": types.GenerationConfig,
    }
    body = Record("GenerateContentRequest", hints, {"contents"})
    yield from TypeChecker(takes_models=True).check(request.body, body)
    for content in request.messages:
        # The SDK types a role as any string, and names the two in its description.
        if (role := content["role"]) and role.text not in ("user", "model"):
            yield role.fault("shape", f"{role.shown} is not allowed here")


def bedrock(request: Request) -> Iterable[Fault]:
    return botocore_types.check(request.body, converse_shape())


@cache
def converse_shape() -> Any:
    from botocore.session import get_session

    service = get_session().get_service_model("bedrock-runtime")
    return service.operation_model("Converse").input_shape
