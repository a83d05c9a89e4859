"""Checks JSON against an SDK's annotations, with no coercion and no unknown keys."""

import base64
import enum
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typing_extensions import NotRequired, Required, get_type_hints, is_typeddict  # noqa: UP035

from .faults import Fault
from .request import Node

SCALARS: dict[Any, tuple[type, ...]] = {
    type(None): (type(None),),
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
}
TAGS = ("type", "role")


@dataclass(frozen=True)
class Record:
    """An object's keys and their annotations."""

    name: str
    hints: dict[str, Any]
    required: set[str]


def decode_base64(text: str) -> bytes | None:
    """Both alphabets are read, as Google's SDK writes the one for URLs."""
    try:
        return base64.b64decode(text, altchars=b"-_", validate=True)
    except ValueError:
        return None


def is_model(hint: Any) -> bool:
    return isinstance(hint, type) and hasattr(hint, "model_fields")


@cache
def record_of(hint: Any) -> Record:
    if is_model(hint):
        fields = hint.model_fields.items()
        hints = {info.alias or key: info.annotation for key, info in fields}
        return Record(hint.__name__, hints, set())
    hints = get_type_hints(hint, include_extras=True)
    # `__required_keys__` misses `Required` where annotations are postponed.
    origins: dict[str, Any] = {key: get_origin(item) for key, item in hints.items()}
    required = {key for key, origin in origins.items() if origin is Required}
    return Record(hint.__name__, hints, required)


def alternatives(hint: Any) -> list[Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, Required, NotRequired):
        return alternatives(arguments[0])
    if origin in (Union, types.UnionType):
        return [option for item in arguments for option in alternatives(item)]
    return [hint]


@dataclass(frozen=True)
class TypeChecker:
    # Keys that a type takes beyond its annotations, by the type's name.
    extensions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # Only Google describes requests with models. Elsewhere they are responses.
    takes_models: bool = False

    def check(self, node: Node, hint: Any) -> list[Fault]:
        options = [item for item in alternatives(hint) if self.fits(node.value, item)]
        if not options:
            return [node.fault("shape", f"{node.shown} is not allowed here")]
        tagged = [item for item in options if not self.wrong_tags(node, item)]
        if not tagged:
            tags = min((self.wrong_tags(node, item) for item in options), key=len)
            return [
                tag.fault("shape", f"{tag.shown} is not allowed here") for tag in tags
            ]
        attempts = []
        for option in tagged:
            attempts.append(list(self.check_inside(node, option)))
            if not attempts[-1]:
                break
        return min(attempts, key=len)

    def as_record(self, hint: Any) -> Record | None:
        if isinstance(hint, Record):
            return hint
        if is_typeddict(hint) or (self.takes_models and is_model(hint)):
            return record_of(hint)
        return None

    def fits(self, value: Any, hint: Any) -> bool:
        """Whether the value is right, apart from what it contains."""
        origin = get_origin(hint) or hint
        if hint is Any or hint is object:
            return True
        if self.as_record(hint) or origin in (dict, Mapping):
            return isinstance(value, dict)
        if origin in (list, Iterable, Sequence):
            return isinstance(value, list)
        if origin is Literal:
            return any(type(value) is type(it) and value == it for it in get_args(hint))
        if hint is bytes:
            return isinstance(value, str) and decode_base64(value) is not None
        if isinstance(hint, enum.EnumMeta):
            return str(value).upper() in map(str.upper, hint.__members__)
        return type(value) in SCALARS.get(hint, ())

    def wrong_tags(self, node: Node, hint: Any) -> list[Node]:
        """Tags pick a union's member, so that faults are told of the one meant."""
        record = self.as_record(hint)
        hints = record.hints if record else {}
        tags = [key for key in TAGS if key in node and key in hints]
        return [node[key] for key in tags if self.check(node[key], hints[key])]

    def check_inside(self, node: Node, hint: Any) -> Iterator[Fault]:
        arguments = get_args(hint)
        if record := self.as_record(hint):
            hints = {**record.hints, **self.extensions.get(record.name, {})}
            for key in sorted(record.required - node.fields.keys()):
                yield node[key].fault("shape", f"{record.name} requires this key")
            for key, child in node.fields.items():
                if key in hints:
                    yield from self.check(child, hints[key])
                else:
                    yield child.fault("unknown-key", f"{record.name} has no such key")
        elif arguments:
            for child in (*node, *node.fields.values()):
                yield from self.check(child, arguments[-1])
