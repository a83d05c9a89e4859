"""Checks the schemas of tools and of typed output."""

import json
import re
from collections.abc import Iterator
from functools import cache

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from . import strict_claude, strict_openai
from .faults import Fault
from .request import Node, Request
from .subschemas import has_type, resolve, walk
from .tools import all_tools

CLAUDE_PROPERTY = r"[a-zA-Z0-9_.-]{1,64}"
# Formats are not asserted, since Python's regular expressions are not JavaScript's.
META_SCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)


def check(request: Request) -> Iterator[Fault]:
    tools = [tool for tool in all_tools(request) if tool.schema]
    for tool in tools:
        yield from check_well_formed(tool.schema)
        yield from check_root(request, tool.schema)
        if request.is_openai:
            yield from check_openai(tool.schema)
        if request.has_claude_rules:
            yield from check_property_names(tool.schema)

    strict = [tool.schema for tool in tools if tool.is_strict]
    if request.has_claude_rules:
        yield from strict_claude.check_tool_count(request, strict)
    output, is_strict = output_schema(request)
    if output:
        yield from check_well_formed(output)
    if output and is_strict:
        strict.append(output)
        if request.is_openai:
            yield from check_root(request, output)
            yield from check_openai(output)

    if request.is_openai:
        for schema in strict:
            yield from strict_openai.check(schema)
    if request.has_claude_rules:
        yield from strict_claude.check(request, strict)


def output_schema(request: Request) -> tuple[Node, bool]:
    """The schema of the answer, and whether strict rules apply to it."""
    body = request.body
    match request.api:
        case "anthropic":
            return body["output_config"]["format"]["schema"], True
        case "gemini":
            return body["generationConfig"]["responseJsonSchema"], False
        case "bedrock":
            text = body["outputConfig"]["textFormat"]["structure"]["jsonSchema"][
                "schema"
            ]
            try:
                return Node(json.loads(text.text), text.path), True
            except ValueError:
                return text, True
    is_chat = request.api == "openai-chat"
    holder = (
        body["response_format"]["json_schema"] if is_chat else body["text"]["format"]
    )
    return holder["schema"], holder["strict"].value is True


@cache
def meta_errors(schema_json: str) -> list[tuple[str, str]]:
    """Cached, as the check is slow and the same schema goes to several APIs."""
    errors = (
        best_match([it]) for it in META_SCHEMA.iter_errors(json.loads(schema_json))
    )
    return sorted({(it.json_path[1:], str(it.validator)) for it in errors})


def check_well_formed(schema: Node) -> Iterator[Fault]:
    for path, keyword in meta_errors(json.dumps(schema.value)):
        cause = f"not JSON Schema 2020-12: it fails the meta-schema's `{keyword}`"
        yield Fault(schema.path + path, "schema-invalid", cause)
    for node in walk(schema):
        if (reference := node["$ref"]) and resolve(schema, reference.text) is None:
            yield reference.fault("schema-ref", f"{reference.shown} leads nowhere")


def check_root(request: Request, schema: Node) -> Iterator[Fault]:
    if schema.kind != "object":
        yield schema.fault("root-type", 'the root must have the type "object"')
    banned = ["anyOf", "oneOf", "allOf"] + (
        ["enum", "not"] if request.is_openai else []
    )
    for keyword in banned:
        if keyword in schema:
            yield schema[keyword].fault("root-keyword", "not allowed at the root")


def check_openai(schema: Node) -> Iterator[Fault]:
    if "properties" not in schema:
        yield schema.fault("root-properties", "the root must have `properties`")
    for node in walk(schema):
        if has_type(node, "array") and "items" not in node:
            yield node.fault("array-items", "an array must have `items`")


def check_property_names(schema: Node) -> Iterator[Fault]:
    """Anthropic's error names only the root's properties."""
    for name, node in schema["properties"].fields.items():
        if not re.fullmatch(CLAUDE_PROPERTY, name):
            yield node.fault("property-name", f"the name must match {CLAUDE_PROPERTY}")
