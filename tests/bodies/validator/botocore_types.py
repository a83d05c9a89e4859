"""Checks JSON against botocore's model. Its own validator skips enums and patterns."""

import re
from collections.abc import Iterator
from typing import Any

from .faults import Fault
from .python_types import decode_base64
from .request import Node

KINDS: dict[str, tuple[type, ...]] = {
    "structure": (dict,),
    "map": (dict,),
    "list": (list,),
    "string": (str,),
    "blob": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "long": (int,),
    "float": (int, float),
    "double": (int, float),
}


def check(node: Node, shape: Any) -> Iterator[Fault]:
    kind, value = shape.type_name, node.value
    if kind == "structure" and shape.is_document_type:
        return
    if type(value) not in KINDS[kind]:
        yield node.fault("shape", f"{node.shown} is not a {kind}")
    elif kind == "structure":
        yield from check_structure(node, shape)
    elif kind == "blob":
        if not decode_base64(value):
            yield node.fault("shape", "empty, or not base64")
    else:
        yield from check_constraints(node, shape.metadata)
        for item in node:
            yield from check(item, shape.member)
        for item in node.fields.values():
            yield from check(item, shape.value)


def check_structure(node: Node, shape: Any) -> Iterator[Fault]:
    if shape.is_tagged_union and len(node.value) != 1:
        yield node.fault("shape", f"{shape.name} takes exactly one key")
    for key in shape.required_members:
        in_url = "location" in shape.members[key].serialization
        if key not in node and not in_url:
            yield node[key].fault("shape", f"{shape.name} requires this key")
    for key, child in node.fields.items():
        if key in shape.members:
            yield from check(child, shape.members[key])
        else:
            yield child.fault("unknown-key", f"{shape.name} has no such key")


def check_constraints(node: Node, limits: dict[str, Any]) -> Iterator[Fault]:
    value = node.value
    size = value if isinstance(value, int | float) else len(value)
    if not limits.get("min", size) <= size <= limits.get("max", size):
        bounds = f"{limits.get('min', '')}..{limits.get('max', '')}"
        yield node.fault("shape", f"a size of {size} is outside {bounds}")
    elif "enum" in limits and value not in limits["enum"]:
        yield node.fault("shape", f"{node.shown} is not allowed here")
    elif "pattern" in limits and not re.fullmatch(limits["pattern"], value):
        yield node.fault("shape", f"{node.shown} does not match the API's pattern")
