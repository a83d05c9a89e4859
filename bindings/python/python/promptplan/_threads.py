"""The threads on which the host's plain functions run."""

import queue
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

_IDLE_SECONDS = 60
# How long each stuck call of a key holds up later ones. It may never return.
_STUCK_SECONDS = 15


def start_thread(name: str, target: Callable[[], object]) -> None:
    threading.Thread(target=target, name=name, daemon=True).start()


@dataclass(eq=False)
class Work:
    """One call. `call` is None once it has returned or been dropped."""

    threads: "Threads"
    call: Callable[[], object] | None
    key: Hashable

    def abandon(self) -> None:
        """Says that nobody waits for its result any more."""
        self.threads.abandon(self)


@dataclass
class _Stuck:
    """The last of a key's `count` abandoned calls, and the calls that wait for it."""

    work: Work
    since: float
    count: int
    waiting: set[Work] = field(default_factory=set)


class Threads:
    """A pool without a bound, so a function that hangs holds up no other, nor the exit.

    Only a call with the key of an abandoned one waits, and then without a thread.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Work] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        # Reentrant, since the collector may cancel a call at any point.
        self._lock = threading.RLock()
        self._stuck: dict[Hashable, _Stuck] = {}

    def submit(self, call: Callable[[], object], key: Hashable) -> Work:
        work = Work(self, call, key)
        with self._lock:
            stuck = self._stuck.get(key)
            if stuck and time.monotonic() - stuck.since < _STUCK_SECONDS * stuck.count:
                stuck.waiting.add(work)
                return work
        self._start(work)
        return work

    def abandon(self, work: Work) -> None:
        with self._lock:
            stuck = self._stuck.get(work.key)
            if stuck and work in stuck.waiting:
                stuck.waiting.remove(work)
                work.call = None
            elif work.call and work.key is not None:
                waiting = stuck.waiting if stuck else set()
                count = stuck.count + 1 if stuck else 1
                self._stuck[work.key] = _Stuck(work, time.monotonic(), count, waiting)

    def _start(self, work: Work) -> None:
        if not self._idle.acquire(blocking=False):
            start_thread("promptplan-source", self._serve)
        self._jobs.put(work)

    def _serve(self) -> None:
        while True:
            try:
                self._run(self._jobs.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return

    def _run(self, work: Work) -> None:
        if work.call:
            work.call()
        with self._lock:
            work.call = None
            stuck = self._stuck.get(work.key)
            released = (
                self._stuck.pop(work.key).waiting
                if stuck and stuck.work is work
                else ()
            )
        self._idle.release()
        for later in released:
            self._start(later)
