"""The projects that the Rust tests keep for this check."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from validator import APIS, Fault, Request

from .cases import Case, Expectation, holds

TESTS = Path(__file__).resolve().parents[2] / "it"


def cases() -> Iterator[Case]:
    for api in APIS:
        prompt = api.removeprefix("openai-")
        yield case("request", "requests", api, prompt, [{}])
        # Some providers cannot enforce this prompt's type.
        yield case("map", "requests", api, f"{prompt}_map", [{}])
        # A second request has an update, lists of parts and, for Claude, stale thinking.
        goals = [{"goal": "first"}, {"goal": "second"}]
        yield case(
            "extended", "conversations", api, prompt, goals, holds("context_update")
        )
        yield case("cut", "histories", api, prompt, [{}], is_cleared)


def case(
    name: str,
    topic: str,
    api: str,
    prompt: str,
    changes: list[dict[str, Any]],
    expectation: Expectation | None = None,
) -> Case:
    project = TESTS / topic / "fixture"
    data = json.loads((project / "data.json").read_text())
    # Gemini's and Bedrock's bodies do not name their model.
    model = re.search(rf'api={api} .*?id="(.+?)"', (project / "main.kdl").read_text())
    assert model, f"{project} has no model for {api}"
    turns = [data | change for change in changes]
    return Case(f"fixtures/{name}", api, model[1], project, prompt, turns, expectation)


def is_cleared(request: Request, _errors: str) -> Iterable[Fault]:
    """On Claude the history's thinking is signed, so the provider is asked to clear."""
    if not re.search("Cleared|clear_tool_uses", json.dumps(request.body.value)):
        yield Fault("$", "lost", "no result is cleared")
