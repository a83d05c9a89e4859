"""Runs."""

from asyncio import get_running_loop
from typing import Any

from . import _native, _process
from ._errors import SetupError
from ._host import Caller, Host, block, finish
from ._process import Loop
from ._shapes import ConversationState
from ._turn import Answer, Turn
from ._values import with_times


class Run:
    """One piece of work, such as a tool loop.

    It pins the plan, the clock and each source's value, so that all its requests start
    with the same bytes. Leaving its `with` or `async with` block lets go of them.
    """

    def __init__(self, native: _native.Run, host: Host) -> None:
        self._native: _native.Run | None = native
        self._host, self._id = host, native.id

    @property
    def id(self) -> str:
        """What the ledger calls this run."""
        return self._id

    async def assemble(
        self,
        prompt: str,
        data: object = None,
        *,
        state: ConversationState | None = None,
    ) -> Turn:
        """Fetches what the prompt needs and assembles it.

        `data` holds the inputs, and may give a source's value. With a `state`, which is
        `{}` at first and then `turn.state`, the request extends the one before it.
        """
        loop = get_running_loop()
        call = self._open().assemble(prompt, data, state, self._caller(loop))
        return Turn(await finish(call, loop))

    def assemble_blocking(
        self,
        prompt: str,
        data: object = None,
        *,
        state: ConversationState | None = None,
    ) -> Turn:
        """`assemble`, blocking the thread."""
        return Turn(block(self._open().assemble(prompt, data, state, self._caller())))

    async def value(self, source: str, data: object = None) -> Any:
        """A source's value as this run's prompts see it. `data` gives what its arguments read."""
        loop = get_running_loop()
        call = self._open().value(source, data, self._caller(loop))
        return with_times(*await finish(call, loop))

    def value_blocking(self, source: str, data: object = None) -> Any:
        """`value`, blocking the thread."""
        return with_times(*block(self._open().value(source, data, self._caller())))

    async def send(self, prompt: str, data: object = None) -> Answer:
        """Assembles a prompt and gets its model's answer."""
        loop = get_running_loop()
        call = self._open().send(prompt, data, self._caller(loop))
        return _answer(await finish(call, loop))

    def send_blocking(self, prompt: str, data: object = None) -> Answer:
        """`send`, blocking the thread."""
        return _answer(block(self._open().send(prompt, data, self._caller())))

    def close(self) -> None:
        """Ends the run. Calls under way finish, and its turns stay usable."""
        self._native = None

    def _open(self) -> _native.Run:
        if (native := self._native) is None:
            raise SetupError("this run is closed")
        return native

    def _caller(self, loop: Loop | None = None) -> Caller:
        if loop is None and _process.current.is_on_own_loop():
            raise SetupError("an async source would block itself; use `await` there")
        return Caller(self._host, loop)

    def __enter__(self) -> "Run":  # noqa: PYI034 - `Self` needs Python 3.11
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Run":  # noqa: PYI034
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


def _answer(fields: dict[str, Any]) -> Answer:
    return Answer(*(fields[name] for name in Answer.__match_args__))
