"""One request to render, and how it is run and judged."""

import json
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from validator import Fault, Node, Request, validate

MODELS = {
    "anthropic": "claude-sonnet-4-5",
    "openai-chat": "gpt-4.1",
    "openai-responses": "gpt-5.6",
    "gemini": "gemini-3.5-flash",
    "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
}

# Takes the request and the command's standard error.
Expectation = Callable[[Request, str], Iterable[Fault]]


@dataclass(frozen=True)
class Case:
    name: str
    api: str
    model: str
    # A folder, or KDL text.
    project: Path | str
    prompt: str
    # Each is rendered in turn, with one conversation state if there are several.
    data: list[dict[str, Any]]
    expectation: Expectation | None = None
    must_refuse: bool = False


@dataclass(frozen=True)
class Outcome:
    status: int
    body: str
    errors: str


def inline_case(
    name: str,
    api: str,
    kdl: str,
    data: dict[str, Any],
    expectation: Expectation | None = None,
) -> Case:
    """A case whose KDL has a prompt `p`, for a model `m` that is added here."""
    model = f'model m api={api} id="{MODELS[api]}" max-output-tokens=100\n'
    return Case(name, api, MODELS[api], model + kdl, "p", [data], expectation)


def holds(*texts: str) -> Expectation:
    """Stops a body from passing by the loss of what the case is about."""

    def expectation(request: Request, _errors: str) -> Iterable[Fault]:
        body = json.dumps(request.body.value, ensure_ascii=False)
        return [
            Fault("$", "lost", f"the body lacks {it!r}")
            for it in texts
            if it not in body
        ]

    return expectation


@dataclass(frozen=True)
class Renderer:
    binary: Path
    # Keeps each case's inputs and outputs, to be read after a failure.
    folder: Path

    def render(self, case: Case) -> Outcome:
        folder = self.folder / case.name / case.api
        folder.mkdir(parents=True)
        project = case.project
        if isinstance(project, str):
            (folder / "main.kdl").write_text(project)
            project = folder / "main.kdl"
        command = [str(self.binary), "render", str(project), case.prompt]
        command += ["--data", str(folder / "data.json"), "--format", case.api]
        if len(case.data) > 1:
            command += ["--state", str(folder / "state.json")]
        for data in case.data:
            (folder / "data.json").write_text(json.dumps(data))
            done = subprocess.run(
                command, capture_output=True, encoding="utf-8", timeout=60, check=False
            )
            if done.returncode:
                break
        (folder / "body.json").write_text(done.stdout)
        (folder / "stderr.txt").write_text(done.stderr)
        return Outcome(done.returncode, done.stdout, done.stderr)


def judge(case: Case, outcome: Outcome) -> list[Fault]:
    if outcome.status:
        # Rust exits with 101 on a panic.
        crashed = outcome.status < 0 or outcome.status == 101
        if case.must_refuse and not crashed:
            return []
        cause = " ".join(outcome.errors.split())[:160]
        return [Fault("$", "crashed" if crashed else "refused", cause)]
    if case.must_refuse:
        return [Fault("$", "not-refused", "this input must be an error")]
    try:
        body = json.loads(outcome.body)
    except ValueError as error:
        return [Fault("$", "not-json", str(error))]
    faults = validate(case.api, body, case.model)
    if case.expectation:
        faults += case.expectation(
            Request(case.api, Node(body), case.model), outcome.errors
        )
    return faults
