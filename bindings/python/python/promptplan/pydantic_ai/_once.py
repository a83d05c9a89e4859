"""A run whose prompt has no history: it is assembled once, and pydantic-ai sends the rest."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pydantic_ai import CallToolsNode, ModelRequestNode, RunContext
from pydantic_ai.capabilities import AgentNode
from pydantic_ai.messages import ModelResponse, UserPromptPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import AgentDepsT, SystemPromptFunc, ToolDefinition

from .._agent_loop import Json, Origins
from .._errors import RequestWarning, TargetError
from .._turn import Turn
from . import _request
from ._agent_run import AgentRun, usage_of
from ._content import to_content
from ._prompt_copies import ahead_of_user_prompt


class _Layout:
    """A turn's leading system text, its user messages, and the mark that ends it."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        # The host may change the turn's own copies.
        whole = turn.to_dict()
        self.tools = whole["tools"]
        self.system, self.users = _split(whole["messages"])
        has_marks = len(_request.lifetimes(self.system)) > 1
        last = (
            self.users[-1][-1] if self.users else self.system[-1] if has_marks else {}
        )
        # It must move on with each step of the tool loop.
        self.end: str | None = last.pop("cache", None)
        self.text = "\n\n".join(part["text"].strip() for part in self.system).strip()


@dataclass
class Once(AgentRun[AgentDepsT]):
    _layout: _Layout = field(init=False, repr=False, compare=False)
    _has_prompted: bool = field(default=False, init=False)

    async def before_run(self, ctx: RunContext[AgentDepsT]) -> None:
        """This is the first hook inside the run's trace."""
        turn = await self.loop.run.assemble(self.loop.prompt, await self.data_for(ctx))
        self._layout = _Layout(turn)
        for warning in turn.warnings:
            self.loop.log(warning)
        for warning in _request.system_warnings(self._layout.system):
            _warn(warning)
        if turn.declares_effects and turn.tools:
            _warn(
                f"prompt `{self.loop.prompt}` has no `history`, so no call is reviewed"
            )
        await self.announce(ctx, turn)

    def get_instructions(self) -> SystemPromptFunc[AgentDepsT]:
        return lambda: self._layout.text

    async def prepare_tools(
        self, ctx: RunContext[AgentDepsT], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        """The prompt governs the tools that the project declares, and no others."""
        own = {tool.name: tool for tool in tool_defs}
        offered = []
        for tool in self._layout.tools:
            if definition := own.pop(tool["name"], None):
                offered.append(_request.to_definition(tool, definition))
            else:
                _warn(
                    f"tool `{tool['name']}` is left out: the agent has none of that name"
                )
        is_declared = self.loop.run._open().declares_tool
        return offered + [tool for name, tool in own.items() if not is_declared(name)]

    async def before_node_run(
        self, ctx: RunContext[AgentDepsT], *, node: "AgentNode[AgentDepsT]"
    ) -> "AgentNode[AgentDepsT]":
        """Puts the user messages in the run's first request, ahead of the caller's own."""
        if isinstance(node, CallToolsNode):
            # A run that starts here resumes an earlier one, which has had them.
            self._has_prompted = True
        if not isinstance(node, ModelRequestNode) or self._has_prompted:
            return node
        self._has_prompted = True
        if not node.is_resuming_without_prompt:
            users = self._layout.users
            ours = [UserPromptPart(to_content(parts, Origins())) for parts in users]
            node.request.parts = ahead_of_user_prompt(node.request.parts, ours)
        return node

    async def prepare_model_request(
        self, ctx: RunContext[AgentDepsT], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        layout, parameters = self._layout, request_context.model_request_parameters
        own = _request.own_instructions(request_context, layout.text)
        # Under a lowered authority, pydantic-ai has taken our text out of the instructions.
        if len(own) < len(parameters.instruction_parts or []):
            is_exact = request_context.model.system in ("anthropic", "bedrock")
            parts = _request.with_system(own, layout.system, keeps_separators=is_exact)
            parameters = replace(parameters, instruction_parts=parts)
        marks = _request.cache_settings(
            _request.own_settings(request_context),
            layout.tools,
            layout.system,
            layout.end,
        )
        settings = {**marks, **(request_context.model_settings or {})}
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
        turn, used = self._layout.turn, request_context.model.model_name
        await self.loop.answered(turn, usage_of(response))
        priced = turn._assembly.call_attributes().get("gen_ai.request.model")
        if priced and priced not in used:
            _warn(
                f"the ledger prices this prompt as `{priced}`, but it went to `{used}`"
            )
        return response


def _warn(warning: str) -> None:
    warnings.warn(warning, RequestWarning, stacklevel=2)


def _split(messages: list[Any]) -> tuple[list[Json], list[list[Json]]]:
    """The parts of the leading system messages, and those of each user message."""
    system: list[Json] = []
    users: list[list[Json]] = []
    for index, message in enumerate(messages):
        role, kinds = message["role"], {part["type"] for part in message["content"]}
        if not kinds:
            continue
        if role == "system" and not users and kinds <= {"text"}:
            system += message["content"]
        elif role == "user" and kinds <= {"text", "rendered", "media"}:
            users.append(message["content"])
        else:
            raise TargetError(
                f"pydantic-ai cannot take `messages[{index}]`, of role `{role}`: give it "
                "system messages and then user messages, or give the prompt a `history`"
            )
    return system, users
