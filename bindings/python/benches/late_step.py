"""A late step of a real conversation, beside `json.dumps` of its body. Usage: late_step.py [FOLDER]

FOLDER is that of `benches/history/run`. The conversation is replayed from its start, as a host would run it: the
history grows by a step between two calls, and each call is given the dict that the last gave as its state.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import promptplan
from harness import ROOT, Data, report

PROJECT = ROOT / "benches/history"
REPLAYS, LATE_STEPS = 3, 50


def requests(transcript: bytes) -> Iterator[tuple[Data, str]]:
    """The data and the time of each request. One was sent before each reply."""
    history: list[Data] = []
    for line in map(json.loads, transcript.splitlines()):
        if line["message"]["role"] == "assistant":
            yield {"conversation": history}, line["at"]
        history.append(line["message"])


async def step(
    prompts: promptplan.Engine, prompt: str, data: Data, now: str, state: Data
) -> tuple[Data, Data]:
    turn = await prompts.assemble(prompt, data, state=state, now=now)
    return turn.body("anthropic"), turn.state or {}


async def replay(prompt: str, transcript: bytes) -> list[tuple[float, float, int]]:
    """For each late step: our seconds, those of `json.dumps`, and the body's bytes."""
    # An engine of its own has seen none of the messages.
    prompts = promptplan.load(PROJECT)
    count = sum(1 for _ in requests(transcript))
    state: Data = {}
    measured = []
    for number, (data, now) in enumerate(requests(transcript), 1):
        given = state
        start = time.perf_counter()
        # The last body is freed here, so that is timed too.
        body, state = await step(prompts, prompt, data, now, given)
        middle = time.perf_counter()
        size = len(json.dumps(body))
        measured.append((middle - start, time.perf_counter() - middle, size))
        if number == count:
            unused = promptplan.load(PROJECT)
            if (body, state) != await step(unused, prompt, data, now, given):
                sys.exit(f"`{prompt}`: a new engine gives another body or state")
    return measured[-LATE_STEPS:]


def main(folder: Path) -> None:
    outline = folder / "coding.jsonl"
    if not outline.is_file():
        print(f"late step: skipped, as there is no `coding.jsonl` in {folder}")
        return
    transcript = subprocess.check_output([folder / "expand", outline])
    warnings.simplefilter("ignore", promptplan.RequestWarning)
    for prompt, goal in (("whole", 1.5), ("cleared", None)):
        replays = (asyncio.run(replay(prompt, transcript)) for _ in range(REPLAYS))
        steps = [measured for replayed in replays for measured in replayed]
        ours, peer, size = map(statistics.median, zip(*steps, strict=True))
        print(
            f"late step of `{prompt}`, beside `json.dumps` of its body of {size // 1000:.0f} KB:"
            f" the peer takes {peer * 1e6:.0f} µs"
        )
        report("`assemble`, `body` and `state`", ours, peer, goal)


if __name__ == "__main__":
    default = ROOT.parent / "shared/transcripts"
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else default)
