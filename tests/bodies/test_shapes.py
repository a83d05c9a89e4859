"""The SDKs' types, and the command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from test_support import body, call, result, rules, say, user
from validator import APIS, validate


@pytest.mark.parametrize("api", APIS)
def test_unknown_keys_are_faults(api):
    assert rules(api, body(api, say(api))) == set()
    assert rules(api, body(api, colour=1)) == {"unknown-key"}
    assert rules(api, body(api, say(api) | {"created_at": 1})) == {"unknown-key"}


@pytest.mark.parametrize("api", APIS)
def test_a_role_must_be_known(api):
    assert "shape" in rules(api, body(api, say(api, "narrator")))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("junk", [None, 1, "a", [[]], {"a": [None]}])
def test_junk_is_a_fault_and_no_crash(api, junk):
    assert rules(api, junk)
    keys = ("tools", "toolConfig", "system", "messages", "input", "contents")
    assert rules(api, dict.fromkeys(keys, junk))
    assert rules(api, body(api, {"role": junk, "content": [junk], "parts": [junk]}))


@pytest.mark.parametrize(
    ("api", "good", "bad"),
    [
        ("anthropic", {"max_tokens": 2}, {"max_tokens": "2"}),
        ("anthropic", {"temperature": 0, "top_p": 0.5, "top_k": 1}, {"top_k": True}),
        ("openai-chat", {"max_tokens": 2}, {"max_tokens": 2.5}),
        ("openai-responses", {"metadata": {"a": "b"}}, {"metadata": {"a": 1}}),
        (
            "gemini",
            {"generationConfig": {"responseModalities": ["TEXT"]}},
            {"generationConfig": {"mediaResolution": "HUGE"}},
        ),
        (
            "bedrock",
            {"inferenceConfig": {"maxTokens": 1}},
            {"inferenceConfig": {"maxTokens": 0}},
        ),
        ("bedrock", {"system": [{"text": "a"}]}, {"system": [{}]}),
    ],
)
def test_values_are_not_coerced(api, good, bad):
    assert rules(api, body(api, **good)) == set()
    assert rules(api, body(api, **bad)) == {"shape"}


@pytest.mark.parametrize(
    "api", ["anthropic", "openai-chat", "openai-responses", "bedrock"]
)
def test_required_keys(api):
    assert rules(api, body(api, {"role": "user"})) == {"shape"}


def test_null_is_not_absence():
    api = "openai-responses"
    assert rules(api, body(api, call(api) | {"status": None}, result(api))) == {"shape"}


@pytest.mark.parametrize(
    "field",
    [
        {"reasoning": "a"},
        {"reasoning_content": "a"},
        {"reasoning_details": [{}]},
        {"extra_content": {}},
    ],
)
def test_extensions_are_for_chat_only(field):
    message = {"role": "assistant", "content": "Hi."} | field
    assert rules("openai-chat", body("openai-chat", message)) == set()
    assert rules("anthropic", body("anthropic", message)) == {"unknown-key"}


def test_chat_takes_cache_control_only_for_claude():
    part = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}
    marked = body("openai-chat", user(part))
    assert rules("openai-chat", marked, "anthropic/claude-sonnet-4.5") == set()
    assert rules("openai-chat", marked, "gpt-4.1") == {"unknown-key"}


def test_a_fault_in_a_union_has_its_own_path():
    spoiled = body("anthropic", user({"type": "text", "text": "a", "id": "b"}))
    assert [it.path for it in validate("anthropic", spoiled)] == [
        "$.messages[1].content[0].id"
    ]


@pytest.mark.parametrize(
    ("fields", "status", "paths"), [({}, 0, []), ({"a": 1, "b": 2}, 1, ["$.a", "$.b"])]
)
def test_the_command_prints_a_line_for_each_fault(tmp_path, fields, status, paths):
    file = tmp_path / "body.json"
    file.write_text(json.dumps(body("bedrock", **fields)))
    script = Path(__file__).with_name("validate.py")
    done = subprocess.run(
        [sys.executable, script, "bedrock", file, "--model", "m"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == paths
