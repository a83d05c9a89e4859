"""Runs."""

from asyncio import get_running_loop
from typing import Any

from . import _native, _process
from ._errors import SetupError
from ._host import Caller, Host, block, finish
from ._process import Loop
from ._shapes import ConversationState
from ._tracing import Span, Tracer
from ._turn import Answer, Turn
from ._values import with_times


class Run:
    """One piece of work, such as a tool loop.

    It pins the plan, the clock and each source's value, so that all its requests start
    with the same bytes. Leaving its `with` or `async with` block lets go of them.
    """

    def __init__(self, native: _native.Run, host: Host, tracer: Tracer) -> None:
        self._native: _native.Run | None = native
        self._host, self._tracer, self._id = host, tracer, native.id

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
        model: str | None = None,
    ) -> Turn:
        """Fetches what the prompt needs and assembles it.

        `data` holds the inputs, and may give a source's value. With a `state`, which is
        `{}` at first and then `turn.state`, the request extends the one before it. `model`
        names one of the project's models, in place of the prompt's own.
        """
        return await self._assemble(prompt, data, state, model, None)

    def assemble_blocking(
        self,
        prompt: str,
        data: object = None,
        *,
        state: ConversationState | None = None,
        model: str | None = None,
    ) -> Turn:
        """`assemble`, blocking the thread."""
        return self._assemble_blocking(prompt, data, state, model, None)

    async def value(self, source: str, data: object = None) -> Any:
        """A source's value as this run's prompts see it. `data` gives what its arguments read."""
        loop = get_running_loop()
        call = self._open().value(source, data, self._caller(loop))
        return with_times(*await finish(call, loop))

    def value_blocking(self, source: str, data: object = None) -> Any:
        """`value`, blocking the thread."""
        return with_times(*block(self._open().value(source, data, self._caller())))

    async def send(
        self,
        prompt: str,
        data: object = None,
        *,
        state: ConversationState | None = None,
        model: str | None = None,
    ) -> Answer:
        """Assembles a prompt as `assemble` does, and gets its model's answer."""
        loop, native = get_running_loop(), self._open()
        with self._tracer.span(f"send {prompt}"):
            turn = await self.assemble(prompt, data, state=state, model=model)
            with self._tracer.call_span(turn._assembly) as span:
                call = native.send(turn._assembly, self._caller(loop))
                return _answer(turn, span, *await finish(call, loop))

    def send_blocking(
        self,
        prompt: str,
        data: object = None,
        *,
        state: ConversationState | None = None,
        model: str | None = None,
    ) -> Answer:
        """`send`, blocking the thread."""
        native = self._open()
        with self._tracer.span(f"send {prompt}"):
            turn = self.assemble_blocking(prompt, data, state=state, model=model)
            with self._tracer.call_span(turn._assembly) as span:
                call = native.send(turn._assembly, self._caller())
                return _answer(turn, span, *block(call))

    def close(self) -> None:
        """Ends the run. Calls under way finish, and its turns stay usable."""
        self._native = None

    async def _assemble(
        self, prompt: str, data: object, state: object, model: str | None, step: object
    ) -> Turn:
        """`step` is what an agent framework is about to send, if one is."""
        loop = get_running_loop()
        with self._tracer.span(f"assemble {prompt}") as span:
            options = (state, model, step, span.trace_id)
            call = self._open().assemble(prompt, data, options, self._caller(loop))
            return self._turn(await finish(call, loop), span)

    def _assemble_blocking(
        self, prompt: str, data: object, state: object, model: str | None, step: object
    ) -> Turn:
        with self._tracer.span(f"assemble {prompt}") as span:
            options = (state, model, step, span.trace_id)
            call = self._open().assemble(prompt, data, options, self._caller())
            return self._turn(block(call), span)

    def _turn(self, assembly: _native.Assembly, span: Span) -> Turn:
        span.describe(lambda: assembly.span_attributes(self._tracer.with_text))
        return Turn(assembly)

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


def _answer(
    turn: Turn, span: Span, fields: dict[str, Any], usage: dict[str, Any]
) -> Answer:
    span.describe(lambda: usage)
    return Answer(
        **fields, state=turn.state, durable=turn.durable, version=turn.version
    )
