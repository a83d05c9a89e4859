"""All of a request but its messages: the model, instructions, tools and settings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.tools import ToolDefinition

from .._agent_loop import Json, StepRequest
from .._errors import SetupError
from .._shapes import Api, Tool
from ._content import nearest

Settings = dict[str, Any]

# By name, since importing a model's class needs its provider's SDK.
_APIS: dict[str, Api] = {
    "AnthropicModel": "anthropic",
    "BedrockConverseModel": "bedrock",
    "GoogleModel": "gemini",
    "OpenAIChatModel": "openai-chat",
    "OpenAIResponsesModel": "openai-responses",
}
_MARKING_PROVIDERS = ("anthropic", "bedrock", "openrouter")
_SERVER_HISTORIES = (
    "conversation_id",
    "previous_interaction_id",
    "previous_message_id",
    "previous_response_id",
)
_BEDROCK_FIELDS = "bedrock_additional_model_requests_fields"


def models_in(model: Model) -> list[Model]:
    """The model that is asked first, and then any that a `FallbackModel` has behind it."""
    while isinstance(model, WrapperModel):
        model = model.wrapped
    if isinstance(model, FallbackModel):
        return [inner for outer in model.models for inner in models_in(outer)]
    return [model]


def remove_marks(holders: list[Json]) -> None:
    for holder in holders:
        holder.pop("cache", None)
        remove_marks(holder.get("content", []))


def api_of(model: Model) -> Api | None:
    names = (kind.__name__ for kind in type(model).__mro__)
    return next((_APIS[name] for name in names if name in _APIS), None)


def own_settings(request: ModelRequestContext) -> Settings:
    model = models_in(request.model)[0]
    return {**(model.settings or {}), **(request.model_settings or {})}


def refuse_server_history(own: Settings) -> None:
    for name, value in {**own, **_extra_body(own)}.items():
        if value and name.endswith(_SERVER_HISTORIES):
            raise SetupError(
                f"`{name}` leaves the history with the provider, where the prompt's rules "
                "cannot reach it; remove that setting, and pass `message_history`"
            )


def _extra_body(own: Settings) -> Json:
    extra = own.get("extra_body")
    return dict(extra) if isinstance(extra, Mapping) else {}


def to_tool(definition: ToolDefinition) -> Tool:
    tool = Tool(name=definition.name, schema=definition.parameters_json_schema)
    if definition.description:
        tool["description"] = definition.description
    if definition.strict is not None:
        tool["strict"] = definition.strict
    return tool


def to_definition(tool: Tool, own: ToolDefinition) -> ToolDefinition:
    return replace(
        own,
        description=tool.get("description", own.description),
        parameters_json_schema=tool.get("schema", own.parameters_json_schema),
        strict=tool.get("strict", own.strict),
    )


def own_instructions(
    request: ModelRequestContext, stand_in: str
) -> list[InstructionPart]:
    """The request's instructions, less the one that holds the prompt's place."""
    parts = request.model_request_parameters.instruction_parts or []
    return [part for part in parts if part.content.strip() != stand_in]


def with_system(
    own: list[InstructionPart], system: Sequence[Json], *, keeps_separators: bool
) -> list[InstructionPart]:
    """Text up to the first mark is static, since pydantic-ai puts its one mark after all that is.

    `keeps_separators` is for a provider that gets each instruction with nothing put between.
    """
    is_static = any("cache" in part for part in system)
    ours: list[InstructionPart] = []
    is_open = False
    for part in system:
        text = part["text"]
        if is_open and text[:1].isspace():
            # It was parted from the text before only for a mark that this model does not take.
            text = ours.pop().content + text
        ours.append(InstructionPart(text, dynamic=not is_static))
        is_open = "cache" not in part
        is_static = is_static and is_open
    if not keeps_separators:
        ours = [replace(part, content=part.content.strip()) for part in ours]
    return InstructionPart.sorted([*own, *ours])


def system_warnings(system: Sequence[Json]) -> list[str]:
    warning = "pydantic-ai takes one cache mark in its instructions, so only the first is kept"
    return [warning] if len(lifetimes(system)) > 1 else []


def lifetimes(marked: Sequence[Mapping[str, Any]]) -> list[str]:
    return [it["cache"] for it in marked if "cache" in it]


def cache_settings(
    own: Settings, tools: Sequence[Tool], system: Sequence[Json], end: str | None = None
) -> Settings:
    """Those that the agent's own leave open. Each provider ignores the others'.

    `end` is the lifetime of a mark that is to move to the end of each request.
    """
    if "cache" in own:
        # Any provider's own setting would switch this one off.
        return {}
    marks = {
        "tool_definitions": lifetimes(tools)[-1:],
        "instructions": lifetimes(system)[:1],
        "messages": [end] if end else [],
    }
    settings: Settings = {
        f"{provider}_cache_{place}": nearest(lifetime)
        for provider in _MARKING_PROVIDERS
        for place, found in marks.items()
        for lifetime in found
    }
    if marks["instructions"]:
        settings["openai_cache_instructions"] = True
    if marks["instructions"] == ["12h"]:
        settings["openai_prompt_cache_options"] = {"ttl": "12h"}
    if own.get("anthropic_cache"):
        # It does the same, and the two cannot be combined.
        settings.pop("anthropic_cache_messages", None)
    return {key: value for key, value in settings.items() if key not in own}


def to_parameters(api: Api | None, own: Settings) -> Json:
    """The agent's settings for thinking and clearing, as fields of the API's body."""
    unified = _unified_thinking(own, f"{api}_thinking_display")
    if api == "bedrock":
        fields = {**unified, **own.get(_BEDROCK_FIELDS, {})}
        return {"additionalModelRequestFields": fields} if fields else {}
    if api != "anthropic":
        return {}
    extra = _extra_body(own)
    stated = {
        field: extra.get(field) or own.get(f"anthropic_{field}")
        for field in ("thinking", "context_management")
    }
    return {**unified, **{field: value for field, value in stated.items() if value}}


def _unified_thinking(own: Settings, display_key: str) -> Json:
    """What the setting `thinking` means on the models that bind theirs, where alone we add to it."""
    if own.get("thinking") is None:
        return {}
    if own["thinking"] is False:
        return {"thinking": {"type": "disabled"}}
    default = "omitted" if own.get("thinking_summary") is False else "summarized"
    return {"thinking": {"type": "adaptive", "display": own.get(display_key, default)}}


def step_settings(own: Settings, request: StepRequest, stated: Json) -> Settings:
    """The settings that carry a step's marks, tool choice, fields and betas."""
    settings = cache_settings(own, request["tools"], request["system"])
    if (choice := request["tool_choice"]) and "tool_choice" not in own:
        settings["tool_choice"] = (
            choice if isinstance(choice, str) else [choice["tool"]]
        )
    if request["betas"]:
        betas = [*own.get("anthropic_betas", []), *request["betas"]]
        settings["anthropic_betas"] = list(dict.fromkeys(betas))
    extra = _extra_body(own)
    for field, value in request["parameters"].items():
        if field == "additionalModelRequestFields":
            # What we only read from the setting `thinking` is left for pydantic-ai to write.
            before = stated.get(field, {})
            changed = {key: it for key, it in value.items() if before.get(key) != it}
            settings[_BEDROCK_FIELDS] = {**own.get(_BEDROCK_FIELDS, {}), **changed}
        elif field in extra:
            extra[field] = value
            settings["extra_body"] = extra
        else:
            settings[f"anthropic_{field}"] = value
    return settings
