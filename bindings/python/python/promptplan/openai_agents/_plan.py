"""Applies a prompt to an agent."""

import copy
import warnings
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from agents import Agent, Model, ModelProvider, MultiProvider, RunContextWrapper, Tool

from .._adapter import Adapter
from .._agent_loop import AgentLoop, Framework
from .._errors import RequestWarning, SetupError
from ._approvals import Approvals
from ._model import PromptedModel, StepScope

AgentT = TypeVar("AgentT", bound=Agent[Any])
Context = RunContextWrapper[Any]


class PromptPlan(Adapter[Context]):
    """Assembles a prompt at each of an agent's model calls, and reviews its tool calls.

    `prompt`, `data` and `now` may each be a function of the `RunContextWrapper`, plain or async.
    `state` is one that gives a dict, which is replaced in place and carries a conversation from one run to
    the next. `on_turn(context, run, turn)` is called after each assembly.
    """

    _framework = Framework("the Agents SDK", cannot=("defer", "provider", "durable"))

    def apply(
        self, agent: AgentT, *, model_provider: ModelProvider | None = None
    ) -> AgentT:
        """A copy of the agent that uses the prompt, as do its clones.

        `model_provider` looks up a model that the agent gives by name, or not at all.
        """
        if isinstance(agent.model, PromptedModel):
            raise SetupError(f"agent `{agent.name}` has a prompt already")
        if model_provider is None and not isinstance(agent.model, Model):
            warnings.warn(
                f"the model of agent `{agent.name}` is looked up by the SDK's default provider, since"
                " `RunConfig.model_provider` does not reach it; give `apply` a `model_provider`",
                RequestWarning,
                stacklevel=2,
            )
        applied = copy.copy(agent)
        applied.__class__ = _prompted_class(
            type(agent), self, model_provider or MultiProvider()
        )
        applied.model, applied.handoffs = agent.model, list(agent.handoffs)
        applied.tools = list(agent.tools)
        return applied


def _prompted_class(base: Any, plan: PromptPlan, provider: ModelProvider) -> Any:
    """A subclass, since `get_all_tools` alone sees both a run's context and its MCP tools."""
    # A run's loop lives as long as the run's context.
    loops: WeakKeyDictionary[Context, AgentLoop] = WeakKeyDictionary()

    class PromptedAgent(base):  # type: ignore[misc]
        def __setattr__(self, name: str, value: Any) -> None:
            if name == "model" and not isinstance(value, PromptedModel):
                value = PromptedModel(plan, loops, value, provider)
            super().__setattr__(name, value)

        async def get_all_tools(self, run_context: Context) -> list[Tool]:
            approvals = Approvals(
                await super().get_all_tools(run_context), self, run_context
            )
            scope: Any = StepScope(self, run_context, approvals)
            return [*approvals.tools, scope]

    return PromptedAgent
