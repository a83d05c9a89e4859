"""Makes the fixture of a new format in tests/formats/NUMBER, from the project in tests/formats/1.

Usage: python3 tests/tools/formats.py target/debug/promptplan NUMBER plan|state|history|signed|ledger
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
FIRST = ROOT / "tests/formats/1"
FOLDER = ROOT / "tests/formats" / sys.argv[2]
PLAN = str(FIRST / "plan.json")
COMMAND = Path(sys.argv[1]).resolve()
DATA = json.loads((FIRST / "data.json").read_text("utf-8"))
SENT = ["messages", "tools", "output", "durable", "receipts", "trust"]


def run(*args: str, given: Any = None) -> str:
    return subprocess.run(
        [COMMAND, *args],
        cwd=FOLDER,
        input=json.dumps(given),
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=True,
    ).stdout


def render(prompt: str, data: Any, *flags: str, plan: str = PLAN) -> Any:
    flags = ("--format=json", "--data=-", *flags)
    return json.loads(run("render", plan, prompt, *flags, given=DATA | data))


def sent(assembly: Any) -> Any:
    return {key: assembly[key] for key in SENT if key in assembly}


def save(name: str, value: Any) -> None:
    text = json.dumps(value, indent=1, ensure_ascii=False) + "\n"
    (FOLDER / name).write_bytes(text.encode())


def require(what: str, wanted: set[str], found: set[str]) -> None:
    if lacking := wanted - found:
        sys.exit(f"{what} lacks {', '.join(sorted(lacking))}")


def features(schema: Any, value: Any, place: str, defs: Any) -> Iterator[str]:
    """The fields and variants that `value` uses, each named by its definition."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        name = schema["$ref"].rsplit("/")[-1]
        yield from features(defs[name], value, name, defs)
    for variant in schema.get("oneOf", []) + schema.get("anyOf", []):
        yield from features(variant, value, place, defs)
    if isinstance(value, str) and value in [
        schema.get("const"),
        *schema.get("enum", []),
    ]:
        yield f"{place}.{value}"
    if isinstance(value, list):
        parts = schema.get("prefixItems") or [schema.get("items")] * len(value)
        for part, item in zip(parts, value):
            yield from features(part, item, place, defs)
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        for key, item in value.items():
            if key in fields and item is not None:
                yield f"{place}.{key}"
                yield from features(fields[key], item, f"{place}.{key}", defs)
            else:
                yield from features(
                    schema.get("additionalProperties"), item, place, defs
                )


def offered(schema: Any, place: str) -> Iterator[str]:
    """The fields and variants that a definition has."""
    if isinstance(schema, dict):
        for word in schema.get("enum", []) + [schema.get("const")]:
            yield from [f"{place}.{word}"] if word else []
        for variant in schema.get("oneOf", []):
            yield from offered(variant, place)
        for key, field in schema.get("properties", {}).items():
            yield f"{place}.{key}"
            yield from offered(field, f"{place}.{key}")


def check_plans(plans: list[Any]) -> None:
    schema = json.loads((ROOT / "schema/plan.schema.json").read_text("utf-8"))
    defs = schema["$defs"]
    wanted = {part for name in defs for part in offered(defs[name], name)}
    # A plan leaves its defaults out.
    defaults = "Counter.estimate Dialect.promptplan Form.plain OnError.fail Overflow.clip StaleThinking.drop Ttl.run"
    found = {part for plan in plans for part in features(schema, plan, "", defs)}
    require("the plans", wanted, found | set(defaults.split()))


def make_plan() -> None:
    """A `.kdl` file in the new folder adds what format 1's project lacks."""
    projects = {path.with_suffix(".json"): path for path in FOLDER.glob("*.kdl")}
    projects[FOLDER / "plan.json"] = FIRST / "project"
    for plan, project in projects.items():
        run("build", str(project), "-o", str(plan))
    check_plans([json.loads(plan.read_text("utf-8")) for plan in projects])


def say(role: str, *content: Any) -> Any:
    parts = [
        {"type": "text", "text": part} if isinstance(part, str) else part
        for part in content
    ]
    return {"role": role, "content": parts}


def turns(count: int, words: int = 20) -> list[Any]:
    """A history that ends with the user."""
    roles = ["user", "assistant"] * count
    return [say(role, f"m{n} " * words) for n, role in enumerate(roles[:-1])]


