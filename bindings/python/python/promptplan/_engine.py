"""Loading a project, and all that concerns the whole of it."""

import inspect
import os
from asyncio import get_running_loop, to_thread
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from . import _native, _process
from ._errors import SetupError
from ._host import Host, block, finish, functions
from ._ledger import CacheReport, LedgerEntry, usage_in
from ._run import Run
from ._settings import Hooks, Settings, Status, announce
from ._shapes import ConversationState, Diagnostic
from ._tracing import Tracer
from ._turn import Answer, Turn

StrPath = str | os.PathLike[str]
Now = datetime | str | None
Options = ParamSpec("Options")


class _PlanText(str):
    """Stands where a path would."""


def load(
    path: StrPath,
    *,
    sources: Mapping[str, object] | None = None,
    models: Mapping[str, Callable[[Turn], object]] | None = None,
    watch: bool = False,
    poll: float | timedelta | None = None,
    on_reload: Callable[[Status], object] | None = None,
    allow_breaking_reloads: bool = False,
    allow_exec: bool = False,
    root: StrPath | None = None,
    shared_cache: str | None = None,
    cache_namespace: str | None = None,
    cache_bytes: int | None = None,
    ledger: StrPath | None = None,
    ledger_max_requests: int | None = None,
    ledger_max_age: float | timedelta | None = None,
    ledger_text: bool = False,
    trace_url: str | None = None,
    trace_text: bool = False,
    signing_key: str | bytes | Sequence[str | bytes] | None = None,
    token_counter: Callable[[str], int] | None = None,
    clock: Callable[[], datetime] | None = None,
) -> "Engine":
    """Compiles a `.kdl` file or a folder of them, or reads a built plan. No source runs yet.

    Args:
        sources: A function for each source that has no driver, called with the source's
            arguments as keywords. An async one runs in the caller's event loop and a plain
            one on a thread, both with the caller's context variables.
        models: Functions that make the calls to declared models, in place of our client.
        watch: Reloads whenever the project's files change.
        poll: Watches, and also reads the files every so many seconds.
        on_reload: Called after each reload that changes the status, on the watcher's thread.
        allow_breaking_reloads: Accepts a reload that removes a prompt, say.
        allow_exec: Lets `exec` sources run programs.
        root: Where `file` sources, programs and tokenizers are found from.
        shared_cache: The URL of a Redis or Valkey that replicas keep the cache in.
        cache_namespace: Needed with it: a name that only this deployment's replicas use.
        cache_bytes: Bounds the in-process cache, by default at 64 MiB.
        ledger: Keeps the ledger in this SQLite file, in place of memory.
        ledger_max_requests: How many requests the ledger keeps.
        ledger_max_age: For how many seconds it keeps one.
        ledger_text: Keeps prompts' text there, so that a miss can quote what changed.
        trace_url: Makes links in its report, as in `https://traces.example/{trace_id}`.
        trace_text: Puts each request's text in its OpenTelemetry span.
        signing_key: A secret of at least 32 bytes that signs states and stored blocks, so
            that clients may hold them. Of several, the first signs and all are accepted.
        token_counter: Counts tokens for the prompts that say `tokenizer=host`.
        clock: Replaces the system's clock, for tests.
    """
    _expect_plain(on_reload=on_reload, token_counter=token_counter, clock=clock)
    host = Host(functions("sources", sources), functions("models", models), Hooks())
    settings = Settings(
        origin=path if isinstance(path, _PlanText) else Path(path).absolute(),
        root=_anchored(root),
        sources=list(host.sources),
        models=list(host.models),
        watch=watch,
        poll=_length(poll),
        allow_breaking_reloads=allow_breaking_reloads,
        allow_exec=allow_exec,
        shared_cache=shared_cache,
        cache_namespace=cache_namespace,
        cache_bytes=cache_bytes,
        ledger=_anchored(ledger),
        ledger_max_requests=ledger_max_requests,
        ledger_max_age=_length(ledger_max_age),
        ledger_text=ledger_text,
        trace_url=trace_url,
        trace_text=trace_text,
        signing_keys=_keys(signing_key),
        on_reload=host.hooks.lend(partial(announce, on_reload)),
        clock=host.hooks.lend(clock),
        token_counter=host.hooks.lend(token_counter),
    )
    return Engine(settings, host)


def _for_plan_text(
    load: Callable[Concatenate[StrPath, Options], "Engine"],
) -> Callable[Concatenate[str, Options], "Engine"]:
    """Lets a type checker see `load`'s options on `load_plan` too."""

    def load_plan(
        text: str, /, *args: Options.args, **options: Options.kwargs
    ) -> "Engine":
        """Loads the text of a built plan, such as a package's resource. It takes the options of `load`."""
        if not isinstance(text, str):
            raise TypeError("the plan must be a string")
        return load(_PlanText(text), *args, **options)

    return load_plan


load_plan = _for_plan_text(load)


def _anchored(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path).absolute()


def _keys(given: object) -> list[bytes]:
    if given is None:
        return []
    keys: Sequence[Any] = (
        given if isinstance(given, list | tuple) and given else [given]
    )
    if not all(isinstance(key, str | bytes) for key in keys):
        raise TypeError("`signing_key` must be a string or bytes, or a list of those")
    return [key.encode() if isinstance(key, str) else key for key in keys]


def _length(given: float | timedelta | None) -> Any:
    """What is no length of time is passed on as it is, for `Settings` to refuse by name."""
    if isinstance(given, int | float) and not isinstance(given, bool):
        with suppress(OverflowError, ValueError):
            return timedelta(seconds=given)
    return given


def _expect_plain(**given: object) -> None:
    for name, value in given.items():
        is_plain = callable(value) and not inspect.iscoroutinefunction(value)
        if value is not None and not is_plain:
            raise TypeError(f"`{name}` must be a function that is not async")


