"""Ways through a JSON Schema, which tell keywords from property names and values."""

from collections.abc import Iterator
from urllib.parse import unquote

from .request import Node

DEFINITIONS = ("$defs", "definitions")
MAPS = ("properties", "patternProperties", "dependentSchemas")
LISTS = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
SINGLES = (
    "items",
    "additionalProperties",
    "unevaluatedProperties",
    "unevaluatedItems",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
)


def definitions(schema: Node) -> list[Node]:
    return [it for key in DEFINITIONS for it in schema[key].fields.values()]


def walk(schema: Node, *, with_definitions: bool = True) -> Iterator[Node]:
    """The schema and those inside it, apart from booleans. No `$ref` is followed."""
    if not isinstance(schema.value, dict):
        return
    yield schema
    children = [
        it for key in MAPS if key in schema for it in schema[key].fields.values()
    ]
    children += [it for key in LISTS if key in schema for it in schema[key]]
    children += [schema[key] for key in SINGLES if key in schema]
    for child in children + (definitions(schema) if with_definitions else []):
        yield from walk(child, with_definitions=with_definitions)


def nested_objects(schema: Node, depth: int = 1) -> Iterator[tuple[Node, int]]:
    """Objects and their depths, as providers count them: without following `$ref`."""
    if not schema:
        return
    if "properties" in schema:
        yield schema, depth
        depth += 1
    for child in (
        *schema["properties"].fields.values(),
        schema["items"],
        *schema["anyOf"],
    ):
        yield from nested_objects(child, depth)


def has_type(schema: Node, name: str) -> bool:
    return schema.kind == name or any(it.text == name for it in schema["type"])


def is_open_object(schema: Node) -> bool:
    is_object = has_type(schema, "object") or "properties" in schema
    return is_object and schema["additionalProperties"].value is not False


def optional_names(schema: Node) -> list[str]:
    required = {name.text for name in schema["required"]}
    return [name for name in schema["properties"].fields if name not in required]


def resolve(root: Node, reference: str) -> Node | None:
    """What a `$ref` points to. A provider fetches nothing, so it must be in `root`."""
    if reference != "#" and not reference.startswith("#/"):
        anchored = (it for it in walk(root) if it["$anchor"])
        return next(
            (it for it in anchored if f"#{it['$anchor'].text}" == reference), None
        )
    node = root
    for step in unquote(reference).split("/")[1:]:
        items = {str(index): item for index, item in enumerate(node)}
        key = step.replace("~1", "/").replace("~0", "~")
        node = items.get(key) or node[key]
    return node if isinstance(node.value, dict | bool) else None
