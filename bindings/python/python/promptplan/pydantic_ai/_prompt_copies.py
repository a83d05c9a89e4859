"""Keeps the prompt's own user messages in the agent's history, for the runs that follow.

A conversation's state holds those messages. Where the host keeps none, a later run would lose what
the model was asked, so a run's first ones are copied into the history. A history may come back from a
client, so a copy is replayed as guarded text. Only a signed `durable` message is replayed as it was.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    TextContent,
    UserContent,
    UserPromptPart,
)

from .._agent_loop import Json, Origins, origin_of
from .._turn import Turn
from ._content import STORED_PART, text_of, to_item
from ._history import PROMPT_COPY, History, Sourced, marker_of

_TRUSTED = ("author", "operator", "user")


@dataclass(frozen=True)
class Additions:
    """What goes into the agent's last request, around its own user prompt."""

    before: Sequence[UserPromptPart] = ()
    after: Sequence[UserPromptPart] = ()

    def add_to(self, messages: list[ModelMessage]) -> None:
        for index in reversed(range(len(messages))):
            if isinstance(request := messages[index], ModelRequest):
                if self.before or self.after:
                    parts = [
                        *ahead_of_user_prompt(request.parts, self.before),
                        *self.after,
                    ]
                    messages[index] = replace(request, parts=parts)
                return


def ahead_of_user_prompt(
    parts: Sequence[ModelRequestPart], ours: Sequence[UserPromptPart]
) -> list[ModelRequestPart]:
    own = [at for at, part in enumerate(parts) if isinstance(part, UserPromptPart)]
    place = own[-1] if own else len(parts)
    return [*parts[:place], *ours, *parts[place:]]


def _is_signed(message: Mapping[str, Any]) -> bool:
    signatures = (it.get("native", {}).get("signature") for it in message["content"])
    return message["role"] == "user" and any(signatures)


def signed_durable(turn: Turn) -> list[UserPromptPart]:
    def item(part: Json) -> UserContent:
        if part["type"] != "rendered":
            return to_item(part, Origins())
        return TextContent(part["text"], metadata={STORED_PART: part})

    signed = filter(_is_signed, turn.durable)
    return [UserPromptPart(list(map(item, it["content"]))) for it in signed]


class PromptCopies:
    """The copies in the history, as one run sees them at one step."""

    def __init__(self, history: History, run_id: str) -> None:
        self._origins, self._run_id = history.origins, run_id
        self._latest_opening: Json | None = None
        self.replayed: list[Json] = []
        """The history, less this run's copies, whose originals the run's state still has."""
        for message in history.messages:
            marker = self._marker(message)
            if "opening" in marker:
                self._latest_opening = message
            if marker.get("run") != run_id:
                self.replayed.append(message)

    def arrange(
        self, messages: list[Json], turn: Turn, *, is_first_step: bool
    ) -> tuple[list[Json], Additions]:
        """Moves the prompt's opening to where this run began, and gives the copies to store."""
        opening = _opening(messages, turn)
        rest = messages[len(opening) :]
        is_asked = is_first_step and self._last_role() != "tool"
        is_new = is_asked and not self._is_standing(opening)
        trailing = list(takewhile(_is_added_by_prompt, reversed(rest)))[::-1]
        additions = Additions(
            self._copy(opening, turn, opening=_digest(opening)) if is_new else (),
            self._copy(trailing, turn) if is_asked else (),
        )
        if not opening:
            return messages, additions
        if is_new:
            place = self._start_of_run()
        else:
            place = origin_of(self._latest_opening or {}) or 0
            rest = [it for it in rest if origin_of(it) != place or not self._marker(it)]
        index = _index_after_earlier(rest, place)
        return [*rest[:index], *opening, *rest[index:]], additions

    def _marker(self, message: Json) -> Json:
        origin = self._origins.of(message)
        return (
            marker_of(origin.part, PROMPT_COPY) if isinstance(origin, Sourced) else {}
        )

    def _last_role(self) -> str | None:
        return self.replayed[-1]["role"] if self.replayed else None

    def _is_standing(self, opening: list[Json]) -> bool:
        """Whether the opening has been sent already, and the model has something else to answer."""
        sent = self._marker(self._latest_opening or {}).get("opening")
        return self._last_role() == "user" and sent == _digest(opening)

    def _start_of_run(self) -> int:
        last = origin_of(self.replayed[-1] if self.replayed else {}) or 0
        return last if self._last_role() == "user" else last + 1

    def _copy(
        self, messages: list[Json], turn: Turn, **marker: str
    ) -> list[UserPromptPart]:
        stored = [_text(it) for it in turn.durable if _is_signed(it)]
        kept = (message for message in messages if _text(message) not in stored)
        items = [to_item(part, Origins()) for it in kept for part in it["content"]]
        if not items:
            return []
        # Only text has metadata.
        first = items.pop(0) if isinstance(items[0], str) else "Attached:"
        fields = {
            "run": self._run_id,
            "untrusted": turn.trust not in _TRUSTED,
            **marker,
        }
        carrier = TextContent(str(first), metadata={PROMPT_COPY: fields})
        return [UserPromptPart([carrier, *items])]


def _is_added_by_prompt(message: Json) -> bool:
    return origin_of(message) is None and message["role"] == "user"


def _opening(messages: list[Json], turn: Turn) -> list[Json]:
    """The user messages ahead of the history. Examples and a summary belong where they are."""
    leading = list(takewhile(lambda it: origin_of(it) is None, messages))
    has_summary = any(edit["kind"] == "summarized" for edit in turn.edits)
    return [] if has_summary or not all(map(_is_added_by_prompt, leading)) else leading


def _index_after_earlier(messages: list[Json], place: int) -> int:
    """The index after the messages that come before an origin, and after their results."""
    after = 0
    for index, message in enumerate(messages):
        origin = origin_of(message)
        is_result = message["role"] == "tool" and index == after
        if is_result or origin is not None and origin < place:
            after = index + 1
    return after


def _text(message: Mapping[str, Any]) -> str:
    return "".join(text_of(it) for it in message["content"] if it["type"] != "media")


def _digest(messages: list[Json]) -> str:
    parts = [{**part, "cache": None} for it in messages for part in it["content"]]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
