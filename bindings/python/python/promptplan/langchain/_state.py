"""What the middleware keeps in the graph's state.

`PrivateStateAttr` keeps a key out of the agent's input, but `Command(update=...)` can still write it.
So the values are bytes, which a client that sends JSON cannot make.
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.channels import UntrackedValue
from typing_extensions import NotRequired

from .._agent_loop import AgentLoop, Json
from .._errors import DataError
from .._turn import Turn

RUN, CONVERSATION, REVIEWS = "promptplan_run", "promptplan_state", "promptplan_reviews"


class PromptPlanState(AgentState[Any]):
    # Never checkpointed, so it lasts for one invocation.
    promptplan_run: NotRequired[Annotated[Any, UntrackedValue, PrivateStateAttr]]
    promptplan_state: NotRequired[Annotated[bytes, PrivateStateAttr]]
    promptplan_reviews: NotRequired[Annotated[bytes, PrivateStateAttr]]


class Invocation:
    """The run of one invocation, and its latest turn."""

    def __init__(self, loop: AgentLoop | None = None, turn: Turn | None = None) -> None:
        self.loop, self.turn = loop, turn

    @classmethod
    def of(cls, state: Mapping[str, Any]) -> "Invocation":
        kept = state.get(RUN)
        return kept if isinstance(kept, cls) else cls()

    def __deepcopy__(self, memo: object) -> "Invocation":
        return self


def pack(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def unpack(state: Mapping[str, Any], key: str) -> Json | None:
    packed = state.get(key, b"null")
    if not isinstance(packed, bytes):
        raise DataError(f"`{key}` in the agent's state was not written by PromptPlan")
    value: Json | None = json.loads(packed)
    return value
