"""The model that stands between an agent and its own."""

from collections.abc import AsyncIterator, MutableMapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

from agents import (
    Agent,
    ItemHelpers,
    Model,
    ModelProvider,
    ModelResponse,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunContextWrapper,
    Tool,
)
from agents.items import TResponseStreamEvent
from agents.retry import ModelRetryAdvice, ModelRetryAdviceRequest
from agents.tool_context import ToolContext

from .._adapter import Adapter
from .._agent_loop import AgentLoop, Json, Origins, Step, StepRequest
from .._errors import SetupError
from .._shapes import Api
from .._turn import Turn
from ._approvals import Approvals
from ._items import ItemWriter, hidden_history, read_items
from ._tools import Tools

_Context = RunContextWrapper[Any]
_CACHE_SETTINGS = ("prompt_cache_options", "prompt_cache_retention")


@dataclass(frozen=True)
class StepScope:
    """Rides among a step's tools, to tell the model which run it serves.

    `RunConfig.model` would bypass the prompt, but the SDK's models refuse this as an unknown tool.
    """

    agent: Agent[Any]
    context: _Context
    approvals: Approvals
    name = ""


# The SDK's error names the class, and nothing else of ours runs in that case.
StepScope.__name__ = StepScope.__qualname__ = (
    "PromptPlan (`RunConfig.model` would bypass it; set the agent's `model`)"
)


@dataclass(frozen=True)
class _Call:
    """One call of the agent's own model."""

    arguments: Json
    loop: AgentLoop
    turn: Turn
    approvals: Approvals

    async def answered(self, output: list[Any], usage: Any) -> None:
        if not (usage and usage.input_tokens):
            self.loop.log("the model reported no usage, so the request is not recorded")
            usage = None
        await self.loop.answered(self.turn, usage)
        self.approvals.review(self.turn, output)


class PromptedModel(Model):
    def __init__(
        self,
        plan: Adapter[_Context],
        loops: MutableMapping[_Context, AgentLoop],
        own: Model | str | None,
        provider: ModelProvider,
    ) -> None:
        self._plan, self._loops, self._given, self._provider = (
            plan,
            loops,
            own,
            provider,
        )

    @property
    def own(self) -> Model:
        given = self._given
        return given if isinstance(given, Model) else self._provider.get_model(given)

    @property
    def model(self) -> str | None:
        """The model's name, where the SDK looks for one."""
        name = getattr(self._given, "model", self._given)
        return name if isinstance(name, str) else None

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        own = self.own
        call = await self._prepare(own, *args, **kwargs)
        response = await own.get_response(**call.arguments)
        await call.answered(response.output, response.usage)
        return response

    async def stream_response(
        self, *args: Any, **kwargs: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        own = self.own
        call = await self._prepare(own, *args, **kwargs)
        if (
            _api(own) != "openai-responses"
            and call.arguments["model_settings"].include_usage is None
        ):
            # The SDK asks for usage only from OpenAI's own server.
            call.arguments["model_settings"] = replace(
                call.arguments["model_settings"], include_usage=True
            )
        streamed = []
        async with aclosing(cast(Any, own.stream_response(**call.arguments))) as events:
            async for event in events:
                if event.type == "response.output_item.done":
                    streamed.append(event.item)
                elif event.type == "response.completed":
                    await call.answered(
                        event.response.output or streamed, event.response.usage
                    )
                yield event

    def get_retry_advice(
        self, request: ModelRetryAdviceRequest
    ) -> ModelRetryAdvice | None:
        return self.own.get_retry_advice(request)

    def get_live_input_mode(self) -> Literal["steer", "queue", "defer"]:
        return self.own.get_live_input_mode()

    async def close(self) -> None:
        if isinstance(self._given, Model):
            await self._given.close()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        if isinstance(self._given, Model):
            await self._given._cleanup_on_run_end(owner)

    def _supports_default_prompt_cache_key(self) -> bool:
        return bool(getattr(self.own, "_supports_default_prompt_cache_key", bool)())

    async def _prepare(
        self,
        own: Model,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Tool],
        output_schema: object,
        handoffs: list[Any],
        tracing: object,
        **options: Any,
    ) -> _Call:
        scope, tools = _take_scope(tools)
        _refuse_hidden_history(options, model_settings)
        api, origins, known = _api(own), Origins(), Tools(tools, handoffs)
        items = cast(list[Json], ItemHelpers.input_to_new_input_list(input))
        cache_settings = {
            name: getattr(model_settings, name) for name in _CACHE_SETTINGS
        }
        step = Step(
            api=api,
            model_id=getattr(own, "model", None),
            parameters={name: it for name, it in cache_settings.items() if it},
            later_system=api is not None,
            instructions=[system_instructions] if system_instructions else [],
            messages=read_items(
                items, origins, is_nested=isinstance(scope.context, ToolContext)
            ),
            tools=known.runnable,
        )
        loop = self._loops[scope.context] = await self._plan._open(
            scope.context, self._loops.get(scope.context)
        )
        turn, request = await self._plan._step(scope.context, loop, step)
        tools, handoffs = known.offered(request["tools"])
        if not isinstance(self._given, Model):
            model_settings = _with_defaults(
                model_settings, own, scope.agent, options, bool(tools or handoffs)
            )
        # Responses has a field for instructions. Many Chat servers take only one system message.
        apart, joined = (
            (system_instructions, None)
            if api == "openai-responses"
            else (None, system_instructions)
        )
        arguments = {
            "system_instructions": apart,
            "input": ItemWriter(request, origins, api, loop.log).items(joined),
            "model_settings": _with_request(model_settings, request, loop),
            "tools": tools,
            "output_schema": output_schema,
            "handoffs": handoffs,
            "tracing": tracing,
        }
        return _Call(arguments | options, loop, turn, scope.approvals)


