"""The options of an adapter whose framework hands it a context at each step."""

import inspect
from collections.abc import Awaitable, Callable, MutableMapping
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from ._agent_loop import (
    AgentLoop,
    Framework,
    Step,
    StepRequest,
    call_option,
    check_state_option,
    checked_state,
)
from ._engine import Engine
from ._errors import SetupError
from ._run import Run
from ._turn import Turn

ContextT = TypeVar("ContextT")
State = MutableMapping[str, Any]


class Adapter(Generic[ContextT]):
    """Concurrent runs share an adapter, so it holds nothing of any run."""

    _framework: ClassVar[Framework]

    def __init__(
        self,
        prompts: Engine,
        prompt: str | Callable[[ContextT], str | Awaitable[str]],
        data: Callable[[ContextT], object] | object = None,
        *,
        state: Callable[[ContextT], State | Awaitable[State]] | None = None,
        on_turn: Callable[[ContextT, Run, Turn], object] | None = None,
        now: datetime | str | Callable[[ContextT], object] | None = None,
    ) -> None:
        check_state_option(state)
        self._prompts, self._prompt, self._data = prompts, prompt, data
        self._state, self._on_turn, self._now = state, on_turn, now
        self._checked: set[str] = set()
        if isinstance(prompt, str):
            self._check(prompt)

    async def _open(self, context: ContextT, loop: AgentLoop | None) -> AgentLoop:
        """The run's loop, made if there is none yet, with this step's prompt and the host's state."""
        now = None if loop else self._now
        options = (self._prompt, self._state, now)
        return self._opened(loop, *[await call_option(it, context) for it in options])

    def _open_blocking(self, context: ContextT, loop: AgentLoop | None) -> AgentLoop:
        now = None if loop else self._now
        options = (self._prompt, self._state, now)
        return self._opened(loop, *[_call_blocking(it, context) for it in options])

    async def _step(
        self, context: ContextT, loop: AgentLoop, step: Step
    ) -> tuple[Turn, StepRequest]:
        turn, request = await loop.step(await call_option(self._data, context), step)
        await call_option(self._on_turn, context, loop.run, turn)
        return turn, request

    def _step_blocking(
        self, context: ContextT, loop: AgentLoop, step: Step
    ) -> tuple[Turn, StepRequest]:
        turn, request = loop.step_blocking(_call_blocking(self._data, context), step)
        _call_blocking(self._on_turn, context, loop.run, turn)
        return turn, request

    def _opened(self, loop: AgentLoop | None, *options: Any) -> AgentLoop:
        prompt, state, now = options
        self._check(prompt)
        loop = loop or AgentLoop(self._prompts, prompt, now=now)
        loop.prompt = prompt
        if self._state is not None:
            loop.state = checked_state(state)
        return loop

    def _check(self, prompt: str) -> None:
        if prompt in self._checked:
            return
        if not self._framework.check(self._prompts, prompt):
            raise SetupError(
                f"prompt `{prompt}` has no place for the agent's messages; declare"
                " `input conversation messages trust=user`, and add `history conversation` to it"
            )
        self._checked.add(prompt)


def _call_blocking(option: object, *arguments: object) -> Any:
    value = option(*arguments) if callable(option) else option
    if inspect.isawaitable(value):
        if inspect.iscoroutine(value):
            value.close()
        raise SetupError(
            "PromptPlan was given an async function, so run the agent with `ainvoke` or `astream`"
        )
    return value
