"""What the adapters of all frameworks share: one run of an agent, step by step.

`src/runtime/framework.rs` has the contract. An adapter converts its framework's request to a
`Step`, and the `StepRequest` back. It decides nothing.
"""

import inspect
import warnings
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, TypedDict

from ._engine import Engine
from ._errors import Error, RequestWarning, SetupError
from ._settings import log
from ._shapes import Api, Tool, ToolChoice
from ._turn import Turn

Json = dict[str, Any]
"""A message or a part, in promptplan's own shape."""


class Step(TypedDict):
    """What a framework is about to send."""

    api: Api | None
    model_id: str | None
    parameters: Mapping[str, object]
    later_system: bool
    instructions: Sequence[str]
    messages: Sequence[Json]
    tools: Sequence[Tool]


class StepRequest(TypedDict):
    """What it is to send instead."""

    system: list[Json]
    messages: list[Json]
    tools: list[Tool]
    tool_choice: ToolChoice | None
    parameters: dict[str, Any]
    betas: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Framework:
    name: str
    cannot: tuple[str, ...]
    """Those of `tool-choice`, `defer`, `provider` and `durable` that its adapter does not carry."""

    def check(self, prompts: Engine, prompt: str) -> bool:
        """Warns of all in the prompt that is not carried. Gives whether the prompt has a history."""
        with prompts.run() as run:
            fit = run._open().framework_fit(prompt, self.name, list(self.cannot))
        for warning in fit["warnings"]:
            warnings.warn(f"prompt `{prompt}`: {warning}", RequestWarning, stacklevel=3)
        return fit["history"] is not None


class Origins:
    """Numbers a framework's objects, so that each can be found again from what was made of it."""

    def __init__(self) -> None:
        self._objects: list[Any] = []

    def tag(self, converted: Json, original: object) -> Json:
        self._objects.append(original)
        native = {**converted.get("native", {}), "origin": len(self._objects) - 1}
        return {**converted, "native": native}

    def opaque(
        self,
        original: object,
        *,
        thinking: bool = False,
        text: str = "",
        is_result: bool = False,
    ) -> Json:
        """A part that only the framework can send. A budget counts its `text`.

        `is_result` says that a tool which the provider ran gave it, which lowers trust.
        """
        value = {"type": "framework", "text": text}
        if is_result:
            value["kind"] = "result"
        return self.tag(
            {"type": "provider", "thinking": thinking, "value": value}, original
        )

    def of(self, converted: Json) -> Any:
        """The framework's object, or none for a message or a part that promptplan added."""
        origin = origin_of(converted)
        return None if origin is None else self._objects[origin]


def origin_of(converted: Json) -> int | None:
    """The number that `Origins` gave it. Numbers rise in the order of tagging."""
    origin: int | None = converted.get("native", {}).get("origin")
    return origin


def untrusted_text(text: str) -> Json:
    """Text in the user's turn that is guarded and trusted as a tool's result is."""
    return {"type": "provider", "value": {"type": "framework_result", "text": text}}


def needs_review(turn: Turn, tool: str) -> bool:
    """A tool that is not on offer never runs, even in a project that declares no effect."""
    return turn.declares_effects or all(it["name"] != tool for it in turn.tools)


def has_history(prompts: Engine, prompt: str) -> bool:
    """Whether the prompt has a place for an agent's messages."""
    with prompts.run() as run:
        return run._open().framework_fit(prompt, "", [])["history"] is not None


def check_state_option(state: object) -> None:
    """One dict would carry a user's blocks into the next user's requests."""
    if state is not None and not callable(state):
        raise TypeError(
            "`state` must be a function that gives the conversation's own dict, "
            "since one agent serves many conversations"
        )


def checked_state(given: object) -> MutableMapping[str, Any]:
    if not isinstance(given, MutableMapping):
        raise SetupError("`state` must give a dict, which is `{}` at first")
    return given


async def call_option(option: object, *arguments: object) -> Any:
    """The value of an option that may be a value, a function or an async function."""
    value = option(*arguments) if callable(option) else option
    return await value if inspect.isawaitable(value) else value


class AgentLoop:
    """One run of an agent, which is one run of ours.

    `state` is the conversation's, and is replaced in place once each request has been answered.
    """

    def __init__(
        self,
        prompts: Engine,
        prompt: str,
        *,
        state: MutableMapping[str, Any] | None = None,
        now: datetime | str | None = None,
        id: str | None = None,
    ) -> None:
        self.prompts, self.prompt = prompts, prompt
        self.state = {} if state is None else state
        self.run = prompts.run(now=now, id=id)
        self._logged: set[str] = set()

    async def step(self, data: object, step: Step) -> tuple[Turn, StepRequest]:
        return self._request(
            await self.run._assemble(self.prompt, data, self.state, None, step)
        )

    def step_blocking(self, data: object, step: Step) -> tuple[Turn, StepRequest]:
        return self._request(
            self.run._assemble_blocking(self.prompt, data, self.state, None, step)
        )

    async def answered(self, turn: Turn, usage: object) -> None:
        """Keeps the turn's state, and records its usage if there is any."""
        self._keep(turn)
        try:
            if usage is not None:
                await self.prompts.record_async(turn, usage)
        except Error as error:
            # The answer has been paid for.
            self.log(f"the request is not recorded: {error}")

    def answered_blocking(self, turn: Turn, usage: object) -> None:
        self._keep(turn)
        try:
            if usage is not None:
                self.prompts.record(turn, usage)
        except Error as error:
            self.log(f"the request is not recorded: {error}")

    @cached_property
    def refuses_private(self) -> bool:
        """Whether any model of the project refuses private text."""
        return bool(
            self.run._open().framework_fit(self.prompt, "", [])["refuses_private"]
        )

    def log(self, warning: str) -> None:
        """Logs a warning once, however many steps repeat it."""
        if warning not in self._logged:
            self._logged.add(warning)
            log.warning("prompt `%s`: %s", self.prompt, warning)

    def _request(self, turn: Turn) -> tuple[Turn, StepRequest]:
        request: StepRequest = turn._assembly.framework_request()
        for warning in turn.warnings + request["warnings"]:
            self.log(warning)
        return turn, request

    def _keep(self, turn: Turn) -> None:
        if turn.state is not None:
            self.state.clear()
            self.state.update(turn.state)
