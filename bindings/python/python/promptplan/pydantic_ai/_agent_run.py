"""What takes the capability's place for one run of an agent, with or without a history."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.usage import RequestUsage

from .._agent_loop import AgentLoop
from .._run import Run
from .._turn import Turn


@dataclass
class AgentRun(AbstractCapability[AgentDepsT]):
    loop: AgentLoop
    data: object
    on_turn: Callable[[RunContext[AgentDepsT], Run, Turn], object] | None

    async def data_for(self, ctx: RunContext[AgentDepsT]) -> object:
        return await settle(self.data(ctx)) if callable(self.data) else self.data

    async def announce(self, ctx: RunContext[AgentDepsT], turn: Turn) -> None:
        if self.on_turn:
            await settle(self.on_turn(ctx, self.loop.run, turn))


async def settle(value: object) -> Any:
    return await value if inspect.isawaitable(value) else value


def usage_of(response: ModelResponse) -> RequestUsage | None:
    return None if response.usage.unmeasured_requests else response.usage
