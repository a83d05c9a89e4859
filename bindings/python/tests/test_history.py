"""A coding agent's history: long tool loops, interruptions, recall and summaries."""

import asyncio
import copy
import json
import pickle
import re
import threading
from typing import get_args, get_type_hints

import promptplan
import pytest
from stand_in import StandIn
from support import PATIENCE, REPOSITORY, Gate, soon, step, user

pytestmark = pytest.mark.anyio

BUDGET = 30_000
TASK = user("Port the parser.")
SOURCE = "".join(
    file.read_text(encoding="utf-8")
    for file in sorted((REPOSITORY / "src").rglob("*.rs"))
)
SUMMARY = "Half of the parser is ported."


def project(rules="", model=""):
    return f"""
        model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=1024 {model}
        input conversation messages trust=user
        tool read description="Read a file." {{ param path string }}
        prompt turn model=main {{
            tools read
            budget tokens={BUDGET}
            system text="You are a careful programmer."
            history conversation priority=1 {{ {rules} }}
            cache "5m"
        }}
        prompt handover {{ user text="Write a handover." }}
    """


def source(number):
    start = number * 8192 % (len(SOURCE) - 8192)
    return SOURCE[start : start + 8192]


def reads(count):
    steps = (step(f"call_{number}", source(number)) for number in range(count))
    return [TASK, *(message for pair in steps for message in pair)]


def assemble(prompts, conversation, state=None):
    return prompts.assemble_blocking(
        "turn", {"conversation": conversation}, state=state
    )


def kinds(turn):
    return {edit["kind"] for edit in turn.edits}


def sent(turn):
    return json.dumps(turn.body("anthropic"))


@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize("rules", ["", "clip max-tokens=2000; clear keep=3"])
def test_a_long_tool_loop_fits_and_keeps_its_task(load, rules, has_state):
    prompts, whole = load(project(rules)), reads(40)
    state, causes = {} if has_state else None, set()
    for end in range(1, len(whole) + 1, 2):
        turn = assemble(prompts, whole[:end], state)
        assert turn.budget["used"] <= BUDGET
        assert len(set(turn.warnings)) == len(turn.warnings)
        if has_state:
            state = json.loads(json.dumps(turn.state))
            causes.add(turn.prefix.get("cause"))
    assert not has_state or causes == {None, "clearing" if rules else "budget"}

    turn = assemble(prompts, [*whole, user("go on")], state)
    assert TASK["content"] in sent(turn)
    assert "go on" in sent(turn)
    cleared = next(edit for edit in turn.edits if edit["kind"] == "cleared")
    number = int(cleared["call"].removeprefix("call_"))
    assert turn.recall(cleared["call"]).text == source(number)


def test_an_interrupted_call_fails_and_is_told_once(load):
    prompts, conversation = load(project()), [TASK, step("call_0", "")[0]]
    first = assemble(prompts, conversation, {})
    request = first.request("anthropic")
    assert request.body["messages"][-1]["content"][0]["is_error"]
    assert (len(first.warnings), request.warnings) == (1, [])
    assert first.recall("call_0") == promptplan.RecalledCall(
        "read", {"path": "call_0"}, "", [], is_error=True
    )

    later = assemble(prompts, [*conversation, user("go on")], first.state)
    assert (later.prefix["status"], later.warnings) == ("extended", [])
    assert kinds(later) == {"repaired"}


def test_old_screenshots_give_way_and_can_be_recalled(load):
    image = {"type": "base64", "media_type": "image/png", "data": bytes(650_000)}
    steps = (step(f"shot_{n}", [{"type": "image", "source": image}]) for n in range(26))
    turn = assemble(load(project()), [TASK, *(it for pair in steps for it in pair)])
    assert turn.budget["used"] <= BUDGET
    assert 0 < sent(turn).count('"image"') < 26
    assert turn.recall("shot_0").content[0]["media_type"] == "image/png"


def test_a_file_with_a_delimiter_is_read_and_written_back_exactly(load):
    file = "<db>\n  <user>app</user> &lt;\n</db>\n"
    prompts, conversation = load(project()), [TASK, *step("call_0", file)]
    turn = assemble(prompts, conversation)
    shown = turn.body("anthropic")["messages"][-1]["content"][0]["content"]
    assert re.fullmatch(r"<exact_text .*\n((?s:.*))\n</exact_text .*", shown)[1] == file
    assert (kinds(turn), turn.warnings) == ({"enclosed"}, [])

    write, written = step("call_1", "Written.")
    write["content"][0].update(name="write", input={"text": file})
    body = assemble(prompts, [*conversation, write, written]).body("anthropic")
    assert body["messages"][-2] == write


def test_a_recorded_usage_corrects_the_next_estimate(load):
    prompts = load(project())
    first = assemble(prompts, reads(1), {})
    estimate = assemble(prompts, reads(2), first.state).budget["used"]
    usage = {"input_tokens": 2 * first.budget["used"], "output_tokens": 1}
    prompts.record(first, usage)
    assert assemble(prompts, reads(2), first.state).budget["used"] == 2 * estimate


