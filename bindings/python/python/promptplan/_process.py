"""The threads that all the engines of a process share. They start when first needed."""

import asyncio
import atexit
import os
import threading
from contextlib import suppress
from weakref import WeakKeyDictionary

from . import _native
from ._threads import Threads, start_thread

Loop = asyncio.AbstractEventLoop


class Process:
    def __init__(self) -> None:
        self.threads = Threads()
        self.lock = threading.RLock()
        self.tasks: set[asyncio.Future[object]] = set()
        """A loop keeps only weak references to its tasks."""
        self._lanes: WeakKeyDictionary[Loop, _native.Lane] = WeakKeyDictionary()
        self._blocking_lane: _native.Lane | None = None
        self._own_loop: Loop | None = None

    def lane(self, loop: Loop) -> _native.Lane:
        if lane := self._lanes.get(loop):
            return lane
        with self.lock:
            for closed in [other for other in self._lanes if other.is_closed()]:
                del self._lanes[closed]
            return self._lanes.setdefault(loop, _native.Lane())

    def blocking_lane(self) -> _native.Lane:
        if self._blocking_lane is None:
            with self.lock:
                self._blocking_lane = self._blocking_lane or _native.Lane()
        return self._blocking_lane

    def is_on_own_loop(self) -> bool:
        return bool(self._own_loop) and asyncio._get_running_loop() is self._own_loop

    def own_loop(self) -> Loop:
        """Where the async functions of blocking calls run. It lasts, as their clients do."""
        with self.lock:
            if self._own_loop is None:
                loop = asyncio.new_event_loop()
                start_thread("promptplan-loop", lambda: _serve(loop))
                self._own_loop = loop
            return self._own_loop


def _serve(loop: Loop) -> None:
    while True:
        # These stop a loop, but the call that they belong to has been told already.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


current = Process()
_inherited: list[Process] = []


def _after_fork() -> None:
    global current
    _native.after_fork()
    # Kept, since finalising the parent's loop would unregister its sockets there too.
    _inherited.append(current)
    current = Process()


atexit.register(_native.before_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