def tool_loop(call: str) -> list[Any]:
    thinking = {
        "type": "thinking",
        "thinking": "I should read it.",
        "signature": "c2ln",
    }
    use = {
        "type": "tool_use",
        "id": call,
        "name": "read",
        "input": {"step": "a", "depth": 0.5},
    }
    result = {
        "type": "tool_result",
        "tool_use_id": call,
        "content": "It says </agenda>.",
    }
    return [say("assistant", thinking, use), say("user", result)]


def make_state() -> None:
    history = turns(4, words=250) + tool_loop("c1")

    def request(minute: int, data: Any, state: Path = FOLDER / "state.json") -> Any:
        now = f"2026-07-25T14:{minute:02}:00Z"
        data = data | {"conversation": history}
        assembly = render("turn", data, f"--now={now}", f"--state={state}")
        return {
            "now": now,
            "data": data,
            **sent(assembly),
            "prefix": assembly["prefix"],
        }

    request(0, {"agenda": "Read.", "notice": "The desk closes at five."})
    click = {"type": "block", "name": "clicked", "args": {"button": "yes"}}
    history += [say("assistant", "Shall I?"), say("user", click)]
    durable = request(20, {"agenda": "Write.", "tick": 1})["durable"]
    history += durable + tool_loop("c2")
    last = request(25, {"agenda": "Write."})["messages"]

    history += [say("assistant", "Written."), say("user", "Thank you.")]
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copy(FOLDER / "state.json", scratch))
        following = request(30, {"agenda": "Rest."}, copy)
    save("conversation.json", {"last": last, "next": following})
    state = (FOLDER / "state.json").read_text("utf-8")
    wanted = "added replayed media held receipts blocks are_copies is_example last_mark has_stale_thinking opening"
    require("the state", set(wanted.split()), set(re.findall(r'"(\w+)":', state)))


