"""What takes the capability's place for one run of an agent, with or without a history."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.usage import RequestUsage

from .._agent_loop import AgentLoop, call_option
from .._run import Run
from .._turn import Turn


@dataclass
class AgentRun(AbstractCapability[AgentDepsT]):
    loop: AgentLoop
    data: object
    on_turn: Callable[[RunContext[AgentDepsT], Run, Turn], object] | None

    async def data_for(self, ctx: RunContext[AgentDepsT]) -> object:
        return await call_option(self.data, ctx)

    async def announce(self, ctx: RunContext[AgentDepsT], turn: Turn) -> None:
        await call_option(self.on_turn, ctx, self.loop.run, turn)


def usage_of(response: ModelResponse) -> RequestUsage | None:
    return None if response.usage.unmeasured_requests else response.usage
