"""The middleware."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import ToolMessage
from langgraph.types import Command
from pydantic import Secret

from .._adapter import Adapter
from .._agent_loop import AgentLoop, Framework, needs_review
from .._turn import Turn
from . import _approvals
from ._model_call import ModelCall
from ._state import (
    CONVERSATION,
    REVIEWS,
    RUN,
    Invocation,
    PromptPlanState,
    pack,
    unpack,
)

_Request = ModelRequest[Any]
_Response = ModelResponse[Any]
_ToolResult = ToolMessage | Command[Any]


class PromptPlan(Adapter[_Request], AgentMiddleware[PromptPlanState, Any, Any]):
    """Assembles a prompt at each of an agent's model calls, and reviews its tool calls.

    List it last among the middleware, so that it sees the model and the messages that are sent.

    `prompt`, `data` and `now` may each be a function of the `ModelRequest`, plain or async. `state`
    is one that gives a dict, which is replaced in place; without one, the conversation's state is
    in the checkpoint. `on_turn(request, run, turn)` is called after each assembly.
    """

    _framework = Framework("LangChain", cannot=("durable",))
    state_schema = PromptPlanState

    def wrap_model_call(
        self, request: _Request, handler: Callable[[_Request], _Response]
    ) -> ExtendedModelResponse[Any]:
        loop = self._open_blocking(request, Invocation.of(request.state).loop)
        call = self._model_call(request, loop)
        turn, assembled = self._step_blocking(request, loop, call.step())
        response = handler(call.request(assembled))
        loop.answered_blocking(turn, call.usage(response))
        return self._with_state(response, loop, turn)

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[_Response]]
    ) -> ExtendedModelResponse[Any]:
        loop = await self._open(request, Invocation.of(request.state).loop)
        call = self._model_call(request, loop)
        turn, assembled = await self._step(request, loop, call.step())
        response = await handler(call.request(assembled))
        await loop.answered(turn, call.usage(response))
        return self._with_state(response, loop, turn)

    def after_model(
        self, state: PromptPlanState, runtime: object
    ) -> dict[str, Any] | None:
        """Asks about all of a step's calls in one interrupt, before any of them runs."""
        reviews = _approvals.decide_pending(state)
        return {REVIEWS: pack(reviews)} if reviews else None

    async def aafter_model(
        self, state: PromptPlanState, runtime: object
    ) -> dict[str, Any] | None:
        return self.after_model(state, runtime)

    def wrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], _ToolResult],
    ) -> _ToolResult:
        permitted = _approvals.permit(request)
        if isinstance(permitted, ToolMessage):
            return permitted
        return _approvals.noting_edit(handler(permitted), request, permitted)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]],
    ) -> _ToolResult:
        permitted = _approvals.permit(request)
        if isinstance(permitted, ToolMessage):
            return permitted
        return _approvals.noting_edit(await handler(permitted), request, permitted)

    def _model_call(self, request: _Request, loop: AgentLoop) -> ModelCall:
        if self._state is None:
            loop.state = unpack(request.state, CONVERSATION) or {}
        return ModelCall(request, loop.log)

    def _with_state(
        self, response: _Response, loop: AgentLoop, turn: Turn
    ) -> ExtendedModelResponse[Any]:
        calls, reviews = _approvals.pending_calls(response.result), None
        if turn.declares_effects or any(needs_review(turn, it["name"]) for it in calls):
            reviews = {call["id"]: _approvals.review(turn, call) for call in calls}
        update: dict[str, object] = {
            RUN: Secret(Invocation(loop, turn)),
            REVIEWS: pack(reviews),
        }
        if self._state is None:
            update[CONVERSATION] = pack(loop.state)
        return ExtendedModelResponse(response, Command(update=update))
