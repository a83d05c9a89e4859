"""Checks the fields of messages whose types allow more than the API does."""

import re
from collections.abc import Iterator

from .faults import Fault
from .request import Node, Request

# OpenAI's errors have stated two patterns for a speaker's name. This is the laxer.
SPEAKER = r"[^\s<|\\/>]+"


def check(request: Request) -> Iterator[Fault]:
    if request.api == "openai-chat":
        for message in request.messages:
            yield from check_chat(message)
    if request.has_claude_rules:
        for part in request.parts():
            yield from check_signature(part)


def check_chat(message: Node) -> Iterator[Fault]:
    if message["tool_calls"].value == []:
        yield message["tool_calls"].fault("empty-tool-calls", "the list is empty")
    if (name := message["name"]) and not re.fullmatch(SPEAKER, name.text):
        yield name.fault("message-name", f"{name.shown} does not match {SPEAKER}")


def check_signature(part: Node) -> Iterator[Fault]:
    is_thinking = part.kind == "thinking"
    thinking = part if is_thinking else part["reasoningContent"]["reasoningText"]
    if thinking and not thinking["signature"].text:
        yield thinking.fault("thinking-signature", "the signature is missing or empty")
