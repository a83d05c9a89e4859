"""Spans, as an in-memory exporter gets them, and the options of a call."""

import json

import promptplan
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import user

KDL = """
    model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=64
    model backup api=openai-chat id="gpt-5.2"
    input conversation messages trust=user
    input event string? trust=operator
    source ticket string ttl="5m"
    source weather string on-error=omit
    block ticket tag=ticket text="{{ ticket }}"
    block weather tag=weather text="{{ weather }}"
    block event tag=event when="event" text="{{ event }} on {{ model }}"
    prompt turn model=main {
        system { use ticket weather }
        history conversation { accept event }
        user durable=#true { use event }
    }
"""
DATA = {"conversation": [user("My secret.")]}
USAGE = {"input_tokens": 5, "cache_read_input_tokens": 70, "output_tokens": 2}


def ticket():
    with trace.get_tracer("host").start_as_current_span("query"):
        return "A private ticket."


def weather():
    raise OSError("a private reason")


@pytest.fixture
def spans():
    """Gives the spans that have ended. A process can set its tracer provider only once."""
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    exporter = InMemorySpanExporter()
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    yield exporter.get_finished_spans
    exporter.export = lambda _: None


@pytest.fixture
def loaded(load):
    sources = {"ticket": ticket, "weather": weather}
    return lambda **options: load(KDL, sources=sources, **options)


@pytest.mark.anyio
async def test_spans_say_which_prompt_was_used_and_hold_no_text(loaded, spans):
    prompts = loaded()
    with trace.get_tracer("host").start_as_current_span("request") as request:
        turn = await prompts.assemble("turn", DATA)
        entry = await prompts.record_async(turn, USAGE)
    named = {span.name: span for span in spans()}
    assembled, recorded = named["assemble turn"], named["record"]
    assert named["query"].parent.span_id == assembled.context.span_id
    assert {it.parent.span_id for it in (assembled, recorded)} == {
        request.context.span_id
    }
    assert entry["trace_id"] == trace.format_trace_id(request.context.trace_id)
    assert (
        dict(assembled.attributes).items()
        >= {
            "gen_ai.prompt.name": "turn",
            "gen_ai.prompt.version": turn.version,
            "promptplan.blocks": ("ticket",),
            "promptplan.sources.fetched": ("ticket",),
            "promptplan.sources.failed": ("weather",),
        }.items()
    )
    assert recorded.attributes["gen_ai.usage.input_tokens"] == 75
    assert recorded.attributes["promptplan.cost"] == entry["cost"]
    exported = "".join(span.to_json() for span in spans())
    assert "private" not in exported and "secret" not in exported


def test_a_trace_id_that_the_host_gives_wins(loaded, spans):
    prompts = loaded()
    turn = prompts.assemble_blocking("turn", DATA, trace_id="mine")
    assert prompts.record(turn, USAGE)["trace_id"] == "mine"


def test_text_is_traced_when_asked_for(loaded, spans):
    loaded(trace_text=True).assemble_blocking("turn", DATA)
    attributes = spans()[-1].attributes
    assert json.loads(attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "My secret."}]}
    ]
    assert "A private ticket." in attributes["gen_ai.system_instructions"]


def test_a_failure_is_recorded_by_its_class_alone(loaded, spans):
    with pytest.raises(promptplan.DataError, match="secret"):
        loaded().assemble_blocking("turn", {"conversation": [{"role": "secret"}]})
    (span,) = spans()
    assert (span.status.is_ok, span.attributes["error.type"]) == (False, "DataError")
    assert "secret" not in span.to_json()


def test_send_takes_a_state_and_a_model(loaded, spans):
    prompts = loaded(models={"backup": lambda turn: turn.prefix["status"]})
    data = {**DATA, "event": "Rang"}
    first = prompts.send_blocking("turn", data, state={}, model="backup")
    assert "Rang on backup" in first.durable[0]["content"][0]["text"]
    history = [*DATA["conversation"], *first.durable, *first.messages, user("More.")]
    second = prompts.send_blocking(
        "turn", {"conversation": history}, state=first.state, model="backup"
    )
    assert (first.text, second.text) == ("started", "extended")
    assembled, called, sent = spans()[-3:]
    assert [it.name for it in (assembled, called, sent)] == [
        "assemble turn",
        "chat gpt-5.2",
        "send turn",
    ]
    assert called.attributes["gen_ai.prompt.version"] == second.version


def test_a_key_signs_what_is_handed_out_and_checks_what_comes_back(loaded):
    signed, unsigned = loaded(signing_key="k" * 32), loaded()
    turn = unsigned.assemble_blocking("turn", {**DATA, "event": "Rang"}, state={})
    data = {"conversation": [*DATA["conversation"], *turn.durable]}
    with pytest.raises(
        promptplan.DataError, match="the conversation state is not signed"
    ):
        signed.assemble_blocking("turn", DATA, state=turn.state)
    with pytest.raises(
        promptplan.DataError, match=r"`conversation\[1\]` is not signed"
    ):
        signed.assemble_blocking("turn", data)
    data = {"conversation": signed.sign(data["conversation"])}
    again = signed.assemble_blocking("turn", data, state=signed.sign(turn.state))
    assert again.prefix["status"] == "extended" and "signature" in again.state
    with pytest.raises(TypeError, match="`signing_key` must be"):
        loaded(signing_key=[])