class Summarizer(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": "Files were read."}
        choice = {"message": message, "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())


def make_history() -> None:
    """A state of `rules.kdl` that has a summary and cleared results."""
    run("build", "rules.kdl", "-o", "rules.json")
    os.environ["RULES_KEY"] = "none"
    server = HTTPServer(("127.0.0.1", 18431), Summarizer)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    history = [say("user", "Read all the files.")]

    def request(state: Path) -> Any:
        name, call = "read" if history[1:] else "skill", f"c{len(history)}"
        use = {"type": "call", "id": call, "name": name, "arguments": {}}
        result = {"type": "result", "id": call, "content": "</page> word" * 70}
        history.extend([say("assistant", use), say("tool", result)])
        flags = ["--format=json", "--data=-", "--now=2026-07-25T14:00:00Z"]
        data = {"conversation": history}
        args = ["render", "rules.json", "turn", f"--state={state}", *flags]
        return json.loads(run(*args, given=data))

    state = FOLDER / "history.state.json"
    wanted = {"summarized", "cleared"}
    while not wanted <= {edit["kind"] for edit in request(state)["edits"]}:
        pass
    with tempfile.TemporaryDirectory() as scratch:
        following = sent(request(Path(shutil.copy(state, scratch))))
    save("history.next.json", {"data": {"conversation": history}, **following})


def make_signed() -> None:
    """The requests of `features.kdl`, and a signed state of it with a change of tools."""
    run("build", "features.kdl", "-o", "features.json")
    check_plans(
        [
            json.loads(project.with_suffix(".json").read_text("utf-8"))
            for project in [*FOLDER.glob("*.kdl"), FOLDER / "plan"]
        ]
    )
    os.environ["PROMPTPLAN_SIGNING_KEY"] = "k" * 32
    data: dict[str, Any] = {
        "contact": {"name": "Lee", "address": "lee@a.example"},
        "notes": "Be brief.",
        "loose": {"a": "<b>"},
        "count": 86400,
        "mode": "reading",
        "desk_tools": [{"name": "reply", "inputSchema": {"type": "object"}}],
        "pages": [],
        "handbook": "Be kind.",
        "guides": {"guides/AGENTS.md": "Test."},
        "news": "None.",
        "conversation": [
            say("user", "What is new?"),
            say(
                "assistant",
                {"type": "call", "id": "c", "name": "inbox", "arguments": {}},
            ),
            say(
                "tool", {"type": "result", "id": "c", "content": "Mail eve@b.example."}
            ),
        ],
    }

    def request(prompt: str, *flags: str) -> Any:
        args = ["features.json", prompt, "--format=json", "--data=-", *flags]
        return sent(json.loads(run("render", *args, given=data)))

    state = FOLDER / "signed.state.json"
    request("turn", f"--state={state}")
    data["mode"] = "filing"
    data["conversation"] += [say("assistant", "One mail."), say("user", "File it.")]
    request("turn", f"--state={state}")
    data["conversation"] += [say("assistant", "Filed."), say("user", "Thanks.")]
    with tempfile.TemporaryDirectory() as scratch:
        following = request("turn", f"--state={shutil.copy(state, scratch)}")
    requests = {prompt: request(prompt) for prompt in ["listed", "methods", "jinja"]}
    save("signed.json", {"data": data, "next": following, "requests": requests})


def hold(name: str, prompt: str, data: Any, *flags: str, plan: str = PLAN) -> None:
    # With the default age, the first new record would drop all of these.
    kept = ["--ledger-max-age=36500d", "--ledger-max-requests=1000"]
    named = [f"--request={name}", f"--run={prompt}", "--trace-id=4bf92f3577b34da6"]
    data = {"conversation": []} | data
    render(prompt, data, "--ledger=ledger.db", *kept, *named, *flags, plan=plan)


def record(name: str, read: int, written: int, fresh: int = 5) -> None:
    usage = {"input": fresh, "cache_read": read, "cache_write": written, "output": 9}
    run("record", "ledger.db", f"--request={name}", "--usage=-", given=usage)


def call(
    prompt: str, data: Any, usage: tuple[int, ...], *flags: str, plan: str = PLAN
) -> None:
    hold("call", prompt, data, *flags, plan=plan)
    record("call", *usage)


def edited(scratch: Path, old: str, new: str) -> str:
    project = shutil.copytree(
        FIRST / "project", scratch / "project", dirs_exist_ok=True
    )
    for file in project.glob("*.kdl"):
        file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")
    return str(project)


def make_ledger(scratch: Path) -> None:
    missed, uncached = (0, 1000), (0, 0, 1000)
    for name in "ab":
        hold(name, "billed", {}, "--ledger-text")
    for name in "ab":
        record(name, *missed)
    call("billed", {}, missed, "--ledger-text")
    call("billed", {"temper": "glum"}, missed, "--ledger-text")
    call("billed", {"urgent": True}, missed)
    call("billed", {}, (1000, 0))
    call("billed", {}, missed, plan=edited(scratch, "You are", "You feel"))
    call("billed", {}, missed, plan=edited(scratch, "sonnet-5-5", "haiku-4-5"))
    call("billed", {"temper": "terse"}, (0, 0, 100))
    call("unmarked", {}, uncached)
    call("automatic", {}, (0, 0, 2000))

    call("fleeting", {}, missed)
    time.sleep(2)
    call("fleeting", {}, missed)

    call("chatting", {"conversation": turns(4)}, (0, 1100))
    call("chatting", {"conversation": turns(16)}, (0, 1600))
    history = turns(16)
    history[2] = say("user", "Edited.")
    call("chatting", {"conversation": history}, (0, 1600))
    call("chatting", {"conversation": history[4:]}, (0, 1500))
    for count in [4, 8]:
        data = {"conversation": turns(count, words=150)}
        call("chatting", data, (0, 2000), f"--state={scratch / 'state.json'}")

    call("billed", {}, (1000, 0))
    hold("waiting", "billed", {})
    report = json.loads(run("ledger", "ledger.db", "--format=json"))
    del report["prices_date"]
    save("report.json", report)
    api = json.loads((ROOT / "schema/openapi.json").read_text("utf-8"))
    causes = {
        cause["const"] for cause in api["components"]["schemas"]["Cause"]["oneOf"]
    }
    require("the ledger", causes, {cause["cause"] for cause in report["causes"]})


if __name__ == "__main__":
    kind = sys.argv[3]
    FOLDER.mkdir(exist_ok=True)
    if any(FOLDER.glob(f"{kind}.*")):
        sys.exit(f"{FOLDER} has its {kind}, which is never rewritten")
    with tempfile.TemporaryDirectory() as folder:
        makers: dict[str, Callable[[], None]] = {
            "plan": make_plan,
            "state": make_state,
            "history": make_history,
            "signed": make_signed,
            "ledger": lambda: make_ledger(Path(folder)),
        }
        makers[kind]()
