"""Checks that a schema as sent accepts the arguments that the original accepts."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from validator import Node
from validator.schemas import check_well_formed
from validator.subschemas import resolve


def checker(schema: Any) -> Any:
    """Reads a schema in the draft that it names. The empty registry fetches nothing."""
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def accepts(schema: Any, value: Any) -> bool:
    return bool(checker(schema).is_valid(value))


def loss(original: Any, sent: Any, example: Any, is_strict: bool) -> str | None:
    """Why `sent` rejects the example. A malformed one is the validator's to report."""
    if any(check_well_formed(Node(sent))):
        return None
    # Providers read every schema as 2020-12, whatever draft it names.
    as_sent = Draft202012Validator(
        {key: it for key, it in sent.items() if key != "$schema"}, registry=Registry()
    )
    if as_sent.is_valid(example):
        return None
    if is_strict:
        example = with_null_defaults(Node(original), Node(original), example)
    error = best_match(as_sent.iter_errors(example))
    return str(error.message) if error else None


def with_null_defaults(root: Node, schema: Node, value: Any) -> Any:
    """The value, with null for each omitted property whose `default` is null."""
    for part in applying(root, schema, value):
        if isinstance(value, dict):
            properties = part["properties"].fields
            nulls = {
                key: None
                for key, it in properties.items()
                if "default" in it and not it["default"]
            }
            value = nulls | {
                key: with_null_defaults(
                    root, properties.get(key, part["additionalProperties"]), it
                )
                for key, it in value.items()
            }
        elif isinstance(value, list):
            prefix = dict(enumerate(list(part["prefixItems"]) or part["items"]))
            value = [
                with_null_defaults(root, prefix.get(index, part["items"]), it)
                for index, it in enumerate(value)
            ]
    return value


def applying(root: Node, schema: Node, value: Any) -> Iterator[Node]:
    """The schema, and those that it applies to the same value."""
    yield schema
    whole = checker(root.value)
    branches = [*schema["anyOf"], *schema["oneOf"]]
    taken = [it for it in branches if whole.evolve(schema=it.value).is_valid(value)]
    target = resolve(root, schema["$ref"].text) if schema["$ref"] else None
    for part in (*schema["allOf"], *taken[:1], *([target] if target else [])):
        yield from applying(root, part, value)
