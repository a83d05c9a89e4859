import asyncio
import contextvars
import functools
import threading
from datetime import timedelta

import promptplan
import pytest
from support import (
    NOW,
    PATIENCE,
    Clock,
    Counter,
    Gate,
    one_source,
    soon,
    statuses,
    text,
)

pytestmark = pytest.mark.anyio
tenant = contextvars.ContextVar("tenant")


def test_a_reload_may_add_an_argument_that_the_function_lacks(tmp_path):
    kdl = 'source value string trust=operator { args key="1" }; prompt p { user text="{{ value }}" }'
    (tmp_path / "main.kdl").write_text(kdl)
    prompts = promptplan.load(tmp_path, sources={"value": lambda key: f"key {key}"})
    (tmp_path / "main.kdl").write_text(kdl.replace('key="1"', 'key="2" more="3"'))
    prompts.reload()
    assert text(prompts.assemble_blocking("p")) == "key 2"


async def test_an_async_source_runs_in_the_callers_loop(load):
    loop = asyncio.get_running_loop()

    async def source(*, key):
        return f"{key} {asyncio.get_running_loop() is loop}"

    prompts = load(one_source(), sources={"s": source})
    assert text(await prompts.assemble("p", {"key": "a"})) == "a True"


async def read_tenant(key):
    seen = tenant.get()
    tenant.set("changed by the source")
    return seen


@pytest.mark.parametrize(
    "source",
    [
        read_tenant,
        functools.partial(read_tenant),
        lambda key: tenant.get(),
        lambda key: read_tenant(key),
    ],
    ids=["async", "partial", "plain", "plain, returning a coroutine"],
)
async def test_each_caller_lends_its_own_context(load, source):
    prompts = load(one_source(), sources={"s": source})

    async def ask(run, name):
        tenant.set(name)
        turn = await run.assemble("p", {"key": name})
        blocking = prompts.assemble_blocking("p", {"key": name})
        return text(turn), text(blocking), tenant.get()

    names = [f"tenant {n}" for n in range(20)]
    async with prompts.run() as run:
        seen = await asyncio.gather(*(ask(run, name) for name in names))
    assert seen == [(name, name, name) for name in names]


@pytest.mark.parametrize("settings", ["", "ttl=request"])
async def test_callers_that_overlap_share_no_fetch_of_a_source_without_a_ttl(
    load, settings
):
    both_are_fetching = asyncio.Barrier(2)

    async def source(key):
        await both_are_fetching.wait()
        return tenant.get()

    prompts = load(one_source(settings), sources={"s": source})

    async def ask(name):
        tenant.set(name)
        return text(await prompts.assemble("p"))

    assert await asyncio.gather(ask("acme"), ask("globex")) == ["acme", "globex"]


async def test_a_stuck_function_holds_one_thread_for_its_key(load):
    calls, started, released = [], threading.Event(), threading.Event()

    def source(key):
        calls.append(key)
        if key == "stuck":
            started.set()
            released.wait(PATIENCE)
        return key

    async def give_up_on(key):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(prompts.assemble("p", {"key": key}), 0.2)

    prompts = load(one_source('timeout="10m"'), sources={"s": source})
    while not started.is_set():
        await give_up_on("stuck")
    assert text(await prompts.assemble("p", {"key": "other"})) == "other"
    await asyncio.gather(*(give_up_on("stuck") for _ in range(30)))
    assert calls == ["stuck", "other"]
    released.set()
    assert text(await prompts.assemble("p", {"key": "stuck"})) == "stuck"


async def test_plain_sources_block_side_by_side_and_leave_the_loop_free(load):
    barrier, loop = threading.Barrier(16), asyncio.get_running_loop()

    def source(item):
        barrier.wait(PATIENCE)
        return asyncio.run_coroutine_threadsafe(
            asyncio.sleep(0, item * 2), loop
        ).result(PATIENCE)

    kdl = """
        input items list<int>
        source s int timeout="2m" { each item in="items" }
        prompt p { user text="{{ s['15'] | default(0) }}" }
    """
    prompts = load(kdl, sources={"s": source})
    assert text(await prompts.assemble("p", {"items": range(16)})) == "30"


