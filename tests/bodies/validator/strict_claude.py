"""Claude's rules for strict tools and typed output.

The limits follow pydantic-ai's `models/_anthropic_schema_limits.py`, and the keywords
are those that Anthropic's `transform_schema` removes.
"""

from collections.abc import Iterator

from .faults import Fault
from .request import Node, Request
from .subschemas import is_open_object, nested_objects, optional_names, resolve, walk

MAX_UNIONS = 16
MAX_OPTIONALS = 24
MAX_TOOLS = 20
RAISED_MAX_TOOLS = 256
RAISED_MODELS = ("claude-opus-5-6", "claude-sonnet-5-6")
BANNED_KEYWORDS = {
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxItems",
    "maxLength",
    "maximum",
    "minLength",
    "minimum",
    "multipleOf",
    "oneOf",
}


def has_raised_limits(request: Request) -> bool:
    return request.api == "anthropic" and request.model.startswith(RAISED_MODELS)


def check_tool_count(request: Request, schemas: list[Node]) -> Iterator[Fault]:
    limit = RAISED_MAX_TOOLS if has_raised_limits(request) else MAX_TOOLS
    if len(schemas) > limit:
        yield schemas[limit].fault(
            "claude-tools", f"{len(schemas)} strict tools are over {limit}"
        )


def check(request: Request, schemas: list[Node]) -> Iterator[Fault]:
    for schema in schemas:
        # Raised limits do not allow recursion.
        if is_recursive(schema, schema, [], set()):
            yield schema.fault(
                "claude-recursion", "a strict schema cannot be recursive"
            )
        for node in walk(schema):
            yield from check_keywords(node)
    if not has_raised_limits(request):
        yield from check_counts(schemas)


def check_keywords(node: Node) -> Iterator[Fault]:
    if is_open_object(node):
        yield node.fault("claude-open", "`additionalProperties` must be false")
    for keyword in sorted(BANNED_KEYWORDS & node.value.keys()):
        yield node[keyword].fault("claude-keyword", "not allowed in a strict schema")
    if node["minItems"].value not in (None, 0, 1):
        yield node["minItems"].fault("claude-keyword", "it must be 0 or 1")


def check_counts(schemas: list[Node]) -> Iterator[Fault]:
    """The limits are on all of a request's strict schemas together."""
    objects = [node for schema in schemas for node, _ in nested_objects(schema)]
    optionals = [
        it["properties"][name] for it in objects for name in optional_names(it)
    ]
    properties = [node for it in objects for node in it["properties"].fields.values()]
    unions = [it for it in properties if "anyOf" in it or list(it["type"])]
    for kind, found, limit in (
        ("unions", unions, MAX_UNIONS),
        ("optionals", optionals, MAX_OPTIONALS),
    ):
        if len(found) > limit:
            yield found[limit].fault(
                f"claude-{kind}", f"{len(found)} {kind} are over {limit}"
            )


def is_recursive(root: Node, schema: Node, trail: list[str], cleared: set[str]) -> bool:
    if schema.path in trail:
        return True
    if schema.path in cleared:
        return False
    for node in walk(schema, with_definitions=False):
        target = resolve(root, node["$ref"].text) if node["$ref"] else None
        if target and is_recursive(root, target, [*trail, schema.path], cleared):
            return True
    cleared.add(schema.path)
    return False
