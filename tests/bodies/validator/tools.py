"""Finds a request's tools, and checks their names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .faults import Fault
from .request import Node, Request

NAMES = {
    "anthropic": r"[\w-]{1,128}",
    "openai-chat": r"[\w-]{1,64}",
    "openai-responses": r"[\w-]{1,64}",
    "gemini": r"[A-Za-z_][\w.:-]{0,127}",
    "bedrock": r"[\w-]{1,64}",
}


@dataclass(frozen=True)
class Tool:
    definition: Node
    schema: Node

    @property
    def name(self) -> Node:
        return self.definition["name"]

    @property
    def is_strict(self) -> bool:
        return self.definition["strict"].value is True


def tool_lists(request: Request) -> Iterator[list[Tool]]:
    """Tools that share a scope for names. A later list may redefine an earlier name."""
    entries = request.body["tools"]
    match request.api:
        case "anthropic":
            yield [Tool(it, it["input_schema"]) for it in entries]
            for part in request.parts():
                added = part["tool"]["definition"]
                if part.kind == "tool_addition" and added:
                    yield [Tool(added, added["input_schema"])]
        case "openai-chat":
            functions = [it["function"] or it["custom"] for it in entries]
            yield [Tool(it, it["parameters"]) for it in functions]
        case "openai-responses":
            yield from responses_lists(entries)
            for item in request.messages:
                if item.kind in ("additional_tools", "tool_search_output"):
                    yield from responses_lists(item["tools"])
        case "gemini":
            functions = [
                it for entry in entries for it in entry["functionDeclarations"]
            ]
            yield [Tool(it, it["parametersJsonSchema"]) for it in functions]
        case "bedrock":
            specs = [it["toolSpec"] for it in request.body["toolConfig"]["tools"]]
            yield [Tool(it, it["inputSchema"]["json"]) for it in specs if it]


def responses_lists(entries: Node) -> Iterator[list[Tool]]:
    functions = [it for it in entries if it.kind in ("function", "custom")]
    yield [Tool(it, it["parameters"]) for it in functions]
    for entry in entries:
        if entry.kind == "namespace":
            yield from responses_lists(entry["tools"])


def all_tools(request: Request) -> list[Tool]:
    return [tool for tools in tool_lists(request) for tool in tools]


def check(request: Request) -> Iterator[Fault]:
    pattern = NAMES[request.api]
    for tools in tool_lists(request):
        seen = set()
        # Some of Anthropic's own tools have neither a name nor a schema.
        for name in (tool.name for tool in tools if tool.name or tool.schema):
            if not re.fullmatch(pattern, name.text, re.ASCII):
                yield name.fault("tool-name", f"{name.shown} does not match {pattern}")
            if name.text in seen:
                yield name.fault("tool-name-twice", f"{name.shown} names two tools")
            seen.add(name.text)
