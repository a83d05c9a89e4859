"""The scenario that every adapter runs, and the judge of what it sent.

An agent starts from a history with an interrupted call, and reads files in a loop with thinking. One file is full of
delimiters, the block `mode` changes at the third step, and a long result is cleared later on. The agent also has a tool
`clock`, which the project does not declare.
"""

import json
import subprocess
import tempfile
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from meaning import Item, meaning
from replies import WRITERS, Json, Reply

HERE = Path(__file__).resolve().parent
PROJECT = HERE / "main.kdl"
SCENARIO = json.loads((HERE / "scenario.json").read_text(encoding="utf-8"))
_LONG = SCENARIO["long_file"]
FILES: dict[str, str] = {
    **SCENARIO["files"],
    _LONG["path"]: _LONG["line"] * _LONG["lines"],
}
MODES: list[str] = [step["mode"] for step in SCENARIO["steps"]]
REPLIES = [
    Reply(
        number,
        step["thinking"],
        step.get("text"),
        step.get("call") and "read",
        {"path": step.get("call")},
    )
    for number, step in enumerate(SCENARIO["steps"], start=1)
]
# The API and the id of each of the project's models.
MODELS = {
    "claude": ("anthropic", "claude-sonnet-4-5"),
    "bound": ("anthropic", "claude-sonnet-5-5"),
    "responses": ("openai-responses", "gpt-5.6"),
    "chat": ("openai-chat", "gpt-5.2"),
    "bedrock": ("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
}


def plain_loop(binary: str, model: str) -> list[Json]:
    """The bodies of a host that runs the loop itself, and hands each to the provider's SDK."""
    api, model_id = MODELS[model]
    history = [_opening(entry) for entry in SCENARIO["history"]]
    bodies = []
    with tempfile.TemporaryDirectory() as folder:
        command = [
            binary,
            "render",
            str(PROJECT),
            "turn",
            "--data",
            "-",
            "--model",
            model,
            "--format",
            api,
        ]
        for mode, reply in zip(MODES, REPLIES, strict=True):
            data = json.dumps({"conversation": history, "mode": mode}).encode()
            ran = subprocess.run(
                [*command, "--state", f"{folder}/state"],
                input=data,
                capture_output=True,
                check=True,
            )
            bodies.append(json.loads(ran.stdout))
            history += _as_messages(api, WRITERS[api](reply, model_id))
            if reply.tool and reply.arguments:
                result = {
                    "type": "result",
                    "id": reply.call_id,
                    "content": FILES[reply.arguments["path"]],
                }
                history.append({"role": "tool", "content": [result]})
    return bodies


def _opening(entry: Json) -> Json:
    if "user" in entry:
        return {"role": "user", "content": entry["user"]}
    return {"role": "assistant", "content": [{"type": "call", **entry["call"]}]}


def _as_messages(api: str, whole: Json) -> list[Any]:
    if api == "openai-responses":
        return list(whole["output"])
    if api == "anthropic":
        return [{"role": "assistant", "content": whole["content"]}]
    return [
        whole["choices"][0]["message"]
        if api == "openai-chat"
        else whole["output"]["message"]
    ]


def faults(binary: str, model: str, bodies: list[Json]) -> list[str]:
    """How an adapter's bodies differ from the plain loop's, and where one fails to extend the one before."""
    plain = plain_loop(binary, model)
    if len(bodies) != len(plain):
        return [f"{len(bodies)} requests were sent, and not {len(plain)}"]
    found = []
    sent = [meaning(body) for body in bodies]
    for step, (items, body, expected) in enumerate(
        zip(sent, bodies, plain, strict=True), start=1
    ):
        declared = [item for item in items if not _is_undeclared_tool(item)]
        if len(declared) != len(items) - 1:
            found.append(f"step {step}: the tool `clock` is not on offer")
        pairs = zip_longest(
            map(_comparable, declared), map(_comparable, meaning(expected))
        )
        found += [
            f"step {step}: sent {ours!s:.400}, and not {theirs!s:.400}"
            for ours, theirs in pairs
            if ours != theirs
        ][:1]
        if body.get("context_management") != expected.get("context_management"):
            found.append(
                f"step {step}: its `context_management` is {body.get('context_management')}"
            )
    breaks = [
        step + 1
        for step in range(1, len(sent))
        if not _extends(sent[step], sent[step - 1])
    ]
    clearings = [
        step + 1
        for step in range(1, len(sent))
        if _cleared(sent[step]) > _cleared(sent[step - 1])
    ]
    if breaks != clearings:
        found.append(
            f"the prefix broke at steps {breaks}, and results were cleared at {clearings}"
        )
    if not clearings and "context_management" not in bodies[-1]:
        found.append("nothing was cleared")
    return found


def _is_undeclared_tool(item: Item) -> bool:
    return item.kind == "tool" and item.content[0] == "clock"


def _comparable(item: Item) -> Item:
    """A framework may give the interrupted call a result in its own words, before an adapter sees it."""
    is_interrupted = item.kind == "result" and item.content[0] == "call_0"
    return replace(item, content=("call_0",)) if is_interrupted else item


def _extends(items: list[Item], earlier: list[Item]) -> bool:
    return [replace(it, mark=None) for it in items[: len(earlier)]] == [
        replace(it, mark=None) for it in earlier
    ]


def _cleared(items: list[Item]) -> int:
    return sum(
        item.kind == "result" and str(item.content[1]).startswith("[Cleared")
        for item in items
    )
