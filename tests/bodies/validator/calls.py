"""Checks the ids and names of tool calls, and that calls and results are paired."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from .faults import Fault
from .request import Node, Request

# OpenAI's limits are those that its errors state.
IDS = {
    "anthropic": r"[\w-]+",
    "openai-chat": r".{0,40}",
    "openai-responses": r".{0,64}",
    "gemini": r".*",
    "bedrock": r"[\w.:-]{1,64}",
}


@dataclass(frozen=True)
class Call:
    id: Node
    name: Node
    may_wait: bool = False


@dataclass
class Turn:
    calls: list[Call] = field(default_factory=list)
    # Each result's id.
    results: list[Node] = field(default_factory=list)


def check(request: Request) -> Iterator[Fault]:
    turns = list(turns_of(request))
    yield from check_spelling(request, [call for turn in turns for call in turn.calls])
    if request.api == "openai-responses":
        yield from check_pairs_anywhere(request, turns)
        return
    check_pair = check_counts if request.api == "gemini" else check_ids
    for asking, answering in pairwise([Turn(), *turns, Turn()]):
        yield from check_pair(asking.calls, answering.results)
    if request.api == "anthropic":
        yield from check_results_first(request)


def runs(request: Request) -> Iterator[list[Node]]:
    """Neighbouring messages of one role, which Anthropic reads as one turn."""
    for _, run in groupby(request.messages, lambda message: message["role"].text):
        yield list(run)


def turns_of(request: Request) -> Iterator[Turn]:
    if request.api == "anthropic":
        groups = list(runs(request))
    elif request.api == "openai-chat":
        groups = []
        for run in runs(request):
            groups += [run] if run[0]["role"].text == "tool" else [[it] for it in run]
    else:
        groups = [[message] for message in request.messages]
    for group in groups:
        turn = Turn()
        for message in group:
            read_message(request.api, message, turn)
        yield turn


def read_message(api: str, message: Node, turn: Turn) -> None:
    match api:
        case "anthropic":
            for part in message["content"]:
                if part.kind == "tool_use":
                    turn.calls.append(Call(part["id"], part["name"]))
                elif part.kind == "tool_result":
                    turn.results.append(part["tool_use_id"])
        case "openai-chat":
            for call in message["tool_calls"]:
                called = call["custom"] or call["function"]
                turn.calls.append(Call(call["id"], called["name"]))
            if message["role"].text == "tool":
                turn.results.append(message["tool_call_id"])
        case "openai-responses":
            if message.kind in ("function_call", "custom_tool_call"):
                may_wait = message["async"].value is True
                turn.calls.append(Call(message["call_id"], message["name"], may_wait))
            elif message.kind in ("function_call_output", "custom_tool_call_output"):
                turn.results.append(message["call_id"])
        case "gemini":
            for part in message["parts"]:
                if call := part["functionCall"]:
                    turn.calls.append(Call(call["id"], call["name"]))
                elif result := part["functionResponse"]:
                    turn.results.append(result["id"])
        case "bedrock":
            for part in message["content"]:
                # A server's tool is called and answered within the assistant's turn.
                if (call := part["toolUse"]) and call.kind != "server_tool_use":
                    turn.calls.append(Call(call["toolUseId"], call["name"]))
                elif part["toolResult"] and message["role"].text == "user":
                    turn.results.append(part["toolResult"]["toolUseId"])


def check_spelling(request: Request, calls: list[Call]) -> Iterator[Fault]:
    ids = IDS[request.api]
    names = ".+" if request.api in ("anthropic", "gemini") else r"[\w-]+"
    seen = set()
    for call in calls:
        if not re.fullmatch(ids, call.id.text, re.ASCII | re.DOTALL):
            yield call.id.fault("call-id", f"{call.id.shown} does not match {ids}")
        if call.id.text in seen and request.api in ("anthropic", "bedrock"):
            yield call.id.fault("call-id-twice", f"{call.id.shown} names two calls")
        seen.add(call.id.text)
        if not re.fullmatch(names, call.name.text, re.ASCII):
            yield call.name.fault(
                "call-name", f"{call.name.shown} does not match {names}"
            )


def check_ids(calls: list[Call], results: list[Node]) -> Iterator[Fault]:
    waiting = [call.id for call in calls]
    for result in results:
        if answered := [it for it in waiting if it.text == result.text]:
            waiting.remove(answered[0])
        else:
            yield result.fault(
                "result-without-call", "the turn before has no such call"
            )
    for call_id in waiting:
        yield call_id.fault("call-without-result", "the next turn does not answer this")


def check_counts(calls: list[Call], results: list[Node]) -> Iterator[Fault]:
    """Gemini's ids are optional, so it compares the counts."""
    for call in calls[len(results) :]:
        yield call.name.fault("call-without-result", "the next turn has fewer results")
    for result in results[len(calls) :]:
        yield result.fault("result-without-call", "the turn before has fewer calls")


def check_pairs_anywhere(request: Request, turns: list[Turn]) -> Iterator[Fault]:
    """Responses lets other items come between, and may hold the call itself."""
    is_continued = request.body["previous_response_id"] or request.body["conversation"]
    waiting: dict[str, Call] = {}
    for turn in turns:
        waiting |= {call.id.text: call for call in turn.calls}
        for result in turn.results:
            if result and not waiting.pop(result.text, None) and not is_continued:
                yield result.fault("result-without-call", "no call waits for this")
    for call in waiting.values():
        if not call.may_wait:
            yield call.id.fault("call-without-result", "no later item answers this")


def check_results_first(request: Request) -> Iterator[Fault]:
    for run in runs(request):
        parts = [part for it in run for part in list(it["content"]) or [it["content"]]]
        for before, part in pairwise(parts):
            if part.kind == "tool_result" and before.kind != "tool_result":
                yield part.fault("result-not-first", "results must start their turn")
