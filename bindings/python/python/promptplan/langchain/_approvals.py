"""Turns the reviews of a model's calls into LangChain's interrupts and results.

Reviews are checkpointed, so they hold in whichever process resumes the run.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, TypeVar

from langchain.agents.middleware import ToolCallRequest
from langchain.agents.middleware.human_in_the_loop import HITLRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langgraph.types import interrupt

from .._agent_loop import needs_review
from .._turn import Turn
from ._answers import blocks_of
from ._state import REVIEWS, Invocation, unpack

_UNREVIEWED = "No review of this call is on record."

ResultT = TypeVar("ResultT")


class CallReview(TypedDict):
    call: str
    """The name and arguments that were judged."""
    verdict: Literal["allow", "ask", "deny", "edit", "respond"]
    reason: str
    edited: dict[str, Any] | None
    """The call that a person wants in its place."""


def pending_calls(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    """The calls in the model's last message that have no result yet."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return [call for call in message.tool_calls if call["id"] not in answered]
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
    return []


def review(turn: Turn | None, call: ToolCall) -> CallReview:
    """Without the turn that led to the call, a person must decide."""
    unreviewed = CallReview(
        call=_identity(call), verdict="ask", reason=_UNREVIEWED, edited=None
    )
    if turn is None:
        return unreviewed
    if not needs_review(turn, call["name"]):
        return {**unreviewed, "verdict": "allow"}
    judged = turn.review(call["name"], call["args"])
    return {**unreviewed, "verdict": judged.verdict, "reason": judged.reason}


def decide_pending(state: Mapping[str, Any]) -> dict[str, Any] | None:
    """Asks about the pending calls that need it, and gives the reviews if that has changed them."""
    if (reviews := unpack(state, REVIEWS)) is None:
        return None
    # Only what is on record, since a resumed run has no turn and must ask the same questions.
    calls = [
        call
        for call in pending_calls(state["messages"])
        if (known := _recorded(reviews, call)) and known["verdict"] == "ask"
    ]
    if not calls:
        return None
    ids = [str(call["id"]) for call in calls]
    decided = _ask(calls, [reviews[it] for it in ids])
    return reviews | dict(zip(ids, decided, strict=True))


def permit(request: ToolCallRequest) -> ToolCallRequest | ToolMessage:
    """The call to run, or the result of one that is not to run."""
    if (reviews := unpack(request.state, REVIEWS)) is None:
        return request
    call = request.tool_call
    # Other middleware may have added the call, changed it, or jumped past the interrupt.
    judged = _recorded(reviews, call) or review(Invocation.of(request.state).turn, call)
    if judged["verdict"] == "ask":
        [judged] = _ask([call], [judged])
    if judged["verdict"] == "allow":
        return request
    if edited := judged["edited"]:
        tools = (it for it in request.runtime.tools if it.name == edited["name"])
        call = {**call, "name": edited["name"], "args": edited["args"]}
        return replace(request, tool_call=call, tool=next(tools, None))
    status = "success" if judged["verdict"] == "respond" else "error"
    return ToolMessage(
        judged["reason"], tool_call_id=call["id"], name=call["name"], status=status
    )


def noting_edit(
    result: ResultT, asked: ToolCallRequest, ran: ToolCallRequest
) -> ResultT:
    """Tells the model of a person's edit, since the history keeps the call as the model made it."""
    if ran is asked or not isinstance(result, ToolMessage):
        return result
    name, arguments = ran.tool_call["name"], json.dumps(ran.tool_call["args"])
    note = f"The user edited this call, and `{name}` ran with {arguments}.\n"
    return result.model_copy(
        update={"content": blocks_of(note) + blocks_of(result.content)}
    )


def _recorded(reviews: dict[str, Any], call: ToolCall) -> CallReview | None:
    known: CallReview | None = reviews.get(str(call["id"]))
    return known if known and known["call"] == _identity(call) else None


def _ask(calls: list[ToolCall], reviews: list[CallReview]) -> list[CallReview]:
    """Interrupts the graph as `HumanInTheLoopMiddleware` does, and gives the reviews as decided."""
    request = HITLRequest(
        action_requests=[
            {"name": call["name"], "args": call["args"], "description": it["reason"]}
            for call, it in zip(calls, reviews, strict=True)
        ],
        review_configs=[
            {
                "action_name": call["name"],
                "allowed_decisions": ["approve", "edit", "reject", "respond"],
            }
            for call in calls
        ],
    )
    answer = interrupt(request)
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    if not isinstance(decisions, list) or len(decisions) != len(calls):
        raise ValueError(
            f"resume with `decisions`, a list of {len(calls)}: one for each action request"
        )
    return [_decided(*pair) for pair in zip(reviews, decisions, strict=True)]


def _decided(asked: CallReview, decision: object) -> CallReview:
    match decision:
        case {"type": "approve"}:
            return {**asked, "verdict": "allow"}
        case {"type": "edit", "edited_action": {"name": str(name), "args": dict(args)}}:
            return {**asked, "verdict": "edit", "edited": {"name": name, "args": args}}
        case {"type": "respond", "message": str(message)}:
            return {**asked, "verdict": "respond", "reason": message}
        case {"type": "reject", **rest}:
            reason = f"The user rejected this call, so it was not run. {rest.get('message') or ''}"
            return {**asked, "verdict": "deny", "reason": reason.strip()}
    raise ValueError(
        f"a decision is `approve`, `edit`, `reject` or `respond`, not {decision!r}"
    )


def _identity(call: ToolCall) -> str:
    return json.dumps([call["name"], call["args"]], sort_keys=True, default=repr)
