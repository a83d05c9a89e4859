"""Calls, message fields, images and cache marks."""

import pytest
from test_support import CLAUDE, body, call, offering, result, rules, say, tool, user
from validator import APIS


def besides_shape(api, spoiled):
    """Some SDK types state a rule too."""
    return rules(api, spoiled) - {"shape"}


@pytest.mark.parametrize("api", APIS)
def test_calls_and_results_are_paired(api):
    assert rules(api, body(api, call(api), result(api))) == set()
    assert rules(api, body(api, call(api))) == {"call-without-result"}
    assert rules(api, body(api, call(api), say(api))) == {"call-without-result"}
    assert rules(api, body(api, say(api, "assistant"), result(api))) == {
        "result-without-call"
    }
    assert rules(api, body(api, call(api), result(api), result(api))) == {
        "result-without-call"
    }


def test_what_may_come_between_a_call_and_its_result():
    def between(api):
        return rules(api, body(api, call(api), say(api), result(api)))

    assert between("openai-responses") == set()
    assert between("anthropic") == {"result-not-first"}
    assert between("openai-chat") == {"call-without-result", "result-without-call"}


def test_responses_may_leave_a_pair_open():
    api = "openai-responses"
    assert rules(api, body(api, call(api) | {"async": True})) == set()
    assert rules(api, body(api, result(api), previous_response_id="r")) == set()


@pytest.mark.parametrize(
    ("api", "good", "bad"),
    [
        ("anthropic", "a-1", "a.1"),
        ("openai-chat", "a" * 40, "a" * 41),
        ("openai-responses", "a" * 64, "a" * 65),
        ("bedrock", "a.1:b", "a|1"),
    ],
)
def test_call_ids(api, good, bad):
    assert rules(api, body(api, call(api, good), result(api, good))) == set()
    assert besides_shape(api, body(api, call(api, bad), result(api, bad))) == {
        "call-id"
    }


@pytest.mark.parametrize("api", APIS)
def test_a_call_id_in_two_turns(api):
    twice = body(api, call(api), result(api), call(api), result(api))
    assert rules(api, twice) == ({"call-id-twice"} if api in CLAUDE else set())


@pytest.mark.parametrize("api", APIS)
def test_a_call_needs_a_name(api):
    assert besides_shape(api, body(api, call(api, name=""), result(api))) == {
        "call-name"
    }


def test_chat_fields():
    api = "openai-chat"
    assert rules(api, body(api, say(api, "assistant") | {"name": "Ada"})) == set()
    assert rules(api, body(api, say(api) | {"name": "Ada E"})) == {"message-name"}
    assert rules(api, body(api, say(api, "assistant") | {"tool_calls": []})) == {
        "empty-tool-calls"
    }


def thinking(api, **fields):
    part = {
        "anthropic": {"type": "thinking", "thinking": "Hm."} | fields,
        "bedrock": {"reasoningContent": {"reasoningText": {"text": "Hm."} | fields}},
    }[api]
    return body(api, {"role": "assistant", "content": [part]})


@pytest.mark.parametrize("api", CLAUDE)
def test_claude_needs_a_signature(api):
    assert rules(api, thinking(api, signature="c2ln")) == set()
    assert rules(api, thinking(api, signature="")) == {"thinking-signature"}
    assert besides_shape(api, thinking(api)) == {"thinking-signature"}


def test_other_models_on_bedrock_need_no_signature():
    assert rules("bedrock", thinking("bedrock"), "deepseek.r1-v1:0") == set()


def png(api, data):
    url = f"data:image/png;base64,{data}"
    return {
        "anthropic": user(
            {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": data},
            }
        ),
        "openai-chat": user({"type": "image_url", "image_url": {"url": url}}),
        "openai-responses": user(
            {"type": "input_image", "image_url": url, "detail": "auto"}
        ),
        "gemini": {"parts": [{"inlineData": {"mimeType": "image/png", "data": data}}]},
        "bedrock": user({"image": {"format": "png", "source": {"bytes": data}}}),
    }[api]


@pytest.mark.parametrize("api", APIS)
def test_an_image_is_of_its_stated_type(api):
    assert rules(api, body(api, png(api, "iVBORw0KGgo="))) == set()
    assert rules(api, body(api, png(api, "/9j/4AAQ"))) == {"image-type"}
    assert rules(api, body(api, png(api, "aGVsbG8="))) == {"image-type"}


def test_an_image_in_a_result_is_checked():
    api = "anthropic"
    answer = result(api)
    answer["content"][0]["content"] = png(api, "/9j/4AAQ")["content"]
    assert rules(api, body(api, call(api), answer)) == {"image-type"}


def mark(ttl="5m"):
    return {"cache_control": {"type": "ephemeral", "ttl": ttl}}


def marked(api, *ttls):
    if api == "bedrock":
        pairs = [
            [{"text": "a"}, {"cachePoint": {"type": "default", "ttl": it}}]
            for it in ttls
        ]
        return body(api, user(*(part for pair in pairs for part in pair)))
    return body(api, user(*({"type": "text", "text": "a"} | mark(it) for it in ttls)))


@pytest.mark.parametrize("api", [*CLAUDE, "openai-chat"])
def test_the_count_and_order_of_marks(api):
    assert rules(api, marked(api, "1h", "1h", "5m", "5m")) == set()
    assert rules(api, marked(api, *["5m"] * 5)) == {"cache-count"}
    assert rules(api, marked(api, "5m", "1h")) == {"cache-order"}


def test_marks_outside_messages_count():
    api = "anthropic"
    assert rules(api, marked(api, *["5m"] * 4) | mark()) == {"cache-count"}
    assert rules(api, marked(api, "1h") | {"tools": [tool(api) | mark()]}) == {
        "cache-order"
    }


def test_a_deferred_tool_has_no_mark():
    api = "anthropic"
    deferred = tool(api, name="later") | {"defer_loading": True}
    assert rules(api, offering(api, tool(api) | mark(), deferred)) == set()
    assert rules(api, offering(api, tool(api), deferred | mark())) == {"cache-deferred"}


@pytest.mark.parametrize(("ttl", "expected"), [("30m", set()), ("12h", {"cache-ttl"})])
def test_the_lifetime_of_a_chat_mark(ttl, expected):
    part = {
        "type": "text",
        "text": "a",
        "prompt_cache_breakpoint": {"mode": "explicit", "ttl": ttl},
    }
    assert rules("openai-chat", body("openai-chat", user(part))) == expected
