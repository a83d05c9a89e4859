"""The review of a model's tool call."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["allow", "ask", "deny"]


@dataclass(frozen=True)
class Review:
    """The judgement of one call."""

    verdict: Verdict
    """Run it, run it only if a person approves, or do not run it."""
    reason: str
    """One sentence: for the person who is asked, or for the model whose call is denied."""

    def __bool__(self) -> bool:
        raise TypeError("a review is neither true nor false; compare its `verdict`")


def arguments_text(arguments: object) -> str:
    """The arguments as JSON. What JSON cannot hold becomes `null`, which is denied."""
    if isinstance(arguments, str):
        return arguments
    try:
        given = {} if arguments is None else arguments
        return json.dumps(given, allow_nan=False, default=_as_dict)
    except (TypeError, ValueError, RecursionError):
        return "null"


def _as_dict(value: object) -> dict[object, object]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(type(value).__name__)
