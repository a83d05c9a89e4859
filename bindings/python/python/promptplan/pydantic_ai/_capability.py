"""The capability, and its state during one run of the agent."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from datetime import datetime
from typing import cast

from opentelemetry import trace
from pydantic_ai import CallToolsNode, ModelRequestNode, RunContext
from pydantic_ai.capabilities import AbstractCapability, AgentNode
from pydantic_ai.messages import (
    InstructionPart,
    ModelResponse,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import AgentDepsT, ToolDefinition

from .._engine import Engine
from .._errors import Error, RequestWarning
from .._run import Run
from .._settings import log
from .._turn import Turn
from ._layout import Layout, lay_out

# These get each instruction as a block of one text. The others get a blank line or a message between two.
_JOINS_WITH_NOTHING = ("anthropic", "bedrock")


@dataclass
class PromptPlan(AbstractCapability[AgentDepsT]):
    """Gives an agent its instructions, user prompt and cache marks from one prompt.

    The prompt is assembled once for each run of the agent, so every request of a tool loop
    has the same text. Each response's usage goes into the ledger.
    """

    prompts: Engine
    prompt: str | Callable[[RunContext[AgentDepsT]], str]
    """The prompt's name, or a function that picks it for a run."""
    data: Callable[[RunContext[AgentDepsT]], object] | None = None
    """A plain or async function that gives a run's data."""
    _: KW_ONLY
    on_turn: Callable[[RunContext[AgentDepsT], Run, Turn], object] | None = None
    """A plain or async function, called before the first request. It can keep the receipts."""
    now: datetime | str | None = None
    """The time that templates see, for tests."""

    def __post_init__(self) -> None:
        if self.data is not None and not callable(self.data):
            raise TypeError("`data` must be a function, such as `lambda ctx: {…}`")

    @classmethod
    def get_serialization_name(cls) -> str | None:
        """It holds live objects, so no agent spec can name it."""
        return None

    async def for_run(
        self, ctx: RunContext[AgentDepsT]
    ) -> AbstractCapability[AgentDepsT]:
        name = self.prompt(ctx) if callable(self.prompt) else self.prompt
        data = await _settle(self.data and self.data(ctx))
        run = self.prompts.run(now=self.now, id=ctx.run_id, trace_id=_trace_id())
        turn = await run.assemble(name, data)
        layout = lay_out(turn)
        for warning in turn.warnings:
            log.warning("prompt `%s`: %s", name, warning)
        for warning in layout.warnings:
            warnings.warn(warning, RequestWarning, stacklevel=1)
        await _settle(self.on_turn and self.on_turn(ctx, run, turn))
        assembled: _Assembled[AgentDepsT] = _Assembled(self.prompts, run, turn, layout)
        # It takes our place, so it keeps our id and any limit on our authority.
        for inherited in ("authority", *(it.name for it in fields(AbstractCapability))):
            setattr(assembled, inherited, getattr(self, inherited))
        return assembled


def _trace_id() -> str | None:
    span = trace.get_current_span().get_span_context()
    return trace.format_trace_id(span.trace_id) if span.is_valid else None


async def _settle(value: object) -> object:
    return await value if inspect.isawaitable(value) else value


@dataclass
class _Assembled(AbstractCapability[AgentDepsT]):
    prompts: Engine
    run: Run
    turn: Turn
    layout: Layout
    has_prompted: bool = False

    def get_instructions(self) -> list[InstructionPart]:
        return self.layout.instructions

    async def prepare_tools(
        self, ctx: RunContext[AgentDepsT], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        """The prompt governs the tools that the project declares, and no others."""
        own = {tool.name: tool for tool in tool_defs}
        offered = []
        for tool in self.turn.tools:
            if definition := own.pop(tool["name"], None):
                description = tool.get("description", definition.description)
                schema = tool.get("schema", definition.parameters_json_schema)
                offered.append(
                    replace(
                        definition,
                        description=description,
                        parameters_json_schema=schema,
                        strict=tool.get("strict", definition.strict),
                    )
                )
            else:
                warning = f"tool `{tool['name']}` is left out: the agent has none of that name"
                warnings.warn(warning, RequestWarning, stacklevel=1)
        is_declared = self.run._open().declares_tool
        return offered + [tool for name, tool in own.items() if not is_declared(name)]

    async def before_node_run(
        self, ctx: RunContext[AgentDepsT], *, node: "AgentNode[AgentDepsT]"
    ) -> "AgentNode[AgentDepsT]":
        """Puts the user messages in the run's first request, ahead of the caller's own."""
        if isinstance(node, CallToolsNode):
            # A run that starts here resumes an earlier one, which has had them.
            self.has_prompted = True
        if not isinstance(node, ModelRequestNode) or self.has_prompted:
            return node
        self.has_prompted, parts = True, list(node.request.parts)
        if not node.is_resuming_without_prompt:
            own = [
                i for i, part in enumerate(parts) if isinstance(part, UserPromptPart)
            ]
            place = own[-1] if own else len(parts)
            parts[place:place] = map(UserPromptPart, self.layout.user_prompts)
            node.request.parts = parts
        return node

    async def prepare_model_request(
        self, ctx: RunContext[AgentDepsT], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        model, parameters = (
            request_context.model,
            request_context.model_request_parameters,
        )
        own = {**(model.settings or {}), **(request_context.model_settings or {})}
        settings = {
            **self.layout.settings(own),
            **(request_context.model_settings or {}),
        }
        if model.system in _JOINS_WITH_NOTHING and parameters.instruction_parts:
            parts = self.layout.with_separators(parameters.instruction_parts)
            parameters = replace(parameters, instruction_parts=parts)
        return replace(
            request_context,
            model_settings=cast(ModelSettings, settings),
            model_request_parameters=parameters,
        )

    async def after_model_request(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        request_context: ModelRequestContext,
        response: ModelResponse,
    ) -> ModelResponse:
        if response.usage.unmeasured_requests:
            return response
        try:
            entry = await self.prompts.record_async(self.turn, response.usage)
        except Error as error:
            # The answer has been paid for.
            log.warning("the request is not recorded: %s", error)
            return response
        priced, used = entry["model"], request_context.model.model_name
        if priced and priced not in used:
            warning = (
                f"the ledger prices this prompt as `{priced}`, but it went to `{used}`"
            )
            warnings.warn(warning, RequestWarning, stacklevel=1)
        return response
