"""Checks the number, the order and the places of cache marks."""

from collections.abc import Iterator

from .faults import Fault
from .request import Node, Request
from .tools import all_tools

MAX_MARKS = 4


def check(request: Request) -> Iterator[Fault]:
    marks = claude_marks(request)
    for mark in marks[MAX_MARKS:]:
        yield mark.fault("cache-count", f"{len(marks)} marks are over {MAX_MARKS}")
    follows_short = False
    for mark in marks:
        if mark["ttl"].text != "1h":
            follows_short = True
        elif follows_short:
            yield mark.fault("cache-order", "a mark of 1h follows one of 5m")
    for tool in all_tools(request):
        mark = tool.definition["cache_control"]
        if mark and tool.definition["defer_loading"].value is True:
            yield mark.fault("cache-deferred", "a deferred tool cannot have a mark")
    if request.api == "openai-chat":
        for part in request.parts():
            if (ttl := part["prompt_cache_breakpoint"]["ttl"]).text == "12h":
                yield ttl.fault("cache-ttl", "only Responses takes 12h")


def claude_marks(request: Request) -> list[Node]:
    """Marks in the order of the prefix. OpenAI's are not limited: it writes the last."""
    body = request.body
    holders = [*body["tools"], *body["toolConfig"]["tools"], *body["system"]]
    for part in request.parts():
        holders += [part["tool"]["definition"], part]
    # The body's own mark lands on the last block.
    holders.append(body)
    key = "cachePoint" if request.api == "bedrock" else "cache_control"
    return [holder[key] for holder in holders if holder[key]]
