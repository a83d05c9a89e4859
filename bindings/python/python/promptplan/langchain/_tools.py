"""Converts an agent's tools to the library's, and the tools on offer back."""

from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from .._agent_loop import Json
from .._content_blocks import marker
from .._shapes import Api, Tool, ToolChoice

AgentTool = BaseTool | Json


class Tools:
    """The tools of one request."""

    def __init__(
        self, tools: list[AgentTool], api: Api | None, log: Callable[[str], None]
    ) -> None:
        self._api, self._log = api, log
        self._named: dict[str, tuple[AgentTool, Tool]] = {}
        # A provider's own tools may have no name, and so nothing that a project could declare.
        self._unnamed: list[AgentTool] = []
        for tool in tools:
            if described := _describe(tool, api):
                self._named[described["name"]] = (tool, described)
            else:
                self._unnamed.append(tool)

    @property
    def runnable(self) -> list[Tool]:
        return [described for _, described in self._named.values()]

    def offered(self, tools: list[Tool]) -> list[AgentTool]:
        written = [it for tool in tools for it in self._marked(tool)]
        return written + [tool for tool in self._unnamed if tool not in written]

    def choice(self, choice: ToolChoice) -> object:
        if isinstance(choice, dict):
            return choice["tool"]
        if choice == "none" and self._api == "bedrock":
            self._log("Bedrock has no `tool-choice` of `none`, so it is left out")
            return None
        if choice == "none" and self._api == "anthropic":
            return {"type": "none"}
        return "any" if choice == "required" else choice

    def _marked(self, tool: Tool) -> Iterator[AgentTool]:
        written = self._write(tool)
        if written is None:
            self._log(
                f"tool `{tool['name']}` is left out: LangChain cannot give it to this model"
            )
            return
        if self._api == "anthropic" and "cache" in tool:
            written = {**_for_anthropic(written), **marker("anthropic", tool["cache"])}
        yield written
        if self._api == "bedrock" and "cache" in tool:
            yield marker("bedrock", tool["cache"])

    def _write(self, tool: Tool) -> AgentTool | None:
        own, described = self._named.get(tool["name"], (None, None))
        if {key: value for key, value in tool.items() if key != "cache"} == described:
            return own
        fields = dict(tool.get("provider", {}).get(self._api, {})) if self._api else {}
        if tool.get("defer_loading"):
            fields["defer_loading"] = True
        if "description" not in tool and "schema" not in tool:
            return self._providers_own(tool, fields) or own
        if described and "provider" in described:
            # The provider has the definition, and the project only states the tool's effect.
            return own
        return self._function(tool, own, fields)

    def _providers_own(self, tool: Tool, fields: Json) -> Json | None:
        if "type" not in fields or self._api == "bedrock":
            return None
        is_named = self._api == "anthropic" and "toolset" not in fields["type"]
        return {"name": tool["name"], **fields} if is_named else fields

    def _function(self, tool: Tool, own: AgentTool | None, fields: Json) -> Json:
        name, description = tool["name"], tool.get("description", "")
        schema = tool.get("schema", {"type": "object", "properties": {}})
        if self._api == "anthropic":
            kept = _for_anthropic(own) if own else {"name": name}
            strict = {"strict": True} if tool.get("strict") else {}
            return {
                **kept,
                "description": description,
                "input_schema": schema,
                **strict,
                **fields,
            }
        function = {"name": name, "description": description, "parameters": schema}
        if self._api == "openai-responses" and isinstance(own, BaseTool):
            extras = own.extras or {}
            fields = {
                key: extras[key] for key in ("defer_loading", "async") if key in extras
            } | fields
        elif fields and self._api != "openai-responses":
            self._log(
                f"LangChain cannot give this model `defer` or `provider` of tool `{name}`"
            )
            fields = {}
        if not fields and "strict" not in tool:
            # LangChain makes a bare function strict where structured output needs that.
            return function
        return {**convert_to_openai_tool(function, strict=tool.get("strict")), **fields}


def _describe(tool: AgentTool, api: Api | None) -> Tool | None:
    native: Any = tool
    if isinstance(tool, BaseTool):
        extras = (tool.extras or {}) if api == "anthropic" else {}
        native = extras.get("provider_tool_definition") or convert_to_openai_tool(tool)
    is_function = (
        native.get("type") in (None, "function", "object") or "input_schema" in native
    )
    if not is_function:
        name = native.get("name")
        return (
            {"name": name, "provider": {api or "anthropic": native}} if name else None
        )
    if not native.keys() & {"function", "name", "title", "toolSpec"}:
        return None
    function = native.get("function") or convert_to_openai_tool(native).get(
        "function", native
    )
    described: Tool = {
        "name": function["name"],
        "description": function.get("description", ""),
    }
    if "parameters" in function:
        described["schema"] = function["parameters"]
    return described


def _for_anthropic(tool: AgentTool) -> Json:
    from langchain_anthropic import convert_to_anthropic_tool

    is_written = isinstance(tool, dict) and tool.get("type") not in (
        None,
        "function",
        "object",
    )
    return dict(tool if is_written else convert_to_anthropic_tool(tool))
