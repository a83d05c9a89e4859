"""The capability, which runs share. It holds nothing of any one run."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import datetime

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.tools import AgentDepsT

from .._agent_loop import (
    AgentLoop,
    Framework,
    call_option,
    check_state_option,
    checked_state,
    has_history,
)
from .._engine import Engine
from .._errors import SetupError
from .._run import Run
from .._settings import log
from .._turn import Turn
from ._agent_run import AgentRun
from ._each_step import EachStep
from ._once import Once

_WITH_HISTORY = Framework("pydantic-ai", ("defer", "provider"))
_WITHOUT_HISTORY = Framework("pydantic-ai", ("defer", "provider", "tool-choice"))
_ADD_HISTORY = (
    "declare `input conversation messages trust=user`, and add `history conversation`"
)


@dataclass
class PromptPlan(AbstractCapability[AgentDepsT]):
    """Makes an agent's requests from one prompt, and records their usage in the ledger.

    A prompt with a `history` is assembled at each step, with the agent's messages as that history.
    One without is assembled once for each run, and the guard does not reach the agent's messages.
    """

    prompts: Engine
    prompt: str | Callable[[RunContext[AgentDepsT]], str]
    """The prompt's name, or a function that picks it for a run."""
    data: Callable[[RunContext[AgentDepsT]], object] | object = None
    """The data, or a plain or async function that gives it for each assembly."""
    _: KW_ONLY
    state: Callable[[RunContext[AgentDepsT]], object] | None = None
    """A plain or async function that gives the conversation's state: a dict, empty at first,
    whose content is replaced after each answer."""
    on_turn: Callable[[RunContext[AgentDepsT], Run, Turn], object] | None = None
    """A plain or async function, called after each assembly. It can keep the receipts."""
    now: datetime | str | None = None
    """The time that templates see, for tests."""
    _checked: set[tuple[str, bool]] = field(
        default_factory=set, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        check_state_option(self.state)
        if isinstance(self.prompt, str):
            self._check(self.prompt)

    @classmethod
    def get_serialization_name(cls) -> str | None:
        """It holds live objects, so no agent spec can name it."""
        return None

    async def for_run(
        self, ctx: RunContext[AgentDepsT]
    ) -> AbstractCapability[AgentDepsT]:
        name = self.prompt(ctx) if callable(self.prompt) else self.prompt
        takes_history = self._check(name)
        state = (
            checked_state(await call_option(self.state, ctx)) if self.state else None
        )
        loop = AgentLoop(self.prompts, name, state=state, now=self.now, id=ctx.run_id)
        run: AgentRun[AgentDepsT] = (
            EachStep(loop, self.data, self.on_turn, host_keeps_state=state is not None)
            if takes_history
            else Once(loop, self.data, self.on_turn)
        )
        # It takes our place, so it keeps our id.
        for inherited in fields(AbstractCapability):
            if inherited.init:
                setattr(run, inherited.name, getattr(self, inherited.name))
        return run

    def _check(self, name: str) -> bool:
        """Gives whether the prompt has a history, which a reload may change. Warns only once."""
        takes_history = has_history(self.prompts, name)
        if self.state and not takes_history:
            raise SetupError(
                f"`state` needs a history in prompt `{name}`; {_ADD_HISTORY}"
            )
        if (name, takes_history) not in self._checked:
            self._checked.add((name, takes_history))
            (_WITH_HISTORY if takes_history else _WITHOUT_HISTORY).check(
                self.prompts, name
            )
            if not takes_history:
                log.warning(
                    "prompt `%s`: the guard does not reach the agent's messages or its tool "
                    "results until the prompt has a `history`; %s",
                    name,
                    _ADD_HISTORY,
                )
        return takes_history
