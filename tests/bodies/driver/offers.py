"""Offers tools through `tools from=`, and checks that each arrives with its meaning."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from validator import APIS, Fault, Request
from validator.tools import Tool, all_tools

from . import meaning
from .cases import Case, inline_case


@dataclass(frozen=True)
class Offer:
    name: str
    description: str | None
    schema: dict[str, Any]
    # Arguments that the schema accepts.
    examples: Sequence[dict[str, Any]]
    # The APIs for which the tool may be left out.
    unusable: Sequence[str] = ()


def offer(
    name: str,
    schema: dict[str, Any],
    *examples: dict[str, Any],
    unusable: Sequence[str] = (),
) -> Offer:
    return Offer(name, f"Runs ({name}).", schema, examples, unusable)


# Goes beside a single tool, to show that the rest are sent if that one is left out.
BYSTANDER = offer(
    "ping",
    {
        "type": "object",
        "properties": {"host": {"type": "string"}},
        "required": ["host"],
    },
    {"host": "a"},
)


def cases_for(name: str, offers: Sequence[Offer]) -> Iterator[Case]:
    for it in offers:
        assert it.examples or set(it.unusable) == set(APIS), f"{it.name} has no example"
        for example in it.examples:
            assert meaning.accepts(it.schema, example), f"{it.name} rejects {example}"
    optional = "" if all(it.description is not None for it in offers) else "?"
    kdl = f"""
type Offered {{ name string; description string{optional}; schema json }}
input offered list<Offered> trust=operator
prompt p model=m {{ tools from="offered"; user text="Go." }}
"""
    tools = [
        {"name": it.name, "description": it.description, "schema": it.schema}
        for it in offers
    ]
    for api in APIS:
        yield inline_case(name, api, kdl, {"offered": tools}, partial(check, offers))


def check(offers: Sequence[Offer], request: Request, errors: str) -> Iterator[Fault]:
    sent = all_tools(request)
    matches = match(offers, sent)
    for it in offers:
        if it.name in matches:
            yield from check_meaning(it, matches[it.name])
        elif request.api not in it.unusable:
            yield Fault("$", "tool-left-out", f"{it.name} is usable, but is not sent")
        elif it.name not in errors:
            yield Fault("$", "tool-left-out-silently", f"no warning names {it.name}")
    for tool in sent:
        if tool not in matches.values():
            yield tool.name.fault("tool-not-offered", "it matches no offered tool")


def match(offers: Sequence[Offer], sent: list[Tool]) -> dict[str, Tool]:
    """A tool may be renamed, or its description added to, so the surest tests go first."""

    def described(tool: Tool) -> str:
        return tool.definition["description"].text

    tests: list[Callable[[Offer, Tool], bool]] = [
        lambda it, tool: (it.name, it.description) == (tool.name.text, described(tool)),
        lambda it, tool: it.description == described(tool),
        lambda it, tool: it.name == tool.name.text,
        lambda it, tool: bool(it.description and it.description in described(tool)),
    ]
    matches: dict[str, Tool] = {}
    for test in tests:
        for it in offers:
            for tool in sent:
                if (
                    it.name not in matches
                    and test(it, tool)
                    and tool not in matches.values()
                ):
                    matches[it.name] = tool
    return matches


def check_meaning(original: Offer, tool: Tool) -> Iterator[Fault]:
    if not tool.schema:
        if any(original.examples):
            yield tool.schema.fault("meaning", f"{original.name} has lost its schema")
        return
    for example in original.examples:
        if cause := meaning.loss(
            original.schema, tool.schema.value, example, tool.is_strict
        ):
            shown = json.dumps(example)[:60]
            yield tool.schema.fault(
                "meaning", f"{original.name} now rejects {shown}: {cause[:80]}"
            )
