"""Turns the reviews of a model's calls into the SDK's approvals.

Each step has its own copies of the tools. A copy needs approval until the step's calls have been
reviewed, so a run that is resumed elsewhere runs only what a person has approved.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from agents import (
    Agent,
    ComputerTool,
    FunctionTool,
    LocalShellTool,
    RunContextWrapper,
    Tool,
    ToolApprovalItem,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from openai.types.responses import ResponseFunctionToolCall

from .._agent_loop import call_option, needs_review
from .._errors import SetupError
from .._review import Verdict
from .._turn import Turn
from ._items import call_name
from ._tools import name_of

_REASON = "promptplan_reason"
_UNASKABLE = ((ComputerTool, "computer_call"), (LocalShellTool, "local_shell_call"))


def approval_reason(interruption: ToolApprovalItem) -> str | None:
    """Why the project wants a person to approve this call, or none if only the agent's settings do."""
    call = interruption.raw_item
    data = (
        call.get("provider_data")
        if isinstance(call, dict)
        else getattr(call, "provider_data", None)
    )
    return data.get(_REASON) if isinstance(data, dict) else None


class Approvals:
    """The tools of one step."""

    def __init__(
        self, tools: list[Tool], agent: Agent[Any], context: RunContextWrapper[Any]
    ) -> None:
        self._agent, self._context = agent, context
        self.tools = [
            copy.copy(tool) if _takes_approval(tool) else tool for tool in tools
        ]
        # Each copy, with the tool whose own settings still hold.
        self._copies: list[tuple[Any, Any]] = [
            pair
            for pair in zip(self.tools, tools, strict=True)
            if pair[0] is not pair[1]
        ]
        for tool, own in self._copies:
            tool.needs_approval = _unless_started(own) if _is_agent(own) else True

    def review(self, turn: Turn, output: Sequence[object]) -> None:
        """Sets each tool for the calls in the model's answer."""
        for tool, own in self._copies:
            tool.needs_approval = own.needs_approval
        calls = [item for item in output if isinstance(item, ResponseFunctionToolCall)]
        for tool, own in self._copies:
            name = name_of(tool)
            if not needs_review(turn, name):
                continue
            if isinstance(tool, FunctionTool):
                its_calls = [it for it in calls if call_name(it.model_dump()) == name]
                verdicts = {it.call_id: self._judge(turn, tool, it) for it in its_calls}
                # Given a function, the SDK asks about any call whose arguments validation changes.
                if set(verdicts.values()) != {"allow"}:
                    tool.needs_approval = _by_verdict(verdicts, own)
            elif turn.review(name, {}).verdict != "allow":
                # The input of these tools is not JSON, so only their effect can be judged.
                tool.needs_approval = True
        self._stop_unaskable(turn, output)

    def _stop_unaskable(self, turn: Turn, output: Sequence[object]) -> None:
        """The SDK has no approval for two kinds of tool, so their calls can only end the run."""
        kinds = {getattr(item, "type", None) for item in output}
        for tool in self.tools:
            is_called = any(
                isinstance(tool, of) and kind in kinds for of, kind in _UNASKABLE
            )
            if (
                is_called
                and needs_review(turn, tool.name)
                and (review := turn.review(tool.name, {})).verdict != "allow"
            ):
                raise SetupError(
                    f"a call of `{tool.name}` is not run, as the SDK cannot ask for its approval: {review.reason}"
                )

    def _judge(
        self, turn: Turn, tool: FunctionTool, call: ResponseFunctionToolCall
    ) -> Verdict:
        review = turn.review(name_of(tool), call.arguments or None)
        if review.verdict == "ask":
            # The SDK keeps `provider_data` in a `RunState`, and never sends it.
            data = getattr(call, "provider_data", None) or {}
            call.provider_data = {**data, _REASON: review.reason}  # type: ignore[attr-defined]
        elif review.verdict == "deny" and tool._mcp_tool_binding:
            # The SDK takes no decision on an MCP call before it has asked for one.
            guardrails = tool.tool_input_guardrails or []
            tool.tool_input_guardrails = [_rejecting(call, review.reason), *guardrails]
        elif review.verdict == "deny":
            item = ToolApprovalItem(self._agent, call)
            if call.namespace == call.name:
                item.tool_lookup_key = ("deferred_top_level", call.name)
            self._context.reject_tool(item, rejection_message=review.reason)
        return review.verdict


def _takes_approval(tool: Tool) -> bool:
    # A shell without an executor runs at the provider.
    return (
        hasattr(tool, "needs_approval") and getattr(tool, "executor", True) is not None
    )


def _is_agent(tool: Tool) -> bool:
    return bool(getattr(tool, "_is_agent_tool", False))


def _unless_started(own: FunctionTool) -> Callable[..., Any]:
    """An agent that runs as a tool was let through already, if it is resumed for an approval of its own."""

    async def needs_approval(
        context: RunContextWrapper[Any], arguments: object, call_id: str
    ) -> bool:
        record = context._tool_invocations.get(call_id)
        return not (record and record.executed) or await _own_answer(
            own, context, arguments, call_id
        )

    return needs_approval


def _by_verdict(verdicts: dict[str, Verdict], own: FunctionTool) -> Callable[..., Any]:
    async def needs_approval(
        context: RunContextWrapper[Any], arguments: object, call_id: str
    ) -> bool:
        if (verdict := verdicts.get(call_id, "ask")) == "allow":
            return await _own_answer(own, context, arguments, call_id)
        return verdict == "ask"

    return needs_approval


def _rejecting(call: ResponseFunctionToolCall, reason: str) -> ToolInputGuardrail[Any]:
    def promptplan_review(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        if data.context.tool_call_id == call.call_id:
            return ToolGuardrailFunctionOutput.reject_content(reason)
        return ToolGuardrailFunctionOutput.allow()

    return ToolInputGuardrail(promptplan_review)


async def _own_answer(own: FunctionTool, *arguments: Any) -> bool:
    return bool(await call_option(own.needs_approval, *arguments))
