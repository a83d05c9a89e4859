"""What the middleware keeps in the graph's state.

`PrivateStateAttr` keeps a key out of the agent's input, but `Command(update=...)` can still write it.
So the values are bytes, which a client that sends JSON cannot make. Streams show private keys too, and
hosts forward those events to browsers, so outside the checkpoint each value is one of pydantic's secrets.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.channels import LastValue, UntrackedValue
from pydantic import Secret, SecretBytes
from typing_extensions import NotRequired

from .._agent_loop import AgentLoop, Json
from .._errors import DataError
from .._turn import Turn

RUN, CONVERSATION, REVIEWS = "promptplan_run", "promptplan_state", "promptplan_reviews"


class _SecretValue(LastValue[Any]):
    """Is read and written as a secret. A checkpoint has the bytes, as it revives only the types that it knows."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update([_revealed(value) for value in values])

    def get(self) -> Any:
        value = super().get()
        return SecretBytes(value) if isinstance(value, bytes) else value


class PromptPlanState(AgentState[Any]):
    # Never checkpointed, so it lasts for one invocation.
    promptplan_run: NotRequired[Annotated[Any, UntrackedValue, PrivateStateAttr]]
    promptplan_state: NotRequired[Annotated[Any, _SecretValue, PrivateStateAttr]]
    promptplan_reviews: NotRequired[Annotated[Any, _SecretValue, PrivateStateAttr]]


class Invocation:
    """The run of one invocation, and its latest turn."""

    def __init__(self, loop: AgentLoop | None = None, turn: Turn | None = None) -> None:
        self.loop, self.turn = loop, turn

    @classmethod
    def of(cls, state: Mapping[str, Any]) -> "Invocation":
        kept = _revealed(state.get(RUN))
        return kept if isinstance(kept, cls) else cls()

    def __deepcopy__(self, memo: object) -> "Invocation":
        return self


def _revealed(value: object) -> object:
    return (
        value.get_secret_value() if isinstance(value, Secret | SecretBytes) else value
    )


def pack(value: object) -> SecretBytes:
    return SecretBytes(json.dumps(value, separators=(",", ":")).encode())


def unpack(state: Mapping[str, Any], key: str) -> Json | None:
    packed = _revealed(state.get(key, b"null"))
    if not isinstance(packed, bytes):
        raise DataError(f"`{key}` in the agent's state was not written by PromptPlan")
    value: Json | None = json.loads(packed)
    return value
