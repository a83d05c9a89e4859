"""Converts an agent's tools and handoffs to the library's tools, and those on offer back."""

import copy
from collections import Counter
from typing import Any

from agents import CustomTool, FunctionTool, Handoff, UserError
from agents import Tool as AgentTool
from agents.strict_schema import ensure_strict_json_schema

from .._shapes import Tool

AnyHandoff = Handoff[Any, Any]


class Tools:
    """The tools and handoffs of one request."""

    def __init__(self, tools: list[AgentTool], handoffs: list[AnyHandoff]) -> None:
        every: list[AgentTool | AnyHandoff] = [*tools, *handoffs]
        counts = Counter(map(name_of, every))
        self._named = {name_of(it): it for it in every if counts[name_of(it)] == 1}
        # All hosted MCP servers have one name, so a project cannot tell them apart.
        self._unnamed = [it for it in tools if counts[name_of(it)] > 1]

    @property
    def runnable(self) -> list[Tool]:
        return [_describe(tool) for tool in self._named.values()]

    def offered(self, tools: list[Tool]) -> tuple[list[AgentTool], list[AnyHandoff]]:
        # A provider's tool that only the project has was warned of at set-up.
        written = [
            _write(it, self._named[it["name"]])
            for it in tools
            if it["name"] in self._named
        ]
        return (
            [it for it in written if not isinstance(it, Handoff)] + self._unnamed,
            [it for it in written if isinstance(it, Handoff)],
        )


def name_of(tool: AgentTool | AnyHandoff) -> str:
    if isinstance(tool, Handoff):
        return tool.tool_name
    return tool.qualified_name if isinstance(tool, FunctionTool) else tool.name


def _fields(tool: AgentTool | AnyHandoff) -> tuple[str, str]:
    """The attributes that hold a function's description and schema."""
    if isinstance(tool, Handoff):
        return "tool_description", "input_json_schema"
    return "description", "params_json_schema"


def _describe(tool: AgentTool | AnyHandoff) -> Tool:
    name = name_of(tool)
    if isinstance(tool, FunctionTool | Handoff):
        description, schema = (getattr(tool, field) for field in _fields(tool))
        return {"name": name, "description": description, "schema": schema}
    if isinstance(tool, CustomTool):
        return {"name": name, "description": tool.description}
    return {"name": name, "provider": {"openai-responses": {"type": name}}}


def _write(tool: Tool, own: AgentTool | AnyHandoff) -> AgentTool | AnyHandoff:
    if not isinstance(own, FunctionTool | Handoff | CustomTool):
        return own
    written = copy.copy(own)
    description, schema = _fields(own)
    setattr(written, description, tool.get("description", getattr(own, description)))
    if isinstance(written, CustomTool):
        written.tool_config = {
            **written.tool_config,
            "description": written.description,
        }
    elif "schema" in tool and (
        tool["schema"] != getattr(own, schema) or "strict" in tool
    ):
        is_strict = tool.get(
            "strict", written.strict_json_schema and _requires_all(tool["schema"])
        )
        strict = _strict(tool["schema"]) if is_strict else None
        written.strict_json_schema = strict is not None
        setattr(written, schema, strict or tool["schema"])
    return written


def _strict(schema: dict[str, Any]) -> dict[str, Any] | None:
    try:
        return ensure_strict_json_schema(copy.deepcopy(schema))
    except UserError:
        # The schema has an open object, which strict mode cannot express.
        return None


def _requires_all(schema: object) -> bool:
    """Whether strict mode, which has no optional properties, leaves the schema's meaning alone."""
    if isinstance(schema, list):
        return all(map(_requires_all, schema))
    if not isinstance(schema, dict):
        return True
    is_object = schema.get("type") == "object"
    if is_object and not set(schema.get("properties", ())) <= set(
        schema.get("required", ())
    ):
        return False
    return all(map(_requires_all, schema.values()))