async def test_a_first_assembly_computes_off_the_loop(load):
    threads = set()

    def count(text):
        threads.add(threading.get_ident())
        return len(text)

    kdl = 'prompt p { budget tokens=100 tokenizer=host; user text="hello" }'
    turn = await load(kdl, token_counter=count).assemble("p")
    assert (turn.budget["used"], turn.budget["counter"]) == (5, "host")
    assert threading.get_ident() not in threads


async def test_cancelling_the_caller_cancels_the_source(load):
    gate = Gate()
    prompts = load(one_source('timeout="10m"'), sources={"s": gate})
    task = asyncio.create_task(prompts.assemble("p"))
    await soon(gate.started.wait())
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await soon(gate.cancelled.wait())
    gate.released.set()
    assert text(await prompts.assemble("p")) == "done"


async def test_a_timeout_cancels_the_source(load):
    cancelled = asyncio.Event()

    def source(key):
        never = loop.create_future()
        never.add_done_callback(lambda _: cancelled.set())
        return never

    loop = asyncio.get_running_loop()
    with pytest.raises(promptplan.SourceError, match="timed out after 1s"):
        await load(one_source('timeout="1s"'), sources={"s": source}).assemble("p")
    await soon(cancelled.wait())


async def test_a_shared_fetch_outlives_the_caller_that_started_it(load):
    gate, joined = Gate(), asyncio.Event()

    async def witness(earlier):
        # A caller starts all that it can before it looks at any result, so it has `s` by now.
        joined.set()
        return "!"

    kdl = """
        source s string trust=operator ttl="1m" timeout="10m"
        source earlier string trust=operator
        source t string trust=operator { args earlier }
        prompt p { user text="{{ s }}" }
        prompt q { user text="{{ s }}{{ t }}" }
    """
    prompts = load(kdl, sources={"s": gate, "earlier": str, "t": witness})
    first = asyncio.create_task(prompts.assemble("p"))
    await soon(gate.started.wait())
    second = asyncio.create_task(prompts.assemble("q"))
    await soon(joined.wait())
    first.cancel()
    await asyncio.wait([first])
    gate.released.set()
    assert text(await soon(second)) == "done!"
    assert (gate.calls, gate.cancelled.is_set()) == (1, False)


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize("error", [KeyError("gone"), TimeoutError()])
async def test_an_exception_becomes_the_cause(load, error, is_async):
    def plain(key):
        raise error

    async def awaited(key):
        raise error

    prompts = load(one_source(), sources={"s": awaited if is_async else plain})
    with pytest.raises(
        promptplan.SourceError, match=f"`s`.*{type(error).__name__}"
    ) as caught:
        await prompts.assemble("p")
    assert caught.value.__cause__ is error


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda key: 7, "expected `string`, found a number"),
        (lambda key: None, "expected `string`, found null"),
        (lambda key: [float("nan")], r"`s\[0\]` is NaN"),
        (lambda key: (c for c in key), "`generator` is not data"),
        (lambda: "", "unexpected keyword argument 'key'"),
        (lambda key: next(iter(())), "StopIteration"),
        (lambda key: __import__("sys").exit(3), "SystemExit: 3"),
    ],
)
async def test_a_bad_source_fails_alone(load, source, words):
    with pytest.raises(promptplan.SourceError, match=words):
        await load(one_source(), sources={"s": source}).assemble("p")
    turn = await load(one_source("on-error=omit"), sources={"s": source}).assemble("p")
    assert statuses(turn.sources) == {"s": "failed"}
    assert turn.warnings[0].startswith("source `s` failed")


async def test_a_source_that_cancels_itself_does_not_cancel_its_caller(load):
    async def source(key):
        raise asyncio.CancelledError

    with pytest.raises(promptplan.SourceError, match="its task was cancelled"):
        await load(one_source(), sources={"s": source}).assemble("p")


async def test_a_source_may_assemble_another_prompt(load):
    async def awaited(key):
        return (
            "end"
            if key == "inner"
            else text(await first.assemble("p", {"key": "inner"}))
        )

    def plain(key):
        return (
            "end"
            if key == "inner"
            else text(second.assemble_blocking("p", {"key": "inner"}))
        )

    first = load(one_source(), sources={"s": awaited})
    second = load(one_source(), sources={"s": plain})
    for prompts in (first, second):
        assert text(await prompts.assemble("p")) == "end"
        assert text(prompts.assemble_blocking("p")) == "end"