def check(path: StrPath) -> list[Diagnostic]:
    """A project's errors and warnings. No source runs."""
    return _native.check(path)


def build(path: StrPath) -> str:
    """A project's plan as JSON, for `load_plan`, or for `load` once it is in a file."""
    return _native.build(path)


class Engine:
    """A loaded project, with its sources and their cache. Any thread or event loop may use it."""

    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings, self._host = settings, host
        self._tracer = Tracer(with_text=settings.trace_text)
        self._native: _native.Engine | None = _native.Engine(settings)

    def run(
        self, *, now: Now = None, id: str | None = None, trace_id: str | None = None
    ) -> Run:
        """Starts a run.

        `now` is the time that its templates see, and expires nothing. The ledger lists the
        run under `id`, which is otherwise random, and keeps `trace_id` beside it, which is
        otherwise that of the current OpenTelemetry span.
        """
        return Run(self._engine().run(now, id, trace_id), self._host, self._tracer)

    async def assemble(
        self,
        prompt: str,
        data: object = None,
        *,
        state: ConversationState | None = None,
        model: str | None = None,
        now: Now = None,
        id: str | None = None,
        trace_id: str | None = None,
    ) -> Turn:
        """`Run.assemble`, in a run of its own."""
        run = self.run(now=now, id=id, trace_id=trace_id)
        return await run.assemble(prompt, data, state=state, model=model)

    def assemble_blocking(
        self,
        prompt: str,
        data: object = None,
        *,
        state: ConversationState | None = None,
        model: str | None = None,
        now: Now = None,
        id: str | None = None,
        trace_id: str | None = None,
    ) -> Turn:
        """`assemble`, blocking the thread."""
        run = self.run(now=now, id=id, trace_id=trace_id)
        return run.assemble_blocking(prompt, data, state=state, model=model)

    async def send(
        self,
        prompt: str,
        data: object = None,
        *,
        state: ConversationState | None = None,
        model: str | None = None,
        now: Now = None,
        id: str | None = None,
        trace_id: str | None = None,
    ) -> Answer:
        """`Run.send`, in a run of its own."""
        run = self.run(now=now, id=id, trace_id=trace_id)
        return await run.send(prompt, data, state=state, model=model)

    def send_blocking(
        self,
        prompt: str,
        data: object = None,
        *,
        state: ConversationState | None = None,
        model: str | None = None,
        now: Now = None,
        id: str | None = None,
        trace_id: str | None = None,
    ) -> Answer:
        """`send`, blocking the thread."""
        run = self.run(now=now, id=id, trace_id=trace_id)
        return run.send_blocking(prompt, data, state=state, model=model)

    def invalidate(self, event: str, args: object = None) -> None:
        """Drops the cached values that have `invalidate-on` this event and these arguments.

        Once it has returned, no new run sees an older value. It waits for nothing but a
        `shared_cache`; with one, call `invalidate_async` in an event loop.
        """
        block(self._engine().invalidate(event, args))

    async def invalidate_async(self, event: str, args: object = None) -> None:
        """`invalidate`, leaving the event loop free while a shared cache is told."""
        await finish(self._engine().invalidate(event, args), get_running_loop())

    def record(self, turn: Turn, usage: object) -> LedgerEntry:
        """Enters a request in the ledger, and gives its cost and why it missed the cache.

        `usage` is a provider's or a framework's usage, or the whole response. It waits for
        nothing but a `ledger` file; with one, call `record_async` in an event loop.
        """
        if not isinstance(turn, Turn):
            raise TypeError("`turn` must be what `assemble` returned")
        with self._tracer.span("record") as span:
            entry, attributes = self._engine().record(turn._assembly, usage_in(usage))
            span.describe(lambda: attributes)
            return entry

    async def record_async(self, turn: Turn, usage: object) -> LedgerEntry:
        """`record`, leaving the event loop free while a file is written."""
        return await to_thread(self.record, turn, usage)

    def sign(self, stored: object) -> Any:
        """A signed copy of a state, or of a list of messages that holds stored blocks.

        Give it only what is your own: events that you make, and what you stored unsigned.
        """
        return self._engine().sign(stored)

    def cache_report(self) -> CacheReport:
        """What the recorded requests cost: in total, over time, by run, by cause and by block."""
        return self._engine().cache_report()

    def reload(self) -> None:
        """Loads the project again. On an error, the last good plan stays."""
        self._engine().reload()

    def status(self) -> Status:
        """Which plan is in use, and why a newer one is not."""
        return Status(*self._engine().status())

    def names(self) -> list[str]:
        """The names of the prompts, sorted."""
        return self._engine().prompts()

    def close(self) -> None:
        """Lets go of the watcher and the cache, once the runs under way have ended."""
        self._native = None

    def _engine(self) -> _native.Engine:
        if (native := self._native) is None:
            raise SetupError("these prompts are closed")
        return self._load_after_fork() if native.is_inherited else native

    def _load_after_fork(self) -> _native.Engine:
        """The parent's engine rests on threads and locks that did not come along."""
        if self._settings.ledger:
            raise SetupError(
                "an open ledger file cannot cross a fork; load after forking"
            )
        with _process.current.lock:
            if self._native and self._native.is_inherited:
                self._native = _native.Engine(self._settings)
        return self._engine()

    def __enter__(self) -> "Engine":  # noqa: PYI034 - `Self` needs Python 3.11
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Engine":  # noqa: PYI034
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> "Engine":
        """Like a client, it is shared by the copies of whatever holds it."""
        return self

    def __repr__(self) -> str:
        origin = self._settings.origin
        return (
            f"<Engine of {repr(str(origin)) if isinstance(origin, Path) else 'a plan'}>"
        )
