"""OpenAI's rules for a strict schema, after pydantic-ai's `profiles/openai.py`."""

import re
from collections.abc import Iterator

from .faults import Fault
from .request import Node
from .subschemas import (
    definitions,
    has_type,
    is_open_object,
    nested_objects,
    optional_names,
    walk,
)

MAX_DEPTH = 10
MAX_PROPERTIES = 5000
MAX_ENUM_VALUES = 1000
BANNED_KEYWORDS = {
    "contains",
    "default",
    "maxContains",
    "maxProperties",
    "minContains",
    "minProperties",
    "oneOf",
    "patternProperties",
    "prefixItems",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
    "uniqueItems",
    # OpenAI's guide to structured outputs adds these.
    "allOf",
    "dependentRequired",
    "dependentSchemas",
    "else",
    "if",
    "not",
    "then",
}
FORMATS = {
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "time",
    "uuid",
}
TYPING_KEYWORDS = ("type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const")


def check(schema: Node) -> Iterator[Fault]:
    for node in walk(schema):
        yield from check_structure(node)
        yield from check_keywords(node)
    yield from check_size(schema)


def check_structure(node: Node) -> Iterator[Fault]:
    if is_open_object(node):
        yield node.fault("strict-open", "`additionalProperties` must be false")
    for name in optional_names(node):
        yield node["properties"][name].fault("strict-optional", "it must be required")
    if has_type(node, "array") and not any(
        it in node["items"] for it in TYPING_KEYWORDS
    ):
        yield node.fault("strict-items", "the items must have a type")
    if reference := node["$ref"]:
        if not re.fullmatch(r"#(/(\$defs|definitions)/[^/]+)?", reference.text):
            cause = f"{reference.shown} is neither the root nor a top-level definition"
            yield reference.fault("strict-ref", cause)
        if len(node.value) > 1:
            yield reference.fault(
                "strict-ref", "it cannot have other keywords beside it"
            )


def check_keywords(node: Node) -> Iterator[Fault]:
    for keyword in sorted(BANNED_KEYWORDS & node.value.keys()):
        yield node[keyword].fault("strict-keyword", "not allowed in a strict schema")
    if (name := node["format"]) and name.text not in FORMATS:
        yield name.fault("strict-keyword", f"{name.shown} is not a strict format")
    unescaped = re.sub(r"\\.", "_", node["pattern"].text)
    if re.search(r"\(\?<?[=!]", unescaped):
        yield node["pattern"].fault("strict-look-around", "it looks ahead or behind")


def check_size(schema: Node) -> Iterator[Fault]:
    # The API measures the root and each definition on its own.
    for part in (schema, *definitions(schema)):
        objects = list(nested_objects(part))
        depth = max((depth for _, depth in objects), default=0)
        if depth > MAX_DEPTH:
            yield part.fault("strict-depth", f"{depth} levels are over {MAX_DEPTH}")
        count = sum(len(node["properties"].fields) for node, _ in objects)
        if count > MAX_PROPERTIES:
            yield part.fault(
                "strict-properties", f"{count} properties are over {MAX_PROPERTIES}"
            )
    count = sum(len(list(node["enum"])) for node in walk(schema))
    if count > MAX_ENUM_VALUES:
        yield schema.fault(
            "strict-enum", f"{count} enum values are over {MAX_ENUM_VALUES}"
        )