def test_signed_thinking_leaves_the_clearing_to_the_provider(load):
    conversation = reads(12)
    thinking = {"type": "thinking", "thinking": "Read it.", "signature": "c2ln"}
    conversation[1]["content"].insert(0, thinking)
    turn = assemble(load(project("clear keep=3")), conversation)
    request = turn.request("anthropic")
    assert request.body["context_management"] == turn.context_management
    assert "context-management" in request.headers["anthropic-beta"]


def test_a_turn_outlasts_its_engine_and_is_copied_but_not_pickled(load):
    with load(project()) as prompts:
        turn = assemble(prompts, reads(1))
    for same in (turn, copy.copy(turn), copy.deepcopy(turn)):
        assert (same.recall("call_0").text, same.recall("\ud800")) == (source(0), None)
    with pytest.raises(TypeError, match="store its `state`"):
        pickle.dumps(turn)


@pytest.mark.parametrize(
    ("shape", "key", "name"),
    [
        (promptplan.Edit, "kind", "EditKind"),
        (promptplan.PrefixReport, "cause", "BreakCause"),
        (promptplan.Miss, "cause", "Cause"),
    ],
)
def test_the_types_have_each_kind_and_cause(shape, key, name):
    openapi = json.loads((REPOSITORY / "schema/openapi.json").read_bytes())
    variants = openapi["components"]["schemas"][name]["oneOf"]
    assert set(get_args(get_type_hints(shape)[key])) == {it["const"] for it in variants}


def plain_model(turn):
    assert "Write a handover." in sent(turn)
    return SUMMARY


async def async_model(turn):
    return plain_model(turn)


@pytest.mark.parametrize("is_blocking", [False, True])
@pytest.mark.parametrize("function", [plain_model, async_model, None])
async def test_a_summary_is_written_once_and_kept_in_the_state(
    load, function, is_blocking
):
    with StandIn(lambda _: {"type": "text", "text": SUMMARY}) as provider:
        kdl = project("summarize handover", f'base-url="{provider.url}"')
        prompts = load(kdl, models=function and {"main": function})
        if is_blocking:
            turn = assemble(prompts, reads(20), {})
        else:
            turn = await prompts.assemble("turn", {"conversation": reads(20)}, state={})
        later = assemble(load(kdl), reads(21), json.loads(json.dumps(turn.state)))
    assert "summarized" in kinds(turn)
    assert SUMMARY in sent(turn)
    assert (later.prefix["status"], later.warnings) == ("extended", [])
    assert later.recall("call_0").text == source(0)
    recorded = prompts.cache_report()["total"]["requests"]
    assert recorded == len(provider.requests) == (0 if function else 1)


def test_a_summary_that_fails_leaves_the_budget_to_cut(load):
    def broken(turn):
        raise ConnectionError("no route")

    prompts = load(project("summarize handover"), models={"main": broken})
    turn = assemble(prompts, reads(20), {})
    assert turn.budget["used"] <= BUDGET
    assert sum("no route" in warning for warning in turn.warnings) == 1


async def test_cancelling_reaches_the_function_that_summarizes(load):
    gate, data = Gate(), {"conversation": reads(20)}
    prompts = load(project("summarize handover"), models={"main": lambda _: gate()})
    async with prompts.run() as run:
        task = asyncio.create_task(run.assemble("turn", data, state={}))
        await soon(gate.started.wait())
        task.cancel()
        await soon(gate.cancelled.wait())
        gate.released.set()
        turn = await soon(run.assemble("turn", data, state={}))
    assert (task.cancelled(), gate.calls) == (True, 2)
    assert "summarized" in kinds(turn)


async def test_cancelling_does_not_wait_for_the_built_in_client(load):
    asked, released = threading.Event(), threading.Event()

    def reply(_):
        asked.set()
        released.wait(PATIENCE)
        return {"type": "text", "text": SUMMARY}

    with StandIn(reply) as provider:
        prompts = load(project("summarize handover", f'base-url="{provider.url}"'))
        data = {"conversation": reads(20)}
        task = asyncio.create_task(prompts.assemble("turn", data, state={}))
        await asyncio.to_thread(asked.wait, PATIENCE)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        released.set()
        turn = await soon(prompts.assemble("turn", data, state={}))
    assert SUMMARY in sent(turn)


async def test_a_message_that_is_changed_in_place_is_sent_as_it_now_is(load):
    prompts = load(project())
    arguments = {"path": "a", "sizes": [1, -1, 2**63, 1.0, None, True]}
    call = {"type": "tool_use", "id": "c", "name": "read", "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "old"}
    history = [TASK, {"role": "assistant", "content": [call]}, user([result])]
    first = await prompts.assemble("turn", {"conversation": history}, state={})
    result["content"] = "new"
    turn = await prompts.assemble("turn", {"conversation": history}, state=first.state)
    _, (sent_call,), (sent_result,) = (
        message["content"] for message in turn.request("anthropic").body["messages"]
    )
    assert json.dumps(sent_call) == json.dumps(call)
    assert (sent_result["content"], turn.prefix["cause"]) == ("new", "history")