def _api(model: Model) -> Api | None:
    if isinstance(model, OpenAIResponsesModel):
        return "openai-responses"
    return "openai-chat" if isinstance(model, OpenAIChatCompletionsModel) else None


def _take_scope(tools: list[Any]) -> tuple[StepScope, list[Tool]]:
    scope = next((tool for tool in tools if isinstance(tool, StepScope)), None)
    if scope is None:
        raise SetupError(
            "this model belongs to the agent that `PromptPlan.apply` returned; run that agent"
        )
    return scope, [tool for tool in tools if tool is not scope]


def _refuse_hidden_history(options: Json, settings: ModelSettings) -> None:
    extra_body = settings.extra_body if isinstance(settings.extra_body, dict) else {}
    for given in (options, settings.extra_args or {}, extra_body):
        for name in ("previous_response_id", "conversation_id", "conversation"):
            if given.get(name):
                raise hidden_history(f"`{name}`")


def _with_defaults(
    settings: ModelSettings,
    own: Model,
    agent: Agent[Any],
    options: Json,
    has_tools: bool,
) -> ModelSettings:
    """Adds the defaults that the SDK gives a model by its name, which it does not for a `Model`."""
    defaults = own.get_default_model_settings()
    if defaults is None or not agent._uses_implicit_model_settings():
        return settings
    implicit = {
        name for name in ("reasoning", "verbosity") if getattr(settings, name) is None
    }
    return own._get_request_settings(
        defaults.resolve(settings),
        prompt=options.get("prompt"),
        has_tools=has_tools,
        implicit_fields=implicit,
    )


def _with_request(
    settings: ModelSettings, request: StepRequest, loop: AgentLoop
) -> ModelSettings:
    for name in request["parameters"]:
        loop.log(f"the Agents SDK cannot give this model `{name}`, so it is left out")
    if not (choice := request["tool_choice"]):
        return settings
    return replace(
        settings, tool_choice=choice["tool"] if isinstance(choice, dict) else choice
    )
