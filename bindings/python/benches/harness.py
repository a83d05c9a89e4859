"""What the benchmarks share: prose, a project from text, and a race against a peer."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import promptplan

ROOT = Path(__file__).resolve().parents[3]
ROUNDS = 21

Data = dict[str, Any]
Peer = Callable[[Data], Callable[[], list[str]]]
"""Prepares a call, untimed. The call gives the text of each message."""


def words() -> list[str]:
    """The prose of the Rust benchmarks."""
    command = [sys.executable, "-X", "utf8", str(ROOT / "benches/peers/prose.py")]
    return subprocess.check_output(command).decode().split()


def load(kdl: str) -> promptplan.Engine:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.kdl").write_text(kdl, encoding="utf-8")
        return promptplan.load(folder)


def report(name: str, seconds: float, peer: float, goal: float | None) -> None:
    """`goal` is the most that our time may be, over the peer's."""
    ratio = seconds / peer
    line = f"  {name}: {seconds * 1e6:.0f} µs, {ratio:.3f} of the peer's time"
    if goal is not None:
        line += f" (goal: at most {goal}): {'met' if ratio <= goal else 'MISSED'}"
    print(line, flush=True)


def _texts(turn: promptplan.Turn) -> list[str]:
    return [message["content"][0]["text"] for message in turn.messages]


async def _seconds(call: Awaitable[object]) -> float:
    start = time.perf_counter()
    await call
    return time.perf_counter() - start


async def race(
    what: str,
    peer: Peer,
    prompts: promptplan.Engine,
    supply: Iterator[Data],
    *,
    calls: tuple[int, int],
    goal: float | None,
) -> None:
    """Times the peer and the prompt `p` by turns. `calls` says how often each is called in a round.

    Our time covers all that a host pays: Python objects in, and messages out as dicts.
    """

    async def theirs(prepared: Callable[[], list[str]]) -> list[str]:
        return prepared()

    async def awaited(data: Data) -> list[str]:
        return _texts(await prompts.assemble("p", data))

    async def blocking(data: Data) -> list[str]:
        return _texts(prompts.assemble_blocking("p", data))

    ours = {"`assemble`": awaited, "`assemble_blocking`": blocking}
    peer_times: list[float] = []
    our_times: dict[str, list[float]] = {name: [] for name in ours}
    for _ in range(ROUNDS):
        for prepared in list(map(peer, islice(supply, calls[0]))):
            peer_times.append(await _seconds(theirs(prepared)))
        for name, call in ours.items():
            for data in list(islice(supply, calls[1])):
                our_times[name].append(await _seconds(call(data)))

    for call, data in zip(ours.values(), supply, strict=False):
        expected = peer(data)()
        if await call(data) != expected:
            sys.exit(f"{what}: the outputs differ")
    base = statistics.median(peer_times)
    size = f"{len(expected)} messages, {sum(map(len, expected)) // 1000} KB"
    print(f"{what}: both give the same {size}; the peer takes {base * 1e6:.0f} µs")
    for name, times in our_times.items():
        report(name, statistics.median(times), base, goal)
