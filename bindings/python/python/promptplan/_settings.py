"""What `load` was given, in the form that the native engine reads."""

import logging
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import timedelta
from pathlib import Path
from typing import Any

from ._errors import Error

log = logging.getLogger("promptplan")


@dataclass(frozen=True)
class Status:
    """Which plan is in use."""

    plan: str
    """Its hash."""
    generation: int
    """1 for the first plan, and one more for each that has replaced it."""
    error: Error | None
    """Why the files as they are now are not in use."""


@dataclass(frozen=True)
class Settings:
    origin: Path | str
    """A project or a built plan on disk, or else a plan's text."""
    root: Path | None
    sources: list[str]
    models: list[str]
    watch: bool
    poll: timedelta | None
    allow_breaking_reloads: bool
    allow_exec: bool
    shared_cache: str | None
    cache_namespace: str | None
    cache_bytes: int | None
    ledger: Path | None
    ledger_max_requests: int | None
    ledger_max_age: timedelta | None
    ledger_text: bool
    trace_url: str | None
    trace_text: bool
    signing_keys: list[bytes] = field(repr=False)
    on_reload: Callable[..., object] | None
    clock: Callable[..., object] | None
    token_counter: Callable[..., object] | None

    def __post_init__(self) -> None:
        for setting in fields(self):
            words, holds = _RULES.get(setting.type, ("", None))
            if holds and not holds(getattr(self, setting.name)):
                raise TypeError(f"`{setting.name}` must be {words}")


# By a setting's type: what it must be, in words, and the test for that.
_RULES: dict[object, tuple[str, Callable[[Any], bool]]] = {
    bool: ("`True` or `False`", lambda it: isinstance(it, bool)),
    str | None: ("a string", lambda it: isinstance(it, str | None)),
    int | None: (
        "a whole number",
        lambda it: it is None or (type(it) is int and 0 <= it < 2**64),
    ),
    timedelta | None: (
        "a timedelta or a number of seconds, above 0",
        lambda it: it is None or (isinstance(it, timedelta) and it > timedelta()),
    ),
}


class Hooks:
    """Owns the functions that the core calls directly, and lends it weak references.

    A host's method usually leads back to its `Engine`. The garbage collector could
    not follow such a cycle through the core, and the watcher would never stop.
    """

    def __init__(self) -> None:
        self.functions: list[Callable[..., object]] = []

    def lend(
        self, function: Callable[..., object] | None
    ) -> Callable[..., object] | None:
        if function is None:
            return None
        index, owner = len(self.functions), weakref.ref(self)
        self.functions.append(function)

        def call(*args: object) -> object:
            hooks = owner()
            return hooks and hooks.functions[index](*args)

        return call


def announce(listener: Callable[[Status], object] | None, *values: Any) -> None:
    status = Status(*values)
    if status.error:
        log.warning("the last good plan stays:\n%s", status.error)
    else:
        log.info("plan %d is in use", status.generation)
    if listener:
        try:
            listener(status)
        except Exception:
            log.exception("`on_reload` failed")
