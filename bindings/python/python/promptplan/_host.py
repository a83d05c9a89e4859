"""Runs the host's functions where their caller would expect, and waits for the core."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any, NamedTuple

from . import _native, _process
from ._process import Loop
from ._settings import Hooks
from ._threads import Work
from ._turn import Turn
from ._values import Time, with_times


class Function(NamedTuple):
    call: Callable[..., object]
    is_async: bool
    keywords: frozenset[str] | None
    """The names of its parameters, unless it takes any."""


def _keywords(call: Callable[..., object]) -> frozenset[str] | None:
    try:
        # A decorator's wrapper may take other arguments than what it wraps.
        parameters = inspect.signature(call, follow_wrapped=False).parameters
    except (TypeError, ValueError):
        return None
    takes_any = any(it.kind is it.VAR_KEYWORD for it in parameters.values())
    return None if takes_any else frozenset(parameters)


def functions(what: str, given: Mapping[str, object] | None) -> dict[str, Function]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"`{what}` must be a mapping of names to functions")
    table = {}
    for name, call in (given or {}).items():
        if not isinstance(name, str) or not callable(call):
            raise TypeError(f"`{what}[{name!r}]` must be a function, named by a string")
        is_async = any(map(inspect.iscoroutinefunction, (call, type(call).__call__)))
        table[name] = Function(call, is_async, _keywords(call))
    return table


class Host(NamedTuple):
    sources: dict[str, Function]
    models: dict[str, Function]
    hooks: Hooks
    """Only kept alive here, for as long as anything may call them."""


class Caller:
    """One call's loop and context. The core calls its methods, from any thread."""

    __slots__ = ("_context", "_host", "_loop")

    def __init__(self, host: Host, loop: Loop | None) -> None:
        self._host, self._loop, self._context = host, loop, copy_context()

    def source(
        self, name: str, args: tuple[Any, list[Time], list[str]], reply: _native.Reply
    ) -> "Job":
        function = self._host.sources[name]
        values, times, added = args
        given = with_times(values, times)
        # An argument that a reload has added must not break a running function.
        if function.keywords is not None:
            for key in set(added) - function.keywords:
                del given[key]
        call = partial(function.call, **given)
        call_key = (id(self._host), name, repr(values))
        return Job(self._loop, reply, call_key).start(
            function._replace(call=call), self._context
        )

    def model(self, name: str, turn: _native.Assembly, reply: _native.Reply) -> "Job":
        function = self._host.models[name]
        call = partial(function.call, Turn(turn))
        return Job(self._loop, reply, None).start(
            function._replace(call=call), self._context
        )


class Job:
    """One call of a host's function."""

    def __init__(self, loop: Loop | None, reply: _native.Reply, key: Hashable) -> None:
        """Calls with one `key`, unless it is None, do not pile up behind one that is stuck."""
        self._loop, self._reply, self._key = loop, reply, key
        self._work: Work | None = None
        self._task: asyncio.Future[object] | None = None
        self._is_cancelled = False

    def start(self, function: Function, context: Context) -> "Job":
        context = context.copy()
        if function.is_async:
            self._on_loop(context, self._call, function.call, self._watch)
        else:
            job = partial(context.run, self._call, function.call, self._hand_over)
            self._work = _process.current.threads.submit(job, self._key)
        return self

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._work:
            self._work.abandon()
        if task := self._task:
            # A closed loop has nothing left to cancel.
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(task.cancel)

    def _on_loop(self, context: Context, step: Callable[..., None], *args: Any) -> None:
        loop = self._loop or _process.current.own_loop()
        loop.call_soon_threadsafe(step, *args, context=context)

    def _call(
        self, call: Callable[[], object], wait: Callable[[Awaitable[object]], None]
    ) -> None:
        if self._is_cancelled:
            return
        try:
            value = call()
            if inspect.isawaitable(value):
                return wait(value)
        except BaseException as error:  # noqa: BLE001 - it becomes the caller's `__cause__`
            return self._reply.reject(error)
        self._reply.resolve(value)

    def _hand_over(self, value: Awaitable[object]) -> None:
        """A plain function, such as a lambda, has returned something to await."""
        try:
            self._on_loop(copy_context(), self._watch, value)
        except RuntimeError:
            if inspect.iscoroutine(value):
                value.close()
            raise

    def _watch(self, value: Awaitable[object]) -> None:
        self._task = task = asyncio.ensure_future(value)
        _process.current.tasks.add(task)
        task.add_done_callback(self._finish)
        if self._is_cancelled:
            task.cancel()

    def _finish(self, task: asyncio.Future[object]) -> None:
        _process.current.tasks.discard(task)
        self._task = None
        if task.cancelled():
            self._reply.reject(asyncio.CancelledError("its task was cancelled"))
        elif (error := task.exception()) is not None:
            self._reply.reject(error)
        else:
            self._reply.resolve(task.result())


async def finish(call: _native.Call, loop: Loop) -> Any:
    lane = _process.current.lane(loop)
    if not call.advance(lane):
        done: asyncio.Future[None] = loop.create_future()
        try:
            call.spawn(lane, partial(_wake, done))
            await done
        except BaseException:
            call.cancel()
            raise
    return call.result()


def _wake(done: asyncio.Future[None]) -> None:
    def settle() -> None:
        if not done.done():
            done.set_result(None)

    # Nobody is left waiting on a closed loop.
    with suppress(RuntimeError):
        done.get_loop().call_soon_threadsafe(settle)


def block(call: _native.Call) -> Any:
    try:
        call.wait(_process.current.blocking_lane())
    except BaseException:
        call.cancel()
        raise
    return call.result()
