import asyncio
import subprocess
import sys
import textwrap
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]
COMMAND = [sys.executable, "-m", "promptplan"]
# Seconds. Only a failing test waits so long.
PATIENCE = 60
NOW = datetime(2026, 7, 25, 14, tzinfo=UTC)


def one_source(settings="", ty="string"):
    """A project whose prompt `p` prints the source `s`, which takes the input `key`."""
    return f"""
        input key string trust=operator default="k"
        source s {ty} trust=operator {settings} {{ args key; invalidate-on changed }}
        prompt p {{ user text="{{{{ s }}}}" }}
    """


def text(turn):
    parts = (part for message in turn.messages for part in message["content"])
    return "".join(part["text"] for part in parts)


def user(content):
    return {"role": "user", "content": content}


def step(id, result):
    """A call of `read` and its result, in Anthropic's shape."""
    call = {"type": "tool_use", "id": id, "name": "read", "input": {"path": id}}
    return [
        {"role": "assistant", "content": [call]},
        user([{"type": "tool_result", "tool_use_id": id, "content": result}]),
    ]


def statuses(reports):
    return {report["name"]: report["status"] for report in reports}


def soon(awaitable):
    return asyncio.wait_for(awaitable, PATIENCE)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def python(script, *args):
    """Runs a script in an interpreter of its own, which must end well and say nothing."""
    command = [
        sys.executable,
        "-W",
        "ignore::DeprecationWarning",
        "-c",
        textwrap.dedent(script),
        *args,
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


class Clock:
    def __init__(self):
        self.now = NOW

    def __call__(self):
        return self.now

    def advance(self, **length):
        self.now += timedelta(**length)


class Counter:
    """A source that answers `1`, `2` and so on."""

    def __init__(self):
        self.calls = 0

    async def __call__(self, **_):
        self.calls += 1
        return str(self.calls)


class Gate:
    """An async source that waits to be released."""

    def __init__(self):
        self.calls = 0
        self.started, self.released, self.cancelled = (
            asyncio.Event() for _ in range(3)
        )

    async def __call__(self, **_):
        self.calls += 1
        self.started.set()
        try:
            await self.released.wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        return "done"
