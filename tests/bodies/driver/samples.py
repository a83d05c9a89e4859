"""Makes arguments for schemas that are only known at run time."""

from typing import Any

from validator import Node
from validator.subschemas import optional_names, resolve

from .meaning import accepts

# Past this depth only what is required is given, so that recursion ends.
FULL_DEPTH = 6
SCALARS = {"string": "a", "boolean": True, "null": None}


def samples(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """The fewest and the most arguments, where the schema accepts them."""
    root = Node(schema)
    made = [sample(root, root, depth) for depth in (0, FULL_DEPTH)]
    return [it for it in made if accepts(schema, it)]


def sample(root: Node, schema: Node, depth: int) -> Any:
    if schema["$ref"] and (target := resolve(root, schema["$ref"].text)):
        return sample(root, target, depth)
    for value in (schema["const"], *schema["enum"]):
        if value:
            return value.value
    if branches := [*schema["anyOf"], *schema["oneOf"]]:
        return sample(root, branches[0], depth)
    kind = next((it.text for it in schema["type"]), schema.kind)
    if kind == "object":
        omitted = optional_names(schema) if depth <= 0 else []
        properties = schema["properties"].fields.items()
        return {
            key: sample(root, it, depth - 1)
            for key, it in properties
            if key not in omitted
        }
    if kind == "array":
        count = schema["minItems"].value or int(depth > 0)
        return [sample(root, schema["items"], depth - 1) for _ in range(count)]
    if kind in ("integer", "number"):
        return schema["minimum"].value or 1
    return SCALARS.get(kind, "a")
