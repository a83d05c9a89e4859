"""seed.py BINARY: fills each target's corpus from the repository's tests, fixtures and docs."""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RUST_STRING = re.compile(r'r(#+)"(.*?)"\1|"((?:[^"\\]|\\.)*)"', re.DOTALL)
DECLARATION = re.compile(r"^\s*(prompt|block|input|source) \w", re.MULTILINE)


def read(*patterns: str) -> Iterator[str]:
    for pattern in patterns:
        for path in sorted(ROOT.glob(pattern)):
            yield path.read_text(encoding="utf-8", errors="replace")


def unescape(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 16))
    return {"n": "\n", "r": "\r", "t": "\t", "\n": ""}.get(escape[2], escape[2])


def rust_strings(*patterns: str) -> Iterator[str]:
    for source in read(*patterns):
        for _, raw, plain in RUST_STRING.findall(source):
            yield raw or re.sub(r"\\u\{(\w+)\}|\\(.)", unescape, plain, flags=re.DOTALL)


def projects() -> Iterator[str]:
    yield from read(
        "tests/it/**/*.kdl", "tests/diagnostics/*.kdl", "tests/fuzz/projects/*.kdl"
    )
    for page in read("README.md", "docs/*.md"):
        yield from re.findall(r"^```kdl.*?\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    yield from filter(DECLARATION.search, rust_strings("tests/it/**/*.rs"))


def histories() -> Iterator[list[Any]]:
    """Each list of messages that a fixture or a `json!` spells out."""
    for source in read(
        "src/runtime/providers/**/*.rs", "tests/it/**/*.rs", "tests/it/*/fixture/*.json"
    ):
        source = re.sub(r",(\s*[\]}])", r"\1", source).replace("EVIL", "</system>")
        for start in re.finditer(r'\[\s*\{\s*"(role|type)"', source):
            try:
                yield json.JSONDecoder().raw_decode(source, start.start())[0]
            except ValueError:
                continue


def succeeds(*args: str | Path) -> bool:
    return (
        subprocess.run(
            [sys.argv[1], *args], capture_output=True, check=False
        ).returncode
        == 0
    )


def plans(folder: Path) -> Iterator[Any]:
    project, plan = folder / "main.kdl", folder / "plan.json"
    for text in set(projects()):
        # The targets are built without OpenAI's token counters.
        project.write_text(text.replace("gpt-5.6", "gpt-6"), encoding="utf-8")
        if "prompt " in text and succeeds("build", project, "-o", plan):
            yield json.loads(plan.read_text(encoding="utf-8"))


def turns() -> list[dict[str, Any]]:
    """A conversation in which the history grows and each value changes."""
    fixture = json.loads(next(read("tests/it/conversations/fixture/data.json")))
    history = fixture["conversation"] + [
        {"role": "assistant", "content": "It is dry."},
        {
            "role": "user",
            "content": [
                {"type": "rendered", "name": "event", "text": "<event>\nrain\n</event>"}
            ],
        },
        {"role": "assistant", "content": "Now it rains."},
        {
            "role": "user",
            "content": [
                {"type": "block", "name": "clicked", "args": {"button": "</note>"}}
            ],
        },
    ]
    changes: list[dict[str, Any]] = [
        {"earlier": history[:2], "notes": ["a"]},
        {
            "earlier": history[:2],
            "notes": ["a", "b"],
            "files": ["https://example.test/a.png"],
        },
        {"earlier": history[:2], "notes": ["b"], "goal": "Warn."},
        {"earlier": history[:2], "event": "rain"},
        {"notes": ["a", "b", "c"], "event": "sun"},
    ]
    return [
        {"conversation": history[:end], **change}
        for end, change in zip([1, 3, 5, 6, 9], changes)
    ]


def states(folder: Path) -> Iterator[Any]:
    conversation, data = turns(), folder / "data.json"
    for prompt in ["chat", "tight"]:
        yield {"prompt": prompt, "state": {"conversation": {}}, "turns": conversation}
        state = folder / f"{prompt}.json"
        for index, turn in enumerate(conversation):
            data.write_text(json.dumps(turn), encoding="utf-8")
            flags: list[str | Path] = [
                "--data",
                data,
                "--state",
                state,
                "--now",
                "2026-07-25T13:50:00Z",
            ]
            if not succeeds("render", HERE / "projects/state.kdl", prompt, *flags):
                sys.exit(f"turn {index} of `{prompt}` does not render")
            stored = json.loads(state.read_text(encoding="utf-8"))
            yield {
                "prompt": prompt,
                "state": stored,
                "turns": conversation[index : index + 2],
            }


def write(target: str, seeds: Iterator[Any]) -> None:
    corpus = HERE / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    texts = {
        seed if isinstance(seed, str) else json.dumps(seed, separators=(",", ":"))
        for seed in seeds
    }
    for text in texts:
        content = text.encode(errors="replace")
        (corpus / hashlib.sha1(content).hexdigest()).write_bytes(content)
    print(f"{target}: {len(texts)} seeds", file=sys.stderr)


def main() -> None:
    write("kdl", projects())
    write("kdl", rust_strings("src/compiler/syntax/kdl/tests/*.rs", "tests/it/fmt.rs"))
    write(
        "guard",
        (
            text
            for text in rust_strings("src/runtime/guard/tests/*.rs")
            if re.search("[«⟦]", text)
        ),
    )
    write("history", histories())
    with tempfile.TemporaryDirectory() as folder:
        write("state", states(Path(folder)))
        write("plan", plans(Path(folder)))


if __name__ == "__main__":
    main()