async def test_values_expire_by_the_clock_and_by_events_but_not_in_a_run(load):
    clock = Clock()
    prompts = load(one_source('ttl="5m"'), sources={"s": Counter()}, clock=clock)

    async def read(of=prompts):
        return text(await of.assemble("p"))

    async with prompts.run() as run:
        assert [await read(run), await read()] == ["1", "1"]
        clock.advance(minutes=5)
        assert await read() == "2"
        prompts.invalidate("changed", {"key": "another"})
        assert await read() == "2"
        prompts.invalidate("changed", {"key": "k"})
        assert await read() == "3"
        await prompts.invalidate_async("changed")
        assert [await read(), await read(run), await run.value("s")] == ["4", "1", "1"]
    with pytest.raises(promptplan.SetupError, match="this run is closed"):
        await read(run)
    with pytest.raises(promptplan.NotFoundError, match="did you mean `changed`"):
        prompts.invalidate("chnaged")


async def test_a_refresh_in_the_background_has_its_callers_context(load):
    clock, seen = Clock(), asyncio.Queue()

    async def source(key):
        seen.put_nowait(tenant.get())
        return tenant.get()

    settings = 'ttl="1m" stale-for="1h" refresh=background'
    prompts = load(one_source(settings), sources={"s": source}, clock=clock)
    for name in ("first", "second"):
        tenant.set(name)
        assert text(await prompts.assemble("p")) == "first"
        assert await soon(seen.get()) == name
        clock.advance(minutes=2)


async def test_times_reach_python_as_datetimes_and_other_text_does_not(load):
    kdl = """
        type Visit { at timestamp; stay duration?; note string }
        input visits list<Visit>
        source s map<Visit> { args visits }
        prompt p { user tag=t text="{{ s | tojson }}" }
    """
    visit = {"at": NOW, "stay": -timedelta(days=1, microseconds=1500), "note": "5m"}
    given = []

    def source(visits):
        given.extend(visits)
        return {"last": visits[-1]}

    with load(kdl, sources={"s": source}).run() as run:
        assert run.value_blocking("s", {"visits": [visit]}) == {"last": visit}
    assert given == [visit]


MODELS = """
    model small
    type Mood { label string; score int }
    input text string trust=operator
    prompt judge model=small { user text="Judge: {{ text }}" }
    prompt typed model=small output=Mood { user text="Judge: {{ text }}" }
    source mood Mood trust=model { ask judge text="text" }
    prompt p { user text="{{ mood.label }} {{ mood.score }}" }
"""


async def test_a_host_model_answers_asks_and_sends(load):
    async def model(turn):
        label = f"{text(turn)} for {tenant.get()}"
        return {"label": label, "score": 3} if turn.output else label

    tenant.set("me")
    prompts, data = load(MODELS, models={"small": model}), {"text": "rain"}
    assert text(await prompts.assemble("p", data)) == "Judge: rain for me 3"
    assert (await prompts.send("judge", data)).text == "Judge: rain for me"
    assert prompts.send_blocking("typed", data).value["score"] == 3


async def test_a_host_models_failure_is_the_cause(load):
    prompts, data = load(MODELS, models={"small": lambda turn: 1 // 0}), {"text": ""}
    with pytest.raises(promptplan.ModelError) as sent:
        await prompts.send("judge", data)
    with pytest.raises(promptplan.SourceError) as asked:
        await prompts.assemble("p", data)
    assert {type(it.value.__cause__) for it in (sent, asked)} == {ZeroDivisionError}
    with pytest.raises(promptplan.ModelError, match="must return a string"):
        await load(MODELS, models={"small": lambda turn: None}).send("judge", data)


async def test_cancelling_a_send_cancels_its_model(load):
    gate = Gate()
    task = asyncio.create_task(
        load(MODELS, models={"small": lambda _: gate()}).send("judge", {"text": ""})
    )
    await soon(gate.started.wait())
    task.cancel()
    await soon(gate.cancelled.wait())
